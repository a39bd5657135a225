"""What to change so that pods which stay at the end of a run would move.

These go by the reason alone. `unseat explain` tries changes for one pod on a model, which is too slow for all of them.
"""

from collections.abc import Iterator

from unseat.base.wellknown import EVICT
from unseat.policy.rules import Policy
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat_sim.run.outcome import Obstacle, Outcome
from unseat_sim.run.stays import NO_PLAN, TOO_FEW_UNDERUSED

_ANNOTATE = f'annotate the pods with {EVICT}: "true"'
_LONGER = "Give a longer --horizon: this wait ends by itself."
_ASK = "Ask `unseat explain` about one of the pods; it tries changes on a model."
_ROOM = "Add a node that the pods fit on, or lower their requests, or loosen their constraints."
_FINISH = f"Let them finish, or {_ANNOTATE}, which loses their work."
_BUDGET = "Loosen the PodDisruptionBudget, add a replica, or repair the unready pods."
_REPAIR = "Repair the workload's unready pods"
_BY_HAND = "Move them by their own controller, at a time that suits their jobs."


def _lift(protection: str, loss: str = "") -> str:
    return f"Turn off DefaultEvictor's protection of {protection}, or {_ANNOTATE}.{loss}"


REMEDIES: dict[str, str] = {
    TOO_FEW_UNDERUSED: "Raise the strategy's thresholds or lower its numberOfNodes, so that more nodes count as "
    "underused. Under LowNodeUtilization, more nodes or higher targetThresholds help too.",
    Reason.NO_ROOM: _ROOM,
    Reason.WOULD_PREEMPT: _ROOM,
    Reason.NO_GAIN: "Add a node that suits the pods, or drop the strategy that the move would work against.",
    Reason.PDB: _BUDGET,
    Reason.PDB_REFUSED: _BUDGET,
    Reason.SEVERAL_PDBS: "Narrow the selectors of the PodDisruptionBudgets, so that only one covers each pod.",
    Reason.MIN_REPLICAS: "Add a replica, or lower DefaultEvictor's minReplicas.",
    Reason.LAST_POD: "Add a replica, or accept an outage with unseat.lastPod: evict.",
    Reason.UNAVAILABLE: f"{_REPAIR}, or raise unseat.maxUnavailablePerWorkload.",
    Reason.ORDERED: f"{_REPAIR}.",
    Reason.UNKNOWN_DEPLOYMENT: "Put the Deployments into the snapshot, or grant the right to list them.",
    Reason.ROLLOUT: "Finish or undo the workload's rollout.",
    Reason.STAYS_RELEASED: "Repair or undo the workload's rollout.",
    Reason.WHOLE_PLAN: "Clear what holds back the other pod that is named, since a node's pods go together.",
    Reason.LIMIT: "Raise the limit that is named, or shorten --descheduling-interval.",
    Reason.WINDOW: "Give a longer --horizon, or widen the windows so that all of them are open at some time.",
    Reason.MOVE_COOLDOWN: "Give a longer --horizon, or shorten unseat.moveCooldown.",
    Reason.MIN_POD_AGE: "Give a later --now, or lower DefaultEvictor's minPodAge.",
    Reason.BACKOFF: "Turn on unseat.steering if replacements land badly, or add room if they stay Pending.",
    Reason.PAUSED: "Set unseat.paused: false.",
    Reason.NO_SAMPLE: "Give it fresh samples of usage, or let the strategy go by requests.",
    Reason.BRAKE_NOT_READY: "Repair or delete the nodes that are not ready, or loosen unseat.brakes.",
    Reason.BRAKE_CORDONS: "Cordon fewer nodes at a time, or loosen unseat.brakes.",
    Reason.BRAKE_STALLED: "Add room for the replacements, or repair them if they do not get ready.",
    Reason.BARE_POD: f"Give the pods a controller, or {_ANNOTATE}, which deletes them for good.",
    Reason.DAEMONSET: "Narrow the DaemonSet's node selector or tolerations, if it should not run there.",
    Reason.STATIC_POD: "Remove the pod's manifest from its node.",
    Reason.LOCAL_STORAGE: _lift("PodsWithLocalStorage", " They then lose their local data."),
    Reason.PVC: _lift("PodsWithPVC"),
    Reason.NO_PDB: "Give the workloads a PodDisruptionBudget, or turn off the protection of PodsWithoutPDB.",
    Reason.RESOURCE_CLAIMS: _lift("PodsWithResourceClaims"),
    Reason.PRIORITY: f"Raise DefaultEvictor's priorityThreshold, or {_ANNOTATE}.",
    Reason.HOST_DATA: f"If their data on the node may be lost, {_ANNOTATE}.",
    Reason.RUNNING_JOB: _FINISH,
    Reason.RUN_ONCE: _FINISH,
    Reason.GANG: _BY_HAND,
    Reason.HEAD: _BY_HAND,
    Reason.HAND_OVER: _BY_HAND,
    Reason.OPTED_OUT: "Remove the annotation or label by which they ask to stay.",
    Reason.BAD_ANNOTATION: "Correct or remove the annotation that is named.",
    Reason.NOT_SELECTED: "Widen the policy's label selectors, or its lists of namespaces.",
    Reason.NAMESPACE_NOT_SELECTED: "Widen the policy's choice of namespaces.",
    Reason.NODE_NOT_SELECTED: "Widen the policy's nodeSelector.",
    Reason.PINNED: "Change their owner, which chooses their node.",
    Reason.OWN_NODE: "Leave them out of the policy, since each gets a node of its own.",
    Reason.STRANDED: "Move their data off the node, so that a replacement can start elsewhere.",
    Reason.SINGLE_NODE: "Add a second ready node.",
    Reason.NODE_NOT_READY: "Repair the node, or delete it.",
    Reason.NODE_DRAINING: "Let the controller that drains the node finish.",
    Reason.WORKLOAD_DRAINING: "Let the controller that drains the workload's other node finish.",
    Reason.TERMINATING: "Look at their finalizers, and at their node's kubelet.",
    Reason.NAMESPACE_TERMINATING: "Let their namespace's deletion finish.",
    Reason.CONTROL_PLANE: "Leave the control plane out with the policy's nodeSelector; no autoscaler removes it.",
    Reason.SCALE_DOWN_DISABLED: "Remove the mark that keeps the autoscaler from removing the node.",
    Reason.POOL_MINIMUM: "Lower the pool's minimum, in unseat.pools and in the autoscaler.",
    Reason.RESERVE: "Lower unseat.reserve, which leaves less room for the loss of nodes.",
    Reason.SMALL_SAVING: "Lower ConsolidateNodes' minSavingsPerEviction.",
    NO_PLAN: _ASK,
}


def add_remedies(outcome: Outcome, policy: Policy) -> None:
    for obstacle in outcome.stays:
        otherwise = _ASK if outcome.at_rest else _LONGER
        obstacle.remedy = " ".join([*_settings(obstacle, outcome, policy), REMEDIES.get(obstacle.reason, otherwise)])


def _settings(obstacle: Obstacle, outcome: Outcome, policy: Policy) -> Iterator[str]:
    """Those that are worth trying first, since they need no change to the cluster."""
    if not set(outcome.surge_would_free).isdisjoint(obstacle.pods):
        yield "Try --set surge=true."
    if kind_of(obstacle.reason) is Kind.PLACEMENT and any(each.node for each in obstacle.by_pod):
        if obstacle.reason == Reason.NO_GAIN and not policy.settings.steering:
            yield "Try --set steering=true."
        if any("packingHeadroom" in each.detail for each in obstacle.by_pod):
            yield "Try a smaller unseat.packingHeadroom."
