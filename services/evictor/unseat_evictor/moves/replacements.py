"""An evicted pod's replacement: whether there will be one, where it will go, and which pod it is."""

from unseat.cluster.moves import OpenMoves
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import health, is_replaced, needs_a_node, role_of
from unseat.model import Pod, ReplicaSet
from unseat.policy.rules import Policy
from unseat.protocol.messages import Move, SteeringPhase
from unseat.scheduling.forecast import forecast_replacement
from unseat.scheduling.layout import Layout
from unseat_evictor.state.admission import bears_gate_of
from unseat_evictor.state.context import Context


def likeliest_node(policy: Policy, cluster: Cluster, pod: Pod, moves: OpenMoves | None = None) -> str | None:
    """Where the scheduler would put the pod's replacement, once the other open `moves` have taken their room."""
    if not needs_a_node(pod):
        return None
    layout, grace = Layout.with_moves(cluster, moves or OpenMoves()), policy.document.grace_period_seconds
    return forecast_replacement(layout, pod, policy.settings.scheduler_scoring, grace).likeliest


def find_replacement(context: Context, move: Move) -> Pod | None:
    """The pod that the move has been following, or else the oldest new sibling that no move claims."""
    pod = context.cluster.pods.get(move.replacement)
    if pod and not _has_failed(pod):
        return pod
    siblings = context.cluster.owned_by.groups.get(move.pod.owner_uid, {})
    new = map(siblings.__getitem__, siblings.keys() - move.known)
    free = [each for each in new if _could_replace(move, each) and not _is_claimed(context, move, each.uid)]
    if move.steering is SteeringPhase.EXPECTED:
        # A pod from a scale-up may be older. One without our gate is the replacement only if no other is to come.
        gated = [each for each in free if has_our_gate(context, each)]
        free = gated or ([] if _is_short_of_pods(context, move) else free)
    return min(free, key=lambda each: (each.created, each.name), default=None)


def _is_claimed(context: Context, move: Move, uid: str) -> bool:
    """Whether the pod is another move's replacement, or known to be nobody's."""
    # The move's own eviction names its replacement if a leader stopped before it had stored that the move closed.
    eviction = context.records.past_evictions.by_replacement.get(uid)
    by_closed_move = eviction is not None and eviction.uid != move.pod.uid
    return by_closed_move or bool(context.records.open_moves.replaced_by(uid)) or uid in context.unmatched_gated_pods


def has_our_gate(context: Context, pod: Pod) -> bool:
    return bears_gate_of(pod, context.config.cluster)


def _is_short_of_pods(context: Context, move: Move) -> bool:
    """Whether the pod's controller has yet to create some."""
    owner, pods = context.cluster.owners.get(move.pod.owner_uid), context.cluster.owned_by[move.pod.owner_uid]
    return isinstance(owner, ReplicaSet) and sum(each.active and not each.released for each in pods) < owner.replicas


def _has_failed(pod: Pod) -> bool:
    return pod.terminating or pod.phase == "Failed"


def came_after(sibling: Pod, move: Move) -> bool:
    """Whether the sibling was created after the move was opened."""
    return sibling.created >= move.newest_sibling and sibling.uid not in move.known


def _could_replace(move: Move, pod: Pod) -> bool:
    if not came_after(pod, move) or _has_failed(pod) or pod.released:
        return False
    if pod.owner_kind == "StatefulSet":
        return pod.name == move.pod.name
    if (role := role_of(pod)) and role_of(move.pod) not in (role, ""):
        return False
    return pod.owner_kind != "DaemonSet" or pod.node == move.pod.node


def expects_replacement(context: Context, move: Move) -> bool:
    """False once the workload has been scaled down, or it or its namespace is being deleted."""
    cluster = context.cluster
    namespace = cluster.namespaces.get(move.pod.namespace)
    is_gone = namespace.deleting if namespace else bool(cluster.namespaces)  # a snapshot may list none at all
    if not move.replaced or is_gone:
        return False
    if move.ready_before is not None:  # its owner is not watched
        return move.pod.owner_kind != "DaemonSet" or is_replaced(cluster, move.pod)
    state = health(cluster, move.pod, context.records.moves.rows.keys())
    return state.desired is not None and state.ready < state.desired


def replacement_is_uncertain(move: Move) -> bool:
    """Whether nothing says that the pod is meant to be replaced, since its owner is not watched."""
    return move.ready_before is not None and move.pod.owner_kind != "DaemonSet"
