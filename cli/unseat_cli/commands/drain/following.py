"""What pods wait for while another process holds the Lease, as far as that says on it."""

from unseat.cluster.workloads import workload_name
from unseat.model import Pod
from unseat.protocol.progress import Progress
from unseat.protocol.reasons import Ends, Reason
from unseat.protocol.status import HeldBackPods
from unseat.rules.outlook import LEFT_OUT, Outlook, Wait
from unseat_evictor.core.held_back import MOST_NODES

NOT_MOVED = "not-moved"
_PATIENCE_SECONDS = 120  # far longer than a cordon takes to settle by default


def followed_wait(outlook: Outlook, pod: Pod, progress: Progress | None, still_for: float) -> Wait:
    """`outlook` has no verdicts. `still_for` is the time since any of the drain's pods last moved."""
    if under_way := outlook.under_way(pod):
        return under_way
    if progress and progress.temporary:
        return Wait(pod, Reason.QUEUED, "another drain or single run has its turn first", Ends.IN_TIME)
    if progress and progress.halted:
        return Wait(pod, Reason.QUEUED, f"the installed evictor is halted: {progress.halted}", Ends.IN_TIME)
    if group := _group_of(outlook, pod, progress):
        stance = "spares it" if group.verdict == "spare" else "holds it back"
        return Wait(pod, group.reason, f"the installed evictor {stance}", Ends(group.ends))
    says_all = progress is not None and progress.complete
    if says_all or still_for < _PATIENCE_SECONDS or outlook.ends(pod, Reason.UNAVAILABLE) is not Ends.NEVER:
        return Wait(pod, Reason.QUEUED, "its turn has not come yet", Ends.SOON)
    return Wait(pod, NOT_MOVED, "the installed evictor has not moved it, and does not say why", Ends.NEVER)


def _group_of(outlook: Outlook, pod: Pod, progress: Progress | None) -> HeldBackPods | None:
    """A group names only its first nodes. If several may hold the pod, the one that ends sooner counts."""
    workload = f"{pod.namespace}/{workload_name(outlook.cluster, pod)}"
    groups = [each for each in (progress.held_back if progress else ()) if each.workload == workload]
    groups = [e for e in groups if pod.node in e.nodes or (len(e.nodes) == MOST_NODES and pod.node > e.nodes[-1])]
    if any(each.reason in LEFT_OUT for each in groups):  # its siblings on open nodes may wait for something else
        groups = [each for each in groups if each.reason in LEFT_OUT or pod.node in each.nodes]
    known = (each for each in groups if each.ends in (Ends.IN_TIME.value, Ends.NEVER.value))
    return min(known, key=lambda each: each.ends == Ends.NEVER.value, default=None)
