"""The outcome on one screen of a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from unseat.base.text import plain
from unseat_cli.commands.simulate import day, money, wording
from unseat_cli.commands.simulate.verdict import luck, verdict
from unseat_cli.commands.simulate.wording import Run, amount, duration, label, number
from unseat_cli.output.terminal import table
from unseat_sim.run.outcome import Excess, Loss, Obstacle, Outcome

_WIDTH, HEIGHT = 80, 24
_NAME_WIDTH = 43  # the longest name of a strategy
_CELL_WIDTH = 16
_MOST_PERIODS = 8
LABEL_WIDTH = 11


def summary(runs: Sequence[Run], what_ifs: Sequence[str], hint: str = "") -> str:
    opening = list(filter(None, (*_opening(runs), hint)))
    opening += [f"What if: {' '.join(what_ifs)}"] if what_ifs else []
    lines = [line for each in opening for line in wrapped(each, 2)]
    lines += ["", *(line for run in runs for line in _steps(run, runs))]
    lines += [*(_alone(runs[0]) if len(runs) == 1 else _compared(runs)), ""]
    lines += [line for run in runs if run.windowed for line in _periods(run, runs)]
    is_untried = any(each.drew_lots and each.freed.nodes and not each.other_seeds for each in (e.outcome for e in runs))
    closing = wrapped(f"{wording.assumed(runs)} {wording.ONE_SEED * is_untried}", 2)
    stays = _stays(runs, HEIGHT - len(lines) - len(closing) - 1)
    return "\n".join([*lines, *stays, *([""] if stays else []), *closing])


def _opening(runs: Sequence[Run]) -> Iterator[str]:
    if len(runs) == 1:
        yield from (wording.headline(runs[0]), luck(runs[0]), wording.surge_gain(runs[0].outcome))
        return
    _, headline, points = verdict(runs)
    yield from (headline, *points)
    for run in runs:
        column, name = label(run, runs), wording.name(run, runs)
        yield f"{name if name == column else f'{name} ({column})'}: {wording.headline(run)} {luck(run)}"


def cut(text: str, width: int = _WIDTH) -> str:
    return text if len(text := plain(text)) <= width else f"{text[: width - 3]}..."


def wrapped(text: str, indent: int, first: int = 0) -> list[str]:
    return textwrap.wrap(
        plain(text), _WIDTH, break_on_hyphens=False, initial_indent=" " * first, subsequent_indent=" " * indent
    )


def _alone(run: Run) -> list[str]:
    rows = [
        [cut(row.name, _NAME_WIDTH), amount(each.before), amount(each.after), f"{row.unit} {row.what}"]
        for row in wording.excess_rows([run])
        for each in row.by_run
        if each.before or each.after
    ]
    lines = table([["STRATEGY", "BEFORE", "AFTER", "EXCESS"], *rows]).split("\n")
    totals = [cut(f"{name:{LABEL_WIDTH}}{text}") for name, text in _figures(run.outcome)]
    at_the_end = ("Cost", money.change(run.outcome.cost)), ("Saving", wording.saving(run))
    for name, text in (*(() if run.outcome.day else at_the_end), ("Crowding", wording.crowding(run.outcome))):
        totals += wrapped(f"{name:{LABEL_WIDTH}}{text}", LABEL_WIDTH) if text else []
    totals += [cut(f"{name:{LABEL_WIDTH}}{text}") for name, text in _of_loss(run.outcome.loss)]
    return [*totals, "", *(lines if rows else ["No strategy objects to any pod."])]


def _started(run: Run, runs: Sequence[Run]) -> str:
    return wording.started(run) + (f", under {label(run, runs)}" if runs[1:] else "")


def _steps(run: Run, runs: Sequence[Run]) -> list[str]:
    """Those of a day's load, if there is one."""
    if not (load := run.outcome.day):
        return []
    heading, *rows = day.rows(load, run.outcome.cost)
    lines = table([[each.upper() for each in heading], *rows]).split("\n")
    return [*wrapped(f"{_started(run, runs)}:", 2), *lines, *wrapped(day.notes(load, run.outcome.cost), 2), ""]


def _periods(run: Run, runs: Sequence[Run]) -> list[str]:
    """When each profile moved pods."""
    title, rows = _started(run, runs), wording.period_rows(run)
    if not rows:
        return [*wrapped(f"{title}, no profile moved a pod.", 2), ""]
    lines = table([["PROFILE", "FIRST", "LAST", "EVICTIONS", "NODES IN USE"], *rows[:_MOST_PERIODS]]).split("\n")
    more = [f"And {len(rows) - _MOST_PERIODS} more, in -o html or -o json"] if rows[_MOST_PERIODS:] else []
    return [*wrapped(f"{title}:", 2), *lines, *more, ""]


def _figures(outcome: Outcome) -> list[tuple[str, str]]:
    freed, taken, pending = outcome.freed, outcome.taken, outcome.pending
    figures = [
        ("Freed", f"{number(len(freed.nodes), 'node')}: {wording.resources(freed)}" if freed.nodes else "no node")
    ]
    if taken.nodes:
        figures.append(("Now in use", f"{number(len(taken.nodes), 'empty node')}: {wording.resources(taken)}"))
    workloads = {(move.pod.partition("/")[0], move.workload) for move in outcome.moves if move.strategy}
    evictions = f"{outcome.evictions:,} in {duration(outcome.seconds)}, from {number(len(workloads), 'workload')}"
    outages = f"{number(len(outcome.outages), 'workload')}: {', '.join(map(wording.outage, outcome.outages[:5]))}"
    new = sum(each.new for each in pending)
    left = f"{number(len(pending), 'pod')} ({new:,} new): {', '.join(each.pod for each in pending[:10])}"
    return [
        *(() if outcome.day else figures),
        ("Evictions", (evictions if outcome.evictions else "none") + wording.manner(outcome)),
        ("Outages", outages if outcome.outages else "none: no workload loses its last ready pod"),
        ("Pending", left if pending else "none"),
    ]


def _of_loss(loss: Loss | None) -> list[tuple[str, str]]:
    if not (loss and loss.nodes):
        return []
    named = (
        ("  Pending", "pod", [each.pod for each in loss.pending]),
        ("  Gone", "pod", loss.not_replaced),
        ("  Outages", "workload", [wording.outage(each) for each in loss.outages]),
    )
    return [
        ("Then lost", f"{number(len(loss.nodes), 'node')} with {number(loss.pods, 'pod')}: {', '.join(loss.nodes)}"),
        *((label, f"{number(len(names), noun)}: {', '.join(names)}") for label, noun, names in named if names),
    ]


def _compared(runs: Sequence[Run]) -> list[str]:
    def change(excess: Excess, enabled: bool) -> str:
        figures, mark = f"{amount(excess.before)} -> {amount(excess.after)}", "" if enabled else "*"
        width = _CELL_WIDTH - len(mark)
        unit = "" if excess.unit == "pods" and len(figures) > width - 5 else f" {excess.unit}"
        return cut(figures + unit if len(figures + unit) <= width else figures.replace(" ", "") + unit, width) + mark

    rows = wording.excess_rows(runs)
    excess = [[cut(row.name, _NAME_WIDTH), *map(change, row.by_run, row.enabled)] for row in rows]
    lines = table([["OUTCOME", *(label(run, runs) for run in runs)], *excess, *wording.side_by_side(runs)]).split("\n")
    return lines if all(all(row.enabled) for row in rows) else [*lines, "* The policy does not enable this strategy."]


def _stays(runs: Sequence[Run], room: int) -> list[str]:
    """As many reasons as fit in `room` lines, and at least the largest."""
    groups: dict[str, Obstacle] = {}
    for each in sorted((each for run in runs for each in run.outcome.stays), key=lambda each: -len(each.pods)):
        groups.setdefault(each.reason, each)
    lines = ["What stays"] if groups else []
    for shown, (reason, group) in enumerate(groups.items()):
        counts = [sum(len(each.pods) for each in run.outcome.stays if each.reason == reason) for run in runs]
        pods = " against ".join(number(each, "pod") for each in counts)
        entry = [cut(f"  {pods}: {reason}, such as {group.pods[0]}"), *wrapped(group.remedy, 4, 4)]
        if shown and len(lines) + len(entry) + (shown < len(groups) - 1) > room:
            return [*lines, cut(f"  More reasons, with their pods in -o wide: {', '.join(list(groups)[shown:])}")]
        lines += entry
    return lines
