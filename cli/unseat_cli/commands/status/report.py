"""What `status` has found out, and its JSON."""

from dataclasses import dataclass, field

import msgspec

from unseat.protocol.messages import Move, WatcherHeartbeat
from unseat.protocol.status import EvictorStatus
from unseat_cli.readers import records
from unseat_cli.readers.leases import SeenLease
from unseat_evictor.state.records import Backoff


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
    policy_errors: list[str] = field(default_factory=list)  # of the installed ConfigMap
    store: list[str] = field(default_factory=list)  # sentences about what NATS keeps

    def workload_of(self, scope: str) -> str | None:
        """The name of the workload whose UID is this back-off's scope."""
        return next((each.workloads[scope] for each in self.evictors if scope in each.workloads), None)

    @property
    def active(self) -> EvictorStatus | None:
        return next((each for each in self.evictors if not records.is_stale(each, self.now)), None)


def as_json(report: Report) -> dict[str, object]:
    def evictor(status: EvictorStatus) -> dict[str, object]:
        fields = {name: value for name, value in msgspec.to_builtins(status).items() if name not in ("type", "version")}
        return fields | {"stale": records.is_stale(status, report.now)}

    def move(each: Move) -> dict[str, object]:
        names = ("workload", "state", "opened", "target", "reason", "steering", "group")
        where = {"pod": each.pod.path, "node": each.pod.node, "landed": each.landed or None}
        return where | {"strategy": each.cause.strategy} | {name: getattr(each, name) for name in names}

    def backoff(each: Backoff) -> dict[str, object]:
        more = {"workload": report.workload_of(each.cause.scope), "until": each.until, "why": each.why}
        return {**msgspec.to_builtins(each.cause), **more}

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
        "backoffs": list(map(backoff, report.backoffs)),
        "store": report.store,
    }
    from_kubernetes = {"leases": leases, "policyErrors": report.policy_errors}
    return {"time": report.now, **(from_kubernetes if report.leases else {}), **(from_bus if report.on_bus else {})}
