"""A scheduler that preempts any pod of lower priority, and workloads that give it cause."""

from tests.support.build import GPU, TAINTS, requesting
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout
from unseat_sim.kubernetes.scheduler import Scheduler

ONE_GPU = requesting(cpu="10m", gpu=1)
HIGH_PRIORITY = 1000


def priority(pod):
    return pod.template.priority or 0


class PreemptingScheduler(Scheduler):
    preemptor = None  # the pod for which it last looked for victims

    def _preempt_for(self, pod, layout):
        """It prefers the node whose victims have the lowest priority, and there spares the highest first."""
        self.preemptor = pod
        bound = [each for each in self._store.cluster.pods.values() if each.node and each.active]
        bound.sort(key=lambda each: (-priority(each), each.uid))
        for level in sorted({priority(each) for each in bound if priority(each) < priority(pod)}):
            if self._preempt_among([each.uid for each in bound if priority(each) <= level], pod, layout):
                return

    def free_node(self, pod):
        result = forecast(Layout(self._store.cluster), pod, self._store.scoring)
        return self._draw(result) if result.classes else None


def add_priorities(world, plugins, random):
    """Pods of high priority must leave a node. Each GPU elsewhere is free, or held by a placeholder or a real pod."""
    plugins.setdefault(TAINTS, {})
    replicas = random.randint(1, 2)
    _gpu_node(world, "b8", replicas)
    world.taint("b8")
    world.deploy("vip", ["b8"] * replicas, priority=HIGH_PRIORITY, **ONE_GPU)
    for node in ("a7", "a8")[: random.randint(1, 2)]:
        _gpu_node(world, node, 1)
        if (level := random.choice((None, -10, 0, 0))) is not None:
            world.deploy(f"holder-{node}", node, priority=level, **ONE_GPU)


def _gpu_node(world, name, gpus):
    node = world.node(name, cpu=1)
    world.change(node, allocatable=node.allocatable | {GPU: gpus})
