"""Says how two runs differ: those of two policies, or of one policy with two seeds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unseat.policy.plugins import ConsolidateNodes, HighNodeUtilization
from unseat_cli.commands.simulate import day, money
from unseat_cli.commands.simulate.wording import ExcessRow, Run, amount, excess_rows, listed, name
from unseat_sim.run.outcome import Totals

_PACKING = (ConsolidateNodes.__name__, HighNodeUtilization.__name__)  # nodes and money say more than their excess


class Difference(NamedTuple):
    text: str  # such as "frees 2 more nodes"
    is_better: bool
    is_harm: bool = False  # it is about outages or Pending pods


class Verdict(NamedTuple):
    better: Run | None  # no worse in anything, evictions aside, and better in something
    headline: str
    points: list[str]  # for each policy, what it does better and what it harms unawares


def verdict(runs: Sequence[Run]) -> Verdict:
    """Evictions are the price of a result, so they decide only between equal results."""
    advantages = [_advantages(run, runs) for run in runs]
    ahead = [run for run, found in zip(runs, advantages, strict=True) if found]
    safer = [run for run, found in zip(runs, advantages, strict=True) if any(each.is_harm for each in found)]
    points = list(filter(None, (_point(run, runs, found) for run, found in zip(runs, advantages, strict=True))))
    if len(ahead) == 1:
        return Verdict(ahead[0], f"{name(ahead[0], runs)} does better.", points)
    if len(safer) == 1:
        return Verdict(None, f"{name(safer[0], runs)} is safer, but not better in every way.", points)
    if ahead:
        return Verdict(None, "Neither policy is better in every way.", points)
    run = min(runs, key=lambda run: _totals(run).evictions)
    if _totals(run).evictions == _totals(_other(run, runs)).evictions:
        return Verdict(None, "Neither policy is better: they gain the same, with as many evictions.", points)
    return Verdict(run, f"{name(run, runs)} does better: it gains the same, with {_evictions(run, runs)}.", points)


def _point(run: Run, runs: Sequence[Run], advantages: list[Difference]) -> str:
    clauses = [f"{listed([each.text for each in advantages])}, with {_evictions(run, runs)}"] if advantages else []
    clauses += _side_effects(run, runs)
    return f"{name(run, runs)} {'. It '.join(clauses)}." if clauses else ""


def _evictions(run: Run, runs: Sequence[Run]) -> str:
    more = _totals(run).evictions - _totals(_other(run, runs)).evictions
    return _counted(more, "eviction") if more else "as many evictions"


def _advantages(run: Run, runs: Sequence[Run]) -> list[Difference]:
    other, place = _other(run, runs), run is not runs[0]
    comparable = run.outcome.cost.currency == other.outcome.cost.currency
    found = [each for each in _differences(run, _totals(run), _totals(other), comparable) if each.is_better]
    for row in _placement_rows(runs):
        if (less := round(row.by_run[not place].after - row.by_run[place].after, 2)) > 0:
            unit = "pod" if (less, row.unit) == (1, "pods") else row.unit
            found.append(Difference(f"leaves {amount(less)} fewer {unit} {row.what}", is_better=True))
    return found


def _side_effects(run: Run, runs: Sequence[Run]) -> Iterator[str]:
    """What a policy makes worse because it does not look at it."""
    place = run is not runs[0]
    for row in _placement_rows(runs):
        if not row.enabled[place] and (excess := row.by_run[place]).after > excess.before:
            change = f"the {row.unit} {row.what} from {amount(excess.before)} to {amount(excess.after)}"
            yield f"does not enable {excess.strategy}, and raises {change}"


def _placement_rows(runs: Sequence[Run]) -> list[ExcessRow]:
    return [row for row in excess_rows(runs) if row.by_run[0].strategy not in _PACKING]


def luck(run: Run) -> str:
    """What the worst of the other seeds does, or else the best. Empty if they all end alike."""
    others = sorted(run.outcome.other_seeds, key=_badness)
    for other in (*others[-1:], *others[:1]):
        if found := [each.text for each in _differences(run, other, _totals(run))]:
            return f"Luck matters: of {len(others) + 1} seeds tried, seed {other.seed} {listed(found)}."
    return ""


def _badness(each: Totals) -> tuple[float, ...]:
    return each.outages, each.new_pending, each.day_cost or 0, -each.saving_per_hour, -each.net_freed


def _differences(run: Run, one: Totals, other: Totals, in_money: bool = True) -> Iterator[Difference]:
    """Harm is first. Each says what `one` does, compared with `other`."""
    cost = run.outcome.cost
    if more := one.outages - other.outages:
        yield Difference(f"causes {_counted(more, 'outage')}", more < 0, is_harm=True)
    if more := one.new_pending - other.new_pending:
        yield Difference(f"leaves {_counted(more, 'pod')} Pending", more < 0, is_harm=True)
    if (more := one.net_freed - other.net_freed) and one.nodes_taken == other.nodes_taken:
        yield Difference(f"frees {_counted(more, 'node')}", more > 0)
    elif more:
        yield Difference(f"ends with {_counted(-more, 'node')} in use", more > 0)
    if in_money and (saved := round(one.saving_per_hour - other.saving_per_hour, 4)):
        yield Difference(
            f"saves {money.monthly(cost, abs(saved))} a month {'more' if saved > 0 else 'less'}", saved > 0
        )
    if in_money and (load := run.outcome.day) and (paid := round((one.day_cost or 0) - (other.day_cost or 0), 2)):
        text = f"costs {money.hourly(cost, abs(paid))} {'more' if paid > 0 else 'less'} over {day.span(load)}"
        yield Difference(text, paid < 0)


def _counted(more: int, noun: str) -> str:
    return f"{abs(more):,} {'more' if more > 0 else 'fewer'} {noun}{'s' * (abs(more) != 1)}"


def _totals(run: Run) -> Totals:
    return run.outcome.totals(run.assumptions.seed)


def _other(run: Run, runs: Sequence[Run]) -> Run:
    return runs[run is runs[0]]
