"""`unseat status`."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field

import anyio
import msgspec
from msgspec.json import Decoder

from unseat.bus import Bus
from unseat.errors import InputError, Unavailable
from unseat.messages import (
    MOVE_RECORDS,
    EvictorStatus,
    Move,
    PlannerHeartbeat,
    SteeringPhase,
    UnknownVersion,
    WatcherHeartbeat,
    decode,
)
from unseat.units import format_duration, format_time
from unseat_cli.flags.bus import connector
from unseat_cli.output.targets import target_cell
from unseat_cli.output.terminal import plain, table, warn
from unseat_cli.readers import records
from unseat_cli.readers.leases import SeenLease, find
from unseat_evictor.state.records import Backoff

_LISTEN_SECONDS = 2.5  # a little over the time between a planner's heartbeats
_BEATS: Decoder[WatcherHeartbeat | PlannerHeartbeat] = Decoder(WatcherHeartbeat | PlannerHeartbeat)


@dataclass
class Report:
    now: float
    on_bus: bool
    leases: dict[str, list[SeenLease]] = field(default_factory=dict)  # by service
    watcher: WatcherHeartbeat | None = None
    planners: set[str] = field(default_factory=set)  # heard directly; an evictor's record knows more
    evictors: list[EvictorStatus] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    backoffs: list[Backoff] = field(default_factory=list)

    @property
    def active(self) -> EvictorStatus | None:
        return next((each for each in self.evictors if not records.is_stale(each, self.now)), None)


def run(args: Namespace) -> None:
    report = anyio.run(_gather, args)
    print(json.dumps(as_json(report), indent=2) if args.output == "json" else "\n\n".join(sections(report)))


async def _gather(args: Namespace) -> Report:
    report = Report(time.time(), on_bus=bool(args.nats_url))
    if args.nats_url:
        async with connector(args)() as bus:
            report.now = time.time()
            report.evictors = await records.statuses(bus, report.now)
            report.moves = sorted(await records.read(bus, MOVE_RECORDS, Move), key=lambda move: move.opened)
            report.backoffs = [each for each in await records.read(bus, "history", Backoff) if each.until > report.now]
            await _listen(bus, report)
    if args.kubeconfig or args.namespace or args.lease or not args.nats_url:
        await _read_leases(args, report)
    return report


async def _listen(bus: Bus, report: Report) -> None:
    async with bus.read((await bus.bounds())[1]) as reader:
        with anyio.move_on_after(_LISTEN_SECONDS):
            while not (report.watcher and report.active):
                for entry in await reader.receive():
                    try:
                        beat = decode(entry.data, _BEATS) if entry.subject.endswith("Heartbeat") else None
                    except (ValueError, UnknownVersion):
                        continue
                    if isinstance(beat, WatcherHeartbeat):
                        report.watcher = beat
                    elif beat and not beat.leaving:
                        report.planners.add(beat.planner)


async def _read_leases(args: Namespace, report: Report) -> None:
    from unseat.kube.api import connect

    try:
        async with connect(args.kubeconfig) as api:
            found = {"evictor": await find(api, args.cluster, "evictor", args.namespace, args.lease)}
            try:
                found = {"watcher": await find(api, args.cluster, "watcher", args.namespace)} | found
            except Unavailable as error:  # whoever may pause need not be allowed to see this one
                warn(str(error))
    except InputError as error:
        raise InputError(f"{error}{'' if args.nats_url else '; or give --nats-url, to ask the bus'}") from error
    for service, leases in found.items():
        report.leases[service] = [each for each in leases if args.namespace in (None, each.namespace)]


def as_json(report: Report) -> dict[str, object]:
    def evictor(status: EvictorStatus) -> dict[str, object]:
        fields = {name: value for name, value in msgspec.to_builtins(status).items() if name not in ("type", "version")}
        return fields | {"stale": records.is_stale(status, report.now)}

    def move(each: Move) -> dict[str, object]:
        names = ("workload", "state", "opened", "target", "reason", "steering", "group")
        where = {"pod": each.pod.path, "node": each.pod.node, "landed": each.landed or None}
        return where | {"strategy": each.cause.strategy} | {name: getattr(each, name) for name in names}

    leases = [
        {"service": service, **msgspec.to_builtins(each), "paused": each.paused}
        for service, found in report.leases.items()
        for each in found
    ]
    from_bus = {
        "watcher": report.watcher and {"epoch": report.watcher.epoch, "inTouch": report.watcher.in_touch},
        "planners": sorted({each.name for each in report.active.planners} if report.active else report.planners),
        "evictors": list(map(evictor, report.evictors)),
        "moves": list(map(move, report.moves)),
        "backoffs": [{**msgspec.to_builtins(one.cause), "until": one.until, "why": one.why} for one in report.backoffs],
    }
    return {"time": report.now, **({"leases": leases} if report.leases else {}), **(from_bus if report.on_bus else {})}


def sections(report: Report) -> Iterator[str]:
    if report.on_bus:
        yield from _from_the_bus(report)
    leases = [(service, each) for service, found in report.leases.items() for each in found]
    if leases:
        rows = [(each.path, service, each.holder or "nobody", "paused" * each.paused) for service, each in leases]
        yield table([("LEASE", "SERVICE", "LEADER", "PAUSE"), *rows])
    elif report.leases:
        yield "No Lease was found: unseat has not run here under this --cluster, or only as a dry run."
    if not report.on_bus:
        yield "Planners, waiting pods, moves and back-offs are on the bus; give --nats-url to see them."


def _from_the_bus(report: Report) -> Iterator[str]:
    active, now = report.active, report.now
    lines = [f"Watcher: {_watcher(report.watcher)}", *(_evictor(each, now) for each in report.evictors)]
    lines += [] if report.evictors else ["Evictor: none has written its status"]
    if not (active and active.planners):
        lines.append(f"Planners: {', '.join(sorted(report.planners)) or 'none is heard'}")
    lines += [f"{name}: {why}" for name, why in active.brake_details.items()] if active else []
    if active and active.steering:
        lines.append(f"Steering {active.steering}")
    if active and active.oldest_gate >= 1:
        lines.append(f"A pod has had our scheduling gate for {format_duration(round(active.oldest_gate))}")
    if active and active.held:
        lines.append(f"Held nodes: {', '.join(active.held)}")
    yield "\n".join(map(plain, lines))
    if active and active.planners:
        planners = [
            (one.name, f"{one.share:.0%}", one.plans, _policy(one.policy, active), f"{one.silent:.1f}s ago")
            for one in active.planners
        ]
        yield table([("PLANNER", "SHARE", "PLANS", "POLICY", "HEARD"), *planners])
    if active:
        waiting = sorted(active.waiting.items(), key=lambda pair: (-pair[1], pair[0]))
        yield table([("WAITING FOR", "PODS"), *waiting]) if waiting else "No pod is waiting."
    moves = [
        (one.pod.path, one.pod.node, _destination(one), one.cause.strategy, one.state, _ago(one.opened, now))
        for one in report.moves
    ]
    yield table([("MOVING", "FROM", "TO", "STRATEGY", "STATE", "AGE"), *moves]) if moves else "No move is open."
    if backoffs := [(one.cause.strategy, one.cause.scope, format_time(one.until), one.why) for one in report.backoffs]:
        yield table([("BACKING OFF", "SCOPE", "UNTIL", "WHY"), *backoffs])


def _destination(move: Move) -> str:
    steered = move.steering in (SteeringPhase.EXPECTED, SteeringPhase.NOMINATED, SteeringPhase.ON_TARGET)
    return target_cell(move.landed or move.target, steered, move.group)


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
