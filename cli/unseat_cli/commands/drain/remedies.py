"""What would move a pod that a drain has left."""

from unseat.protocol.reasons import Ends, Reason
from unseat.rules.cordons import tolerates_cordon
from unseat.rules.disruption import loses_work
from unseat.rules.outlook import Wait
from unseat_cli.commands.explain.remedies import OBSTACLES

NOT_CORDONED = "not-cordoned"
_BUDGET = "Let its PodDisruptionBudget allow a disruption: loosen it, add a replica, or repair the unready pods."
_REPLICAS = "Repair its workload's unready pods."
_ROOM = "Add a node that it fits on, drain fewer nodes at a time, or loosen its constraints."
_RUN_ONCE = "Let it finish, or give --force, which loses its work."
_BY_FLAG: dict[str, str] = {
    Reason.BARE_POD: "--force evicts it, and nothing replaces it.",
    Reason.LOCAL_STORAGE: "--delete-emptydir-data moves it, without that data.",
    Reason.LAST_POD: "Add a replica, or give --allow-outage, which takes it down until its replacement is ready.",
    Reason.RUNNING_JOB: _RUN_ONCE,
    Reason.RUN_ONCE: _RUN_ONCE,
    Reason.FORBIDDEN: "Grant that right, and drain again.",
    Reason.UNKNOWN_DEPLOYMENT: "Grant list and watch on deployments.apps, or add a replica.",
    Reason.BRAKE_NOT_READY: "Repair or delete the nodes that are not ready.",
}
_IN_THE_CLUSTER: dict[str, str] = {
    Reason.PDB: _BUDGET,
    Reason.PDB_REFUSED: _BUDGET,
    Reason.SEVERAL_PDBS: "Narrow the selectors of its PodDisruptionBudgets, so that only one covers it.",
    Reason.UNAVAILABLE: _REPLICAS,
    Reason.ORDERED: _REPLICAS,
    Reason.QUEUED: "It follows once the pods ahead of it have gone.",
    Reason.ROLLOUT: "Finish or undo its workload's rollout.",
    Reason.NO_ROOM: _ROOM,
    Reason.WOULD_PREEMPT: _ROOM,
    Reason.STRANDED: "Move its data off the node, or delete the pod yourself and accept that it stays Pending.",
    Reason.PINNED: "Change its owner, which chooses its node.",
    Reason.SINGLE_NODE: "Add a node.",
    Reason.OPTED_OUT: "Remove each annotation or label by which it asks to stay.",
    Reason.NODE_NOT_READY: "Repair the node, or delete it, upon which Kubernetes removes its pods.",
    Reason.TERMINATING: "Look at its finalizers, and at its node's kubelet.",
    Reason.DENIED: "Ask the owner of the admission webhook that denies its eviction.",
    Reason.BACKOFF: "Find out why its replacement did not get ready; its Events say.",
    NOT_CORDONED: "Cordon its node, and drain again.",
}
_STOP = "stop that evictor (end `unseat run`, or scale the chart's evictor to zero) and drain again"
_OTHERWISE = f"Change the installed evictor's policy, or {_STOP}."
_COMES_BACK = (
    "It tolerates the cordon, so its replacement may come back. "
    "Narrow its tolerations, or give the node a NoSchedule taint that it does not tolerate, and drain again."
)
_NOT_DRAINED = (
    f"The installed evictor's policy does not move it off a cordoned node, so {_STOP}. "
    "Or, if that policy has surgeOnEviction, leave it running and use kubectl drain, which it protects."
)


def remedy(wait: Wait, installed: bool) -> str:
    """`installed` says that an installation's policy decides, and not the drain's flags."""
    if wait.ends is Ends.SOON:
        return "Give it more time."
    if wait.reason == Reason.BACKOFF and tolerates_cordon(wait.pod):
        return _COMES_BACK
    if installed and wait.reason in (Reason.NOT_SELECTED, Reason.NODE_NOT_SELECTED):
        return _NOT_DRAINED
    if wait.reason in _IN_THE_CLUSTER:
        return _IN_THE_CLUSTER[wait.reason]
    if installed and wait.reason != Reason.PAUSED:
        return " ".join(filter(None, (OBSTACLES.get(wait.reason), _OTHERWISE)))
    if wait.reason == Reason.LOCAL_STORAGE and loses_work(wait.pod):
        return "Let it finish, or give --force and --delete-emptydir-data, which lose its work."
    if wait.reason == Reason.BARE_POD and wait.pod.template.empty_dir:
        return "--force with --delete-emptydir-data evicts it, and nothing replaces it."
    return _BY_FLAG.get(wait.reason) or OBSTACLES.get(wait.reason, "`unseat explain` says more.")
