"""Lays out a status report as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from unseat.base.units import format_duration, format_time
from unseat.protocol.messages import ALL_NODES, Move, SteeringPhase, WatcherHeartbeat
from unseat.protocol.reasons import Ends, Reason
from unseat.protocol.status import EvictorStatus
from unseat_cli.commands.explain.remedies import OBSTACLES
from unseat_cli.commands.status.report import Report
from unseat_cli.output.savings import cost_sentence, savings_sentences
from unseat_cli.output.targets import target_cell
from unseat_cli.output.terminal import count, paragraph, table
from unseat_cli.readers import records
from unseat_evictor.core.savings import STATUS_DAYS

_MOST_ROWS = 20
_MOST_NEXT_NODES = 10
_ENDS = {Ends.SOON.value: "soon", Ends.IN_TIME.value: "in time", Ends.NEVER.value: "never"}
_SPARED_BY_DEFAULT = (Reason.LAST_POD, Reason.RUNNING_JOB, Reason.RUN_ONCE)


def sections(report: Report, wide: bool = False) -> Iterator[str]:
    """The totals come first. Unless `wide`, like rows are grouped and long tables are cut."""
    if report.active:
        yield paragraph(_totals(report, report.active))
    if report.on_bus:
        yield _lines(_services(report))
        if report.active and (money := list(_money(report.active))):
            yield _lines(money)
        yield from _work(report, brief=not wide)
    leases = [(service, each) for service, found in report.leases.items() for each in found]
    if leases:
        rows = [(each.path, service, each.holder or "nobody", "paused" * each.paused) for service, each in leases]
        yield table([("LEASE", "SERVICE", "LEADER", "PAUSE"), *rows])
    elif report.leases:
        yield paragraph("No Lease was found: unseat has not run here under this --cluster, or only as a dry run.")
    told = report.active and report.active.pause
    remarks = [f"Paused {lease.pause}" for _, lease in leases if lease.pause and lease.pause != told]
    if remarks := remarks + [f"The installed policy is invalid: {each}" for each in report.policy_errors]:
        yield _lines(remarks)
    if not report.on_bus:
        yield paragraph("Planners, waiting pods, moves and back-offs are on the bus; give --nats-url to see them.")


def _lines(lines: Iterator[str] | list[str]) -> str:
    return "\n".join(paragraph(line, hanging=2) for line in lines)


def _totals(report: Report, active: EvictorStatus) -> str:
    waiting, spared = sum(active.waiting.values()), sum(active.spared.values())
    totals = f"{count(len(report.moves), 'pod')} moving, {waiting} waiting, {spared} spared on cordoned nodes."
    stuck = active.must_leave.get(Ends.NEVER.value)
    return f"{totals} {count(stuck, 'pod')} must leave, and never will without a change." if stuck else totals


def _services(report: Report) -> Iterator[str]:
    yield f"Watcher: {_watcher(report.watcher)}"
    yield from [_evictor(each, report.now) for each in report.evictors] or ["Evictor: none has written its status"]
    if report.active:
        yield from _conditions(report.active)
    if not (report.active and report.active.planners):
        yield f"Planners: {', '.join(sorted(report.planners)) or 'none is heard'}"
    yield from report.store


def _conditions(status: EvictorStatus) -> Iterator[str]:
    if status.pause:
        yield f"Paused {status.pause}"
    if status.paused_by_policy:
        yield "Paused by the policy, which has `paused: true`"
    for error in status.policy_errors:
        yield f"An edit of the policy is rejected, so {status.policy} stays in force: {error}"
    yield from (f"{name}: {why}" for name, why in status.brake_details.items())
    if status.steering:
        yield f"Steering {status.steering}"
    if status.oldest_gate >= 1:
        yield f"A pod has had our scheduling gate for {format_duration(round(status.oldest_gate))}"
    if status.released:
        waited = format_duration(round(status.oldest_release))
        yield f"Surge: {count(status.released, 'pod')} serving until a replacement is ready, for up to {waited}"
    if status.held:
        yield f"Held nodes: {', '.join(status.held)}"
    yield from _hints(status)


def _hints(status: EvictorStatus) -> Iterator[str]:
    if shown := status.next_nodes[:_MOST_NEXT_NODES]:
        more = status.next_node_count - len(shown)
        yield f"Next to be emptied: {', '.join(shown)}" + (f" and {more} more" if more else "")
    if hints := status.hints:
        waiting = f", {count(hints.waiting, 'write')} to come" if hints.waiting else ""
        taken = f"; scale-ins have taken {count(hints.scaled_in, 'pod')} from the next nodes" if hints.scaled_in else ""
        yield f"Scale-in hints: on {count(hints.pods, 'pod')}{waiting}{taken}"
        if hints.error:
            yield f"A scale-in hint could not be written: {hints.error}"


def _money(status: EvictorStatus) -> Iterator[str]:
    if status.cost:
        yield cost_sentence(status.cost)
    if status.savings:
        yield from savings_sentences(status.savings, f"in the last {STATUS_DAYS} days")
    for pool, size in sorted(status.learned_minimums.items()):
        which = f"the pool {pool}" if pool else "the nodes without a pool"
        yield f"Learned minimum of {which}: {count(size, 'node')}, since an emptied node was not removed."


def _work(report: Report, brief: bool) -> Iterator[str]:
    active = report.active
    if active and active.planners:
        planners = [
            (one.name, f"{one.share:.0%}", one.plans, _policy(one.policy, active), f"{one.silent:.1f}s ago")
            for one in active.planners
        ]
        yield table([("PLANNER", "SHARE", "PLANS", "POLICY", "HEARD"), *planners])
    if active:
        yield from _held_back(active, brief)
    yield _moves(report, brief) if report.moves else "No move is open."
    backoffs = [
        (one.cause.strategy, _scope(report, one.cause.scope), format_time(one.until), one.why)
        for one in report.backoffs
    ]
    if backoffs:
        yield _table(("BACKING OFF", "SCOPE", "UNTIL", "WHY"), backoffs, brief)


def _held_back(status: EvictorStatus, brief: bool) -> Iterator[str]:
    def by_workload(verdict: str, title: str) -> Iterator[str]:
        groups = (each for each in status.held_back if each.verdict == verdict)
        rows = [(each.workload, each.pods, each.reason, _ENDS.get(each.ends), _some(each.nodes)) for each in groups]
        yield from [_table((title, "PODS", "REASON", "ENDS", "NODES"), rows, brief)] if rows else ()

    if waiting := sorted(status.waiting.items(), key=lambda pair: (-pair[1], pair[0])):
        yield table([("WAITING FOR", "PODS"), *waiting])
        yield from by_workload("wait", "WAITING")
    elif not status.spared:
        yield "No pod is waiting."
    if spared := sum(status.spared.values()):
        stay = "is spared, and stays on a cordoned node" if spared == 1 else "are spared, and stay on cordoned nodes"
        yield paragraph(f"{count(spared, 'pod')} {stay}. `unseat explain node/NAME` says more.")
        yield from by_workload("spare", "SPARED")
        yield from (paragraph(f"{each}: {OBSTACLES[each]}") for each in _SPARED_BY_DEFAULT if each in status.spared)


def _moves(report: Report, brief: bool) -> str:
    groups: defaultdict[object, list[Move]] = defaultdict(list)
    for move in report.moves:
        groups[(move.pod.namespace, move.workload, move.cause.strategy, move.state) if brief else move.pod.uid].append(
            move
        )
    rows = []
    for moves in groups.values():
        oldest = moves[0]
        what = f"{oldest.pod.namespace}/{oldest.workload} ({len(moves)} pods)" if len(moves) > 1 else oldest.pod.path
        sources, targets = _some([move.pod.node for move in moves]), _some(list(map(_destination, moves)))
        rows.append((what, sources, targets, oldest.cause.strategy, oldest.state, _ago(oldest.opened, report.now)))
    return _table(("MOVING", "FROM", "TO", "STRATEGY", "STATE", "AGE"), rows, brief)


def _table(heading: Sequence[str], rows: Sequence[Sequence[object]], brief: bool) -> str:
    shown = rows[:_MOST_ROWS] if brief else rows
    rest = f"\nAnd {len(rows) - len(shown)} more; -o wide has them." if len(shown) < len(rows) else ""
    return table([heading, *shown]) + rest


def _some(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, names)))
    return ", ".join(distinct[:2]) + (" and more" if len(distinct) > 2 else "")


def _scope(report: Report, scope: str) -> str:
    return "all nodes" if scope == ALL_NODES else report.workload_of(scope) or scope


def _destination(move: Move) -> str:
    steered = move.steering in (SteeringPhase.EXPECTED, SteeringPhase.NOMINATED, SteeringPhase.ON_TARGET)
    return target_cell(move.landed or move.target, steered, move.group, move.surge is not None)


def _watcher(beat: WatcherHeartbeat | None) -> str:
    if beat is None:
        return "none is heard, so nothing is evicted"
    return f"publishing epoch {beat.epoch}, {'in touch' if beat.in_touch else 'OUT OF TOUCH'} with the API server"


def _evictor(status: EvictorStatus, now: float) -> str:
    who = f"{'Dry run' if status.dry_run else 'Evictor'}: {status.evictor}"
    if records.is_stale(status, now):
        return f"{who} has stopped or is cut off; its record is stale, {_ago(status.time, now)} old"
    halts = [f"halted, {status.halted}"] if status.halted else []
    halts += ["PAUSED"] * status.paused + [f"{name} is on" for name in status.brakes]
    return f"{who}, {'; '.join(halts) or 'at work'}; policy {status.policy}, lag {status.lag * 1000:.0f} ms"


def _policy(planners: str, status: EvictorStatus) -> str:
    return planners if planners == status.policy else f"{planners or 'unknown'} (differs)"


def _ago(moment: float, now: float) -> str:
    return format_duration(max(0, round(now - moment)))
