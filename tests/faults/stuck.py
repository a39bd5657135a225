"""Pods that are stuck for ever, in about a third of the seeds. All other work has to finish in spite of them."""

from random import Random

from msgspec.structs import replace

from tests.support.build import TAINTS
from tests.support.world import World
from unseat.base.wellknown import EVICT

_REPLIES = {
    "denied": (429, 'admission webhook "guard.example.com" denied the request'),
    "refused": (422, "ValidatingAdmissionPolicy denied request"),
}
_NODE = "a9"


class Stuck:
    def __init__(self):
        self.replies = {}  # the code and message for every eviction of a pod, by UID
        self.owners = set()  # of the workloads that were added
        self.among_the_others = 0

    def add(self, world, plugins, seed):
        """Marks a few of the seed's pods, and adds many more on a tainted node, so that they could fill every slot."""
        random = Random(f"stuck {seed}")
        if random.random() < 0.65:
            return
        running = sorted(pod.uid for pod in world.cluster.pods.values() if pod.node)
        self.among_the_others = random.randint(0, 2)
        for uid in random.sample(running, self.among_the_others):
            self.replies[uid] = random.choice(list(_REPLIES.values()))
        plugins.setdefault(TAINTS, {})
        world.node(_NODE)
        world.taint(_NODE)
        kinds = random.sample([*_REPLIES, "broken", "unreplaced"], random.randint(1, 2))
        for index in range(random.choice((6, 24))):
            kind = random.choice(kinds)
            spec = {"kind": "Workflow", "restartPolicy": "Never"} if kind == "unreplaced" else {}
            (pod,) = world.deploy(f"{kind}{index}", _NODE, cpu="1m", **spec)
            self.owners.add(pod.owner_uid)
            if kind in _REPLIES:
                self.replies[pod.uid] = _REPLIES[kind]
            elif kind == "broken":
                world.change(pod, ready=False)
                world.kubelet.broken.add(pod.owner_uid)

    def covers(self, uid, owner):
        return uid in self.replies or owner in self.owners

    def other_work(self, world, policy):
        """What `unseat plan` says if the stuck pods have opted out."""
        copy = World()
        copy.now = world.now
        for item in world.cluster.objects():
            stuck = self.covers(item.uid, getattr(item, "owner_uid", None))
            copy.cluster.apply(replace(item, annotations={EVICT: "false"}) if stuck else item)
        return copy.plan(policy)
