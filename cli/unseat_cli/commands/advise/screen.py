"""The advice on one screen of a terminal, or with every blocker and risk."""

from collections.abc import Iterator, Sequence

from unseat_cli.commands.advise import wording
from unseat_cli.commands.advise.report import Advice, Blocker
from unseat_cli.commands.advise.wording import within
from unseat_cli.commands.simulate import money
from unseat_cli.commands.simulate.summary import HEIGHT, LABEL_WIDTH, wrapped
from unseat_cli.commands.simulate.wording import assumed, number

_MOST_NAMED = 8  # more than fit on a line


def screen(advice: Advice, written_to: str | None, wide: bool) -> str:
    if not advice.run.outcome.nodes:
        return wording.headline(advice)
    top = [*wrapped(wording.headline(advice), 2), ""]
    for label, text in _figures(advice, written_to):
        top += wrapped(f"{label:{LABEL_WIDTH}}{text}", LABEL_WIDTH + 2)
    bottom = [*(_all_risks(advice) if wide else _risks(advice)), *wrapped(assumed([advice.run]), 2)]
    if not (advice.blockers or advice.untried):
        blockers = wrapped(f"Nothing{within(advice)} is in the way.", 2)
    else:
        blockers = list(_all_blockers(advice)) if wide else _blockers(advice, HEIGHT - len(top) - len(bottom) - 2)
    return "\n".join([*top, "", *blockers, "", *bottom])


def _figures(advice: Advice, written_to: str | None) -> Iterator[tuple[str, str]]:
    outcome = advice.run.outcome
    alone = outcome.cost.saved_by_autoscaler
    empty = f"; {wording.monthly(advice, alone)} a month of that is for nodes already empty" if alone else ""
    yield "Cost", money.change(outcome.cost) + empty
    where = f"saved as {written_to}" if written_to else "see --write-policy"
    yield "Policy", f"{wording.policy(advice)}; {where}"
    if outcome.evictions or written_to:
        yield from (("" if place else "Needs", need.text) for place, need in enumerate(advice.needs))
    is_crowded = 2 * len(outcome.nearly_full) > outcome.nodes_in_use
    if outcome.evictions and is_crowded and "reserve" not in advice.policy["unseat"]:
        full = f"{len(outcome.nearly_full):,} of {number(outcome.nodes_in_use, 'node')}"
        yield "Caution", f"{full} end nearly full; unseat.reserve keeps room spare"


def _with_names(opening: str, names: Sequence[str]) -> list[str]:
    """One line, with as many whole names as fit. `opening` says how many there are in all."""
    for shown in range(min(len(names), _MOST_NAMED), 0, -1):
        more = f" and {len(names) - shown:,} more" if names[shown:] else ""
        if len(lines := wrapped(f"{opening}: {', '.join(names[:shown])}{more}", 2)) == 1:
            return lines
    return wrapped(f"{opening}; see -o wide", 2)


def _title(advice: Advice) -> list[str]:
    return wrapped(f"In the way{within(advice)}, and what lifting each would save a month", 2)


def _heading(advice: Advice, blocker: Blocker) -> list[str]:
    figure, nodes = wording.monthly(advice, blocker.savings_per_hour), number(len(blocker.nodes), "node")
    if blocker.savings_per_hour == 0:
        figure = "No saving alone" if blocker.shared_nodes else "No saving"
    return wrapped(f"{figure}: {blocker.subject} keeps {nodes} ({blocker.reason})", 4, 2)


def _entry(advice: Advice, blocker: Blocker) -> list[str]:
    return [
        *_heading(advice, blocker),
        *wrapped(wording.remedy(blocker), 6, 4),
        *wrapped(wording.together(advice, blocker), 6, 4),
    ]


def _blockers(advice: Advice, room: int) -> list[str]:
    """As many as fit in `room` lines, and at least one. Those that save nothing are named only if none does."""
    if not (candidates := wording.dearest(advice) or advice.untried):
        return [
            *wrapped(f"No blocker{within(advice)} saves anything if it alone is lifted.", 2),
            *_with_names(
                number(len(advice.blockers), "blocker"), [f"{e.subject} ({e.reason})" for e in advice.blockers]
            ),
        ]
    lines, shown = _title(advice), list[Blocker]()
    for each in candidates:
        entry = _entry(advice, each)
        if len(lines) + len(entry) + 1 > room:
            if shown:
                break
            entry = [*_heading(advice, each), "    -o wide has its remedy"]
        lines += entry
        shown.append(each)
    rest = [each for each in (*advice.blockers, *advice.untried) if each not in shown]
    counts = {
        "saving less": sum(bool(each.savings_per_hour) for each in rest),
        "saving nothing alone": sum(each.savings_per_hour == 0 for each in rest),
        "not tried": sum(each.savings_per_hour is None for each in rest),
    }
    others = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return lines + (wrapped(f"In -o wide: {others}", 4, 2) if others else [])


def _all_blockers(advice: Advice) -> Iterator[str]:
    yield from _title(advice)
    for each in (*advice.blockers, *advice.untried):
        yield from _entry(advice, each)
        yield from wrapped(f"on {', '.join(each.nodes)}", 6, 4)


def _risks(advice: Advice) -> Iterator[str]:
    outages, budgets = advice.risks.outages, advice.risks.budgets
    if not (outages or budgets):
        yield from wrapped(
            f"A drain today would take no workload{within(advice)} down, and no budget would stop it.", 2
        )
    if outages:
        names = [f"{each.namespace}/{each.workload}" for each in outages]
        yield from _with_names(f"kubectl drain would take {number(len(outages), 'workload')} down", names)
    if budgets:
        names = [f"{each.namespace}/{each.name}" for each in budgets]
        yield from _with_names(f"{number(len(budgets), 'budget')} can never be met, and would stop a drain", names)


def _all_risks(advice: Advice) -> Iterator[str]:
    outages, budgets = advice.risks.outages, advice.risks.budgets
    if not (outages or budgets):
        yield from _risks(advice)
    yield from ["Workloads that kubectl drain or an upgrade would take down"] * bool(outages)
    for each in outages:
        name = f"{each.namespace}/{each.workload} {each.part or ''}".rstrip()
        text = f"{name}: {wording.why_down(each)}; unseat drain {wording.with_unseat(each)}"
        yield from wrapped(text, 4, 2)
    yield from ["Budgets that can never be met, and would stop a drain"] * bool(budgets)
    for budget in budgets:
        nodes = number(len(budget.nodes), "node")
        yield from wrapped(f"{budget.namespace}/{budget.name}, on {nodes}: {budget.detail}", 4, 2)
