"""What the evictor would do now with some plans, if it had no open move or record. For `plan` and dry runs."""

import math
from collections.abc import Collection

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.protocol.messages import Decision, Move, Plan
from unseat_evictor.checks.checks import Checks
from unseat_evictor.checks.rate import TokenBucket
from unseat_evictor.moves.decisions import about_finding
from unseat_evictor.moves.groups import open_group
from unseat_evictor.moves.ledger import open_move
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent, intents_of

_VERDICT_ORDER = {"evict": 0, "wait": 1, "spare": 2}


def preview(
    config: EvictorConfig, cluster: Cluster, plans: Collection[Plan], now: float, policy_differs: bool = False
) -> list[Decision]:
    """One decision for each pod. Where several strategies want it gone, the one that gets furthest is shown."""
    context = Context(config, cluster, now, policy_differs=policy_differs)
    tokens = TokenBucket(config.policy.settings.evictions_per_second, config.policy.settings.burst)
    checks, decisions = Checks(context), []
    for intent in intents_of(plans, config.policy):
        if intent.finding.uid in checks.moves:
            continue
        blocked = checks.check(intent) or (("wait", refusal) if (refusal := tokens.refusal(now)) else None)
        decision = about_finding(intent.plan.cause, intent.finding, now, blocked)
        if not blocked:
            move = _assume_begun(context, intent)
            target = move.target if move.replaced else None
            decision = replace(decision, target=target, detail=move.detail, surged=move.surge is not None)
            checks = Checks(context)
            tokens.take(now)
        decisions.append(decision)
    for plan in sorted(plans, key=lambda plan: plan.cause):
        decisions += (about_finding(plan.cause, each, now) for each in plan.findings if each.verdict != "evict")
    by_pod: dict[str, Decision] = {}
    for decision in sorted(decisions, key=lambda each: _VERDICT_ORDER[each.verdict]):
        if decision.uid not in by_pod:
            pod = cluster.pods.get(decision.uid)
            will_surge = decision.verdict == "wait" and pod is not None and checks.surge.applies(pod)
            by_pod[decision.uid] = replace(decision, policy=config.policy.hash, surged=decision.surged or will_surge)
    return sorted(by_pod.values(), key=lambda each: (_VERDICT_ORDER[each.verdict], each.pod))


def _assume_begun(context: Context, intent: Intent) -> Move:
    """Opens the move. Waits of under a second, for a hold or a binding, are skipped."""
    move = open_move(context, intent)
    context.records.moves.put(replace(move, opened=-math.inf))
    if group := open_group(context, intent):
        context.records.groups.put(replace(group, victims=(move.pod.uid,)))
    return move
