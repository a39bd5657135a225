"""Makes a seed's Deployments able to surge, and adds some that need to."""

from tests.faults.rollouts import Rollout
from tests.support.build import TAINTS
from unseat.base.wellknown import TEMPLATE_HASH
from unseat.model import Deployment

_NODE = "b9"


def add_surges(world, plugins, stuck, random):
    if random.random() < 0.7:
        plugins.setdefault(TAINTS, {})
        world.node(_NODE, cpu=1)
        world.taint(_NODE)
        for index in range(random.randint(1, 3)):
            app, replicas = f"solo{index}", random.choice((1, 1, 2))
            world.deploy(app, [_NODE] * replicas, cpu="10m")
            if replicas > 1 or random.random() < 0.3:
                world.floors[app] = replicas
                world.min_available(app, replicas)
            if random.random() < 0.1:  # its replacement never becomes ready
                world.kubelet.broken.add(f"default/{app}")
                stuck.owners.add(f"default/{app}")
    add_deployments(world)


def add_deployments(world):
    """Gives each ReplicaSet a Deployment, and its pods the template's hash."""
    for pod in [pod for pod in world.cluster.pods.values() if pod.owner_kind == "ReplicaSet"]:
        owner = world.cluster.owners[pod.owner_uid]
        world.rollouts[owner.controller.name] = Rollout(world, owner)
        world.put(Deployment(owner.controller.uid, owner.controller.name, owner.namespace))
        world.change(pod, labels=pod.labels | {TEMPLATE_HASH: "abc"})
        world.change(owner, pod_labels=owner.pod_labels | {TEMPLATE_HASH: "abc"})
