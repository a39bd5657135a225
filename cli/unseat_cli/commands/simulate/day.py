"""The words for a day's load, in the terminal's summary and on the page."""

from unseat.rules.prices import format_money
from unseat_sim.run.outcome import Cost, Day, Step

_DAY_SECONDS = 86400
_SCALE_WIDTH = 12  # the whole of it is in the line of what-ifs


def span(day: Day) -> str:
    days = round(day.seconds / _DAY_SECONDS)
    return "the day" if days == 1 else f"{days} days"


def rows(day: Day, cost: Cost) -> list[list[str]]:
    """The heading, the time before the first step if there is any, the steps, and their sum."""

    def figure(amount: float) -> str:
        return format_money(amount, "").strip()

    def row(step: Step) -> list[str]:
        scale = " ".join(step.scale)
        return [
            step.time or "before",
            scale if len(scale) <= _SCALE_WIDTH else f"{scale[: _SCALE_WIDTH - 3]}...",
            f"{step.pods:,}" + f" ({step.pending:,} Pending)" * bool(step.pending),
            f"{step.nodes:,}",
            f"{step.evictions:,}" + "+" * (not step.at_rest),
            figure(step.cost_per_hour),
            figure(step.cost) if step.time else "",
        ]

    return [
        ["From", "Scale", "Pods", "Nodes", "Evictions", f"{cost.currency} an hour", f"{cost.currency} in all"],
        *map(row, [day.before, *day.steps] if day.before.seconds else day.steps),
        ["Steps", "", "", "", f"{day.evictions:,}", "", figure(day.cost)],
    ]


def notes(day: Day, cost: Cost) -> str:
    """What the table's figures should be read against."""
    unchanged = format_money(cost.before * day.seconds / 3600, cost.currency)
    restless = not all(each.at_rest for each in (day.before, *day.steps) if each.seconds)
    return f"The snapshot's nodes would cost {unchanged} over {span(day)}." + restless * (
        " A + marks a step that was not at rest when it ended."
    )
