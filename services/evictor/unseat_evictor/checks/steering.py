"""The checks that only a steered move must pass."""

from collections.abc import Collection

from unseat.base.wellknown import STEERING
from unseat.cluster.moves import STEERING_UNDER_WAY
from unseat.cluster.spread import spread_rules
from unseat.model import Pod
from unseat.protocol.messages import Finding, Move
from unseat.protocol.reasons import Rank, Reason, Refusal, rank_of
from unseat.rules.annotations import opted_out
from unseat.rules.limits import grace_seconds, is_stuck_terminating
from unseat.scheduling.filters import Filters
from unseat.scheduling.forecast import met_by_replacement
from unseat.scheduling.layout import Layout
from unseat_evictor.state.context import Context

_LANDING_SECONDS = 15  # beyond the grace period. A replacement that takes longer is stuck, and must hold up no other


def steering_refusal(context: Context, finding: Finding, pod: Pod, moves: Collection[Move]) -> Refusal | None:
    """Refuses until its chain has freed the room, while steering is off, and while another move has to land first."""
    cluster, scheduler = context.cluster, pod.template.scheduler
    if before := next(filter(None, map(cluster.pods.get, finding.after)), None):
        return Refusal(Reason.QUEUED, f"{before.path} has to go first")
    steerable = context.settings.steers(pod.namespace) and not opted_out(cluster, pod, STEERING)
    if context.steering.is_off(pod, context.now) or not steerable:
        return Refusal(Reason.STALE, "steering is now off for it, so its move is planned again")
    needs_trial = scheduler not in context.steering.proven and rank_of(finding.reason) is not Rank.MUST_LEAVE
    for move in moves:
        if needs_trial and move.steering in STEERING_UNDER_WAY and move.pod.template.scheduler == scheduler:
            detail = f"unseat first checks that the replacement of {move.pod.name} lands as told"
        elif _counts_for_hard_spread(pod, move.pod) or _counts_for_hard_spread(move.pod, pod):
            # The scheduler judges the skew as it is at that moment, without the replacements that are still to come.
            detail = f"the replacement of {move.pod.name} has to get a node first, since it counts for the same spread"
        else:
            continue
        until = move.opened + grace_seconds(context.config.policy, move.pod) + _LANDING_SECONDS
        if context.now < until and _is_about_to_land(context, move):
            return Refusal(Reason.LANDING, detail, until)
    return None


def spread_refusal(context: Context, layout: Layout, finding: Finding, pod: Pod, surged: bool) -> Refusal | None:
    """A plan's targets keep a hard spread if its moves are made in order, and an earlier one may have had to wait."""
    cluster = context.cluster
    if not pod.template.has_hard_spread or (target := cluster.nodes.get(finding.target or "")) is None:
        return None
    met = met_by_replacement(layout, pod, surged, context.config.policy.document.grace_period_seconds)
    if Filters.of_replacement(met, pod).topology.refusal(target):
        return Refusal(Reason.QUEUED, f"other pods have to move first, or node {target.name} would break its spread")
    return None


def _counts_for_hard_spread(pod: Pod, of: Pod) -> bool:
    rules = spread_rules(of.namespace, of.template) if of.template.spread else ()
    return any(rule.hard and rule.counts(pod) for rule in rules)


def _is_about_to_land(context: Context, move: Move) -> bool:
    """False once the replacement is bound, fits nowhere, or waits behind another controller's gate."""
    if not move.needs_room or is_stuck_terminating(context.cluster, context.config.policy, move, context.now):
        return False
    pod = context.cluster.pods.get(move.replacement)
    return not (pod and (pod.unschedulable or pod.waits_for_another_gate))
