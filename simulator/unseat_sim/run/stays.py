"""Why pods that a strategy objects to are still there at the end of a run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from unseat.cluster.workloads import workload_name
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Reason
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.run.excess import Gauge
from unseat_sim.run.outcome import Obstacle, StayingPod

# Only a simulation gives these reasons, since a planner says nothing about pods that it has no plan for.
TOO_FEW_UNDERUSED, NO_PLAN = "too-few-underused", "no-plan"


def obstacles(model: Kubernetes, standing: Iterable[Decision], gauge: Gauge, at_rest: bool) -> list[Obstacle]:
    """The largest first. Where several strategies object to a pod, the one that got furthest speaks."""
    pods = model.cluster.pods
    verdicts = [each for each in standing if each.uid in pods and not pods[each.uid].terminating]
    verdicts.sort(key=lambda each: (each.verdict != "wait", each.pod, each.profile, each.strategy))
    reported = ((str(e.reason), StayingPod(e.pod, e.workload, e.node, e.strategy, e.detail)) for e in verdicts)
    by_reason, seen = defaultdict(list), set()
    for reason, each in (*reported, *_unreported(model, verdicts, gauge, at_rest)):
        if each.pod not in seen:
            seen.add(each.pod)
            by_reason[reason].append(each)
    found = (
        Obstacle(reason, [each.pod for each in group], group[0].detail, by_pod=group)
        for reason, group in by_reason.items()
    )
    return sorted(found, key=lambda each: (-len(each.pods), each.reason))


def _unreported(
    model: Kubernetes, verdicts: list[Decision], gauge: Gauge, at_rest: bool
) -> Iterator[tuple[str, StayingPod]]:
    """The pods of each strategy that has an excess left, and no verdict to explain it."""
    reported = {(each.profile, each.strategy) for each in verdicts}
    for left in gauge.leftovers(model.now, reported):
        if left.idle_because:
            reason, why = TOO_FEW_UNDERUSED, left.idle_because
        elif at_rest:
            reason, why = NO_PLAN, f"{left.strategy} has planned no move for it"
        else:
            reason, why = str(Reason.QUEUED), "the run ends before its turn"
        workload = workload_name(model.cluster, left.pod)
        yield reason, StayingPod(left.pod.path, workload, left.pod.node, left.strategy, f"{left.detail}; {why}")
