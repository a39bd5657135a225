"""Intents: the findings that ask for an eviction."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from unseat.messages import Finding, Plan
from unseat.policy.rules import Policy, Rule


@dataclass(frozen=True, slots=True)
class Intent:
    """A finding with the verdict `evict`, and the plan that it belongs to."""

    plan: Plan
    finding: Finding
    rule: Rule | None  # the plan's strategy in the evictor's own policy, if that enables it


def intents_of(plans: Iterable[Plan], policy: Policy) -> list[Intent]:
    """The plans' intents in the order in which they are served: the policy's, then each strategy's own."""
    rules = {(rule.profile, rule.strategy): (place, rule) for place, rule in enumerate(policy.rules)}
    keyed = []
    for plan in plans:
        place, rule = rules.get((plan.cause.profile, plan.cause.strategy), (len(rules), None))
        order = -math.inf
        for step, finding in enumerate(plan.findings):
            if finding.verdict == "evict":
                order = max(order, finding.rank)  # so that a plan's own order stands
                keyed.append(((place, order, plan.cause, step), Intent(plan, finding, rule)))
    return [intent for _, intent in sorted(keyed, key=lambda each: each[0])]
