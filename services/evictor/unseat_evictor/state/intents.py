"""Intents: the findings that ask for an eviction."""

import math
from collections.abc import Iterable

from msgspec import Struct

from unseat.policy.rules import Policy, Rule
from unseat.protocol.messages import Finding, Plan
from unseat.protocol.reasons import Rank, rank_of


class Intent(Struct, frozen=True):
    """A finding with the verdict `evict`, and the plan that it belongs to."""

    plan: Plan
    finding: Finding
    rule: Rule | None  # the plan's strategy in the evictor's own policy, if that enables it
    rank: Rank


def intents_of(plans: Iterable[Plan], policy: Policy) -> list[Intent]:
    """The intents in the order of service: by rank, cordons first, then the policy's, then each plan's."""
    rules = {(rule.profile, rule.strategy): (place, rule) for place, rule in enumerate(policy.rules)}
    keyed = []
    for plan in plans:
        place, rule = rules.get((plan.cause.profile, plan.cause.strategy), (len(rules), None))
        order = -math.inf
        for step, finding in enumerate(plan.findings):
            if finding.verdict == "evict":
                order = max(order, finding.order)  # so that a plan's own order stands
                intent = Intent(plan, finding, rule, rank_of(finding.reason, finding.soft_spread))
                keyed.append(((intent.rank, not finding.cordon, place, order, plan.cause, step), intent))
    return [intent for _, intent in sorted(keyed, key=lambda each: each[0])]
