"""What the evictor would do with some plans, starting from rest. It serves `unseat plan` and dry runs."""

import math
from collections.abc import Collection

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.messages import Decision, Move, Plan
from unseat_evictor.checks.checks import Checks, Rate
from unseat_evictor.moves.decisions import about_finding
from unseat_evictor.moves.groups import new_clearing
from unseat_evictor.moves.tracker import new_move
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.intents import intents_of
from unseat_evictor.state.records import Records

_STRENGTH = {"evict": 0, "wait": 1, "spare": 2}


def preview(terms: EvictorConfig, cluster: Cluster, plans: Collection[Plan], now: float) -> list[Decision]:
    """One decision for each pod. Where several strategies object to it, the one that gets furthest speaks."""
    records, rate = Records(), Rate(terms.policy)
    moves: dict[str, Move] = {}
    gate = Checks(terms, cluster, records, moves, now)
    decisions = []
    for intent in intents_of(plans, terms.policy):
        if intent.finding.uid not in moves:
            blocked = gate.check(intent) or rate.refusal(now)
            decision = about_finding(intent.plan.cause, intent.finding, now, blocked)
            if not blocked:  # the moment that others give it to bind is not worth reporting as a wait
                move = moves[intent.finding.uid] = replace(new_move(gate, intent), opened=-math.inf)
                decision = replace(decision, target=move.target if move.replaced else None)
                if (intent.finding.hold or intent.finding.whole) and move.pod.node not in records.clearings.rows:
                    records.clearings.put(replace(new_clearing(gate, intent), victims=(move.pod.uid,)))
                gate = Checks(terms, cluster, records, moves, now)
                rate.spend(now)
            decisions.append(decision)
    for plan in sorted(plans, key=lambda plan: plan.cause):
        decisions += (about_finding(plan.cause, each, now) for each in plan.findings if each.verdict != "evict")
    by_pod: dict[str, Decision] = {}
    for decision in sorted(decisions, key=lambda each: _STRENGTH[each.verdict]):
        by_pod.setdefault(decision.uid, replace(decision, policy=terms.policy.hash))
    return sorted(by_pod.values(), key=lambda each: (_STRENGTH[each.verdict], each.pod))
