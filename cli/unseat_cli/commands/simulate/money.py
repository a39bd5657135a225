"""The words for what the nodes cost, in the terminal's summary and on the page."""

from unseat.rules.prices import HOURS_PER_MONTH, format_money
from unseat_sim.run.outcome import Cost


def hourly(cost: Cost, amount: float) -> str:
    return format_money(amount, cost.currency)


def monthly(cost: Cost, per_hour: float) -> str:
    return format_money(per_hour * HOURS_PER_MONTH, cost.currency)


def change(cost: Cost) -> str:
    """Such as "2.00 -> 1.50 USD an hour, 1,460 -> 1,095 USD a month (estimated)"."""

    def over(hours: int) -> str:
        before = f"{format_money(cost.before * hours, '')}-> " if cost.before != cost.after else ""
        return before + format_money(cost.after * hours, cost.currency)

    return f"{over(1)} an hour, {over(HOURS_PER_MONTH)} a month{' (estimated)' if cost.estimated else ''}"


def shares(cost: Cost) -> str:
    """Who saves what, in a run with an autoscaler."""
    by_policy = f"{monthly(cost, abs(cost.saved_by_policy))} a month"
    if cost.saved_by_policy < 0:
        by_policy = f"the policy costs {by_policy}, since it uses nodes that would go"
    else:
        by_policy = f"{by_policy} by the policy" if cost.saved_by_policy else "nothing by the policy"
    alone = monthly(cost, cost.saved_by_autoscaler) if cost.saved_by_autoscaler else "nothing"
    caveat = ", unless it also drains underused nodes, as Cluster Autoscaler and Karpenter do by default"
    return f"{by_policy}; {alone} by the autoscaler alone{caveat if cost.saved_by_policy > 0 else ''}"
