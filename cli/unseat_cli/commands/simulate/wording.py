"""The words that the terminal's summary and the page have in common."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from unseat.base.units import format_duration
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat_cli.commands.simulate import day, money
from unseat_sim.run.outcome import NEARLY_FULL, Capacity, Excess, Loss, Outage, Outcome, fullness
from unseat_sim.run.run import Assumptions

ONE_SEED = "Another seed may gain less; unseat simulate --seeds 3 shows how much is luck."
_LABEL_WIDTH = 16
_ROLES = ["policy", "against"]  # as the flags call them
_NEARLY_FULL = f"Nodes at least {NEARLY_FULL}% full"
_ONLY_IF_ANY = ("GPUs freed", "Empty nodes taken into use", "Surges", _NEARLY_FULL)


class Run(NamedTuple):
    policy: str  # its file
    assumptions: Assumptions
    outcome: Outcome
    start: datetime  # in the time zone of the load's steps, or else of the policy's first window, or else in UTC
    windowed: bool  # windows decide when pods move, so the time of day matters


class ExcessRow(NamedTuple):
    name: str  # the strategy, with its profile if that tells two apart
    unit: str
    what: str
    by_run: list[Excess]
    enabled: list[bool]  # whether each run's policy has the strategy


def name(run: Run, runs: Sequence[Run]) -> str:
    """The file's name, with its folder if that tells the two apart."""
    paths = [each.policy for each in runs]
    choices = [os.path.basename(each) for each in paths], paths, _ROLES
    return next(names for names in choices if len(set(names)) == len(names))[run is not runs[0]]


def label(run: Run, runs: Sequence[Run]) -> str:
    """For a column in the terminal: the name, unless either is too long."""
    fits = all(len(name(each, runs)) <= _LABEL_WIDTH for each in runs)
    return name(run, runs) if fits else _ROLES[run is not runs[0]]


def listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if parts[1:] else parts[0]


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def number(value: float, noun: str) -> str:
    return f"{amount(value)} {noun}{'' if value == 1 else 's'}"


def duration(seconds: float) -> str:
    return format_duration(round(seconds) if seconds < 3600 else round(seconds / 60) * 60)


def clock(run: Run, seconds: float) -> str:
    """The weekday and time, this far into the run."""
    return datetime.fromtimestamp(run.start.timestamp() + seconds, run.start.tzinfo).strftime("%a %H:%M")


def started(run: Run) -> str:
    return f"From {run.start:%a %Y-%m-%d %H:%M}, in {run.start.tzinfo} time"


def period_rows(run: Run) -> list[list[str]]:
    return [
        [each.profile, clock(run, each.start), clock(run, each.end), amount(each.evictions), amount(each.nodes_in_use)]
        for each in run.outcome.periods
    ]


def resources(capacity: Capacity) -> str:
    gpus = [number(capacity.gpus, "GPU")] if capacity.gpus else []
    return ", ".join([number(capacity.cores, "core"), f"{amount(capacity.memory_bytes / 2**30)} GiB of memory", *gpus])


def outage(each: Outage) -> str:
    return f"{each.subject} ({'to the end' if each.seconds is None else duration(each.seconds)})"


def headline(run: Run) -> str:
    """The answer, and then any harm."""
    outages, pending = len(run.outcome.outages), sum(each.new for each in run.outcome.pending)
    harm = [f"{number(outages, 'workload')} would have an outage."] if outages else []
    harm += [f"{number(pending, 'more pod')} would be left Pending."] if pending else []
    loss = [after_loss(run.outcome.loss)] if run.outcome.loss else []
    return " ".join([_answer(run), *harm, *_held_back(run.outcome), *loss])


def after_loss(loss: Loss) -> str:
    if not loss.nodes:
        return "Nothing would be left to lose: the autoscaler would have removed those nodes."
    harm = [f"{number(len(loss.pending), 'pod')} would find no node"] if loss.pending else []
    harm += [f"{number(len(loss.not_replaced), 'pod')} would not be replaced"] if loss.not_replaced else []
    return (
        f"After the loss of {number(len(loss.nodes), 'node')}, {' and '.join(harm) or 'every pod would find a node'}."
    )


def crowding(outcome: Outcome) -> str:
    """Empty unless nearly full nodes have become more, or are most of those in use."""
    full, in_use = [fullness(node.after) for node in outcome.nearly_full], outcome.nodes_in_use
    before = sum(fullness(node.before) >= NEARLY_FULL for node in outcome.nodes)
    if len(full) <= before and 2 * len(full) <= in_use:
        return ""
    level = f"{'at least ' * (int(min(full)) < int(max(full)))}{int(min(full))}% full (before: {before:,})"
    remedy = "unseat.packingHeadroom and unseat.reserve keep room for rollouts and lost nodes"
    return f"{len(full):,} of {number(in_use, 'node')} in use would end {level}; {remedy}."


def saving(run: Run) -> str:
    """Empty if there is no autoscaler, and no node for one to remove."""
    outcome = run.outcome
    if not run.assumptions.remove_empty_nodes:
        return "none while empty nodes stay; see --remove-empty-nodes" if outcome.freed.nodes else ""
    staying = len(set(outcome.freed.nodes).difference(outcome.cost.removed_nodes))
    why = "a pool's minimum keeps" if outcome.at_rest else "the run ends before the autoscaler removes"
    return money.shares(outcome.cost) + (f"; {why} {number(staying, 'freed node')}" if staying else "")


def _held_back(outcome: Outcome) -> Iterator[str]:
    """What would make the answer read as if nothing were left to do, or as if the moves never ended."""
    if braked := sum(len(each.pods) for each in outcome.stays if kind_of(each.reason) is Kind.BRAKE):
        yield f"A brake holds back {number(braked, 'pod')}."
    waiting = sum(len(each.pods) for each in outcome.stays if each.reason == Reason.WINDOW)
    if waiting and not outcome.at_rest:
        yield f"A closed window holds back {number(waiting, 'pod')}; a longer --horizon shows more."


def _answer(run: Run) -> str:
    outcome = run.outcome
    evictions = number(outcome.evictions, "eviction")
    if load := outcome.day:
        cost = f"{'about ' * outcome.cost.estimated}{money.hourly(outcome.cost, load.cost)}"
        answer = f"Over {day.span(load)}, the nodes would cost {cost}, with {number(load.evictions, 'eviction')}."
        if earlier := load.before.evictions:
            answer += f" Before the first step, there would be {number(earlier, 'eviction')}."
        return answer if outcome.at_rest else f"{answer} The run ends before it is at rest."
    if not outcome.at_rest:
        return f"Not at rest: stopped at the horizon of {duration(run.assumptions.horizon_seconds)}, after {evictions}."
    if not outcome.evictions:
        return "No pod would be evicted."
    return f"{evictions} in {duration(outcome.seconds)} would {_gain(outcome)}."


def _gain(outcome: Outcome) -> str:
    """Freed nodes and money, or else the excess that shrinks by the largest share."""
    cost = outcome.cost
    saved = f"{'about ' * cost.estimated}{money.monthly(cost, cost.saved_by_policy)} a month"
    if (freed := len(outcome.freed.nodes)) > (taken := len(outcome.taken.nodes)):
        gain = f"free {freed:,} of {number(len(outcome.nodes), 'node')}"
        gain += f" but take {number(taken, 'empty one')} into use ({freed - taken:,} fewer in use)" if taken else ""
        return f"{gain}, saving {saved}" if cost.saved_by_policy > 0 else gain
    if cost.saved_by_policy > 0:
        return f"save {saved}"
    lowered = (each for each in outcome.excess if each.after < each.before)
    if best := min(lowered, key=lambda each: (each.after / each.before, -each.before), default=None):
        return f"cut the {best.unit} {best.what} from {amount(best.before)} to {amount(best.after)}"
    return "lower no strategy's excess"


def manner(outcome: Outcome) -> str:
    """How the moves were made, such as "; 3 steered, 1 surged". Empty for plain evictions."""
    counts = {
        "steered": sum(move.steered for move in outcome.moves),
        "surged": sum(move.surged for move in outcome.moves),
        f"surge{'s' * (outcome.surges_undone != 1)} undone": outcome.surges_undone,
    }
    parts = [f"{times:,} {what}" for what, times in counts.items() if times]
    return f"; {', '.join(parts)}" if parts else ""


def surge_gain(outcome: Outcome) -> str:
    """Empty if surge is on, or would gain nothing."""
    avoided, freed = sum(each.surge_would_avoid for each in outcome.outages), len(outcome.surge_would_free)
    gains = [f"avoid {avoided:,} of {number(len(outcome.outages), 'outage')}"] if avoided else []
    gains += [f"remove what holds back {number(freed, 'pod')}"] if freed else []
    return f"Surge would {' and '.join(gains)}. Try it with --set surge=true." if gains else ""


def assumed(runs: Sequence[Run]) -> str:
    first = runs[0].assumptions
    removing = [run.policy for run in runs if run.assumptions.remove_empty_nodes]
    nodes = f"go after {format_duration(first.scale_down_seconds)}" if removing else "stay"
    if removing and (karpenter := first.karpenter_scale_down_seconds) not in (None, first.scale_down_seconds):
        nodes += f" (Karpenter's after {format_duration(karpenter or 0)})"
    nodes += f" under {removing[0]}" if 0 < len(removing) < len(runs) else ""
    times = f"start in {format_duration(first.start_seconds)} and stop in {format_duration(first.stop_seconds)}"
    if first.scale_up_seconds is not None:
        nodes += f", new nodes take {format_duration(first.scale_up_seconds)}"
    return f"Assumed: pods {times}, empty nodes {nodes}, seed {first.seed}."


def excess_rows(runs: Sequence[Run]) -> list[ExcessRow]:
    """Each run by the strategies of both policies. One that both have shares a row, if it finds the same in both."""
    rows: dict[object, ExcessRow] = {}
    for run in runs:
        own = run.outcome.excess
        for by_run in zip(*(own if each is run else each.outcome.other_excess for each in runs), strict=True):
            first = by_run[0]
            shared = any(other.strategy == first.strategy and other.profile != first.profile for other in own)
            title = f"{first.strategy} ({first.profile})" if shared else first.strategy
            enabled = [any(e.strategy == first.strategy for e in each.outcome.excess) for each in runs]
            key = title, first.unit, *((each.before, each.after) for each in by_run)
            if any((row.name, row.unit) == (title, first.unit) for row in rows.values()):
                title += f" (as in {label(run, runs)})"
            rows.setdefault(key, ExcessRow(title, first.unit, first.what, list(by_run), enabled))
    return list(rows.values())


def side_by_side(runs: Sequence[Run]) -> list[list[str]]:
    """Each row has a label, and a cell for each run."""
    estimated = " (estimated)" if any(run.outcome.cost.estimated for run in runs) else ""
    columns = [
        _gains(each, estimated)
        | {
            "Evictions in the whole run" if each.day else "Evictions": amount(each.evictions),
            "Surges": amount(sum(move.surged for move in each.moves)),
            "Time until at rest": duration(each.seconds) if each.at_rest else "not at rest",
            "Workloads with an outage": amount(len(each.outages)),
            "Pods left Pending": amount(len(each.pending)),
            _NEARLY_FULL: amount(len(each.nearly_full)),
        }
        | ({"Pods with no node after the loss": amount(len(each.loss.pending))} if each.loss else {})
        for each in (run.outcome for run in runs)
    ]
    rows = ([label, *(column[label] for column in columns)] for label in columns[0])
    return [row for row in rows if row[0] not in _ONLY_IF_ANY or set(row[1:]) != {"0"}]


def _gains(outcome: Outcome, estimated: str) -> dict[str, str]:
    """Under a changing load, the end of the run says little about a policy, so the day stands in for it."""
    freed, cost = outcome.freed, outcome.cost
    if load := outcome.day:
        return {
            f"Cost over {day.span(load)}{estimated}": money.hourly(cost, load.cost),
            f"Evictions over {day.span(load)}": amount(load.evictions),
        }
    return {
        "Nodes freed": amount(len(freed.nodes)),
        "Cores freed": amount(freed.cores),
        "Memory freed": f"{amount(freed.memory_bytes / 2**30)} GiB",
        "GPUs freed": amount(freed.gpus),
        "Empty nodes taken into use": amount(len(outcome.taken.nodes)),
        "Cost an hour, before": money.hourly(cost, cost.before),
        "Cost an hour, after": money.hourly(cost, cost.after),
        f"Saved a month by the policy{estimated}": money.monthly(cost, cost.saved_by_policy),
    }
