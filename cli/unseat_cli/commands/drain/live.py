"""A real drain: the three services of `unseat run`, under the drain's policy, until it is over."""

import logging
import signal
import time
from argparse import Namespace
from collections.abc import Callable

import anyio

from unseat.base.errors import Unavailable
from unseat.bus.memory import MemoryBus
from unseat.kube.api import Api, connect
from unseat.model import Pod
from unseat.policy.drain import drain_policy
from unseat.policy.rules import Policy
from unseat.rules.cordons import occupies_node
from unseat.rules.outlook import Outlook, Wait
from unseat.runtime import memory
from unseat_cli.commands.drain.display import Lines, display_for
from unseat_cli.commands.drain.following import followed_wait
from unseat_cli.commands.drain.lease import DrainLease, choose_lease
from unseat_cli.commands.drain.nodes import cordon, list_nodes
from unseat_cli.commands.drain.report import NodeProgress, Report, Result
from unseat_cli.commands.drain.rights import check_rights
from unseat_cli.commands.drain.selection import DRAIN_KINDS, drain_from, notes_on_absent
from unseat_cli.commands.drain.tracker import Tracker
from unseat_cli.flags.common import DEFAULT_INTERVAL
from unseat_cli.readers.leases import evictor_name
from unseat_evictor.service import Evictor
from unseat_evictor.state.config import EvictorConfig
from unseat_planner.service import Planner
from unseat_watcher.service import Watcher

_LOOK_SECONDS = 0.1
_LOOK_SHARE = 0.1  # of the time, at most, so that showing a large drain does not slow it
_IDLE_SECONDS = 20  # after which a drain with nothing to do offers the Lease to another
_OFFER_SECONDS = 3  # a standby tries for it every second or two
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# The report and the check of rights say all that these would.
_UNSHOWN = tuple(f"unseat_evictor.adapters.{name}" for name in ("reporting", "events", "warnings"))


def drain(args: Namespace, began: float) -> Report:
    display = display_for(args.output)
    memory.prepare()

    async def main() -> Report:
        async with connect(args.kubeconfig) as api:
            await check_rights(api)
            nodes = await list_nodes(api)
            wanted = drain_from(args, nodes)
            present = {node.name: node for node in nodes if node.name in wanted.nodes}
            notes = notes_on_absent(wanted, present)
            if not present:
                return Report({name: NodeProgress(left=[]) for name in sorted(wanted.nodes)}, "drained", notes=notes)
            session = _Session(api, drain_policy(wanted), await choose_lease(api, args), display, args)
            session.tracker.report.notes += notes
            refusals = await cordon(api, list(present.values()), display.event)
            if len(refusals) == len(present):
                raise Unavailable(f"{min(refusals.items())[1]}; cordon the nodes some other way, and drain again")
            for name, refusal in sorted(refusals.items()):
                display.warning(f"warning: node {name} is not drained: {refusal}")
                session.tracker.settled.add(name)
            return await session.run(deadline=began + (args.timeout or float("inf")))

    handler = _Warnings(display)
    logging.root.addHandler(handler)
    try:
        report = anyio.run(main, backend_options={"use_uvloop": True})
    finally:
        logging.root.removeHandler(handler)
    report.seconds = time.monotonic() - began
    return report


class _Warnings(logging.Handler):
    """Shows the services' warnings between the lines of progress."""

    def __init__(self, display: Lines) -> None:
        super().__init__(logging.WARNING)
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        if record.name not in _UNSHOWN:
            self._display.warning(f"warning: {record.getMessage()}")


class _Session:
    """The evictor competes for the Lease like any standby. So it evicts only when no other does, and takes over."""

    def __init__(self, api: Api, policy: Policy, lease: DrainLease, display: Lines, args: Namespace) -> None:
        assert policy.drain
        bus = MemoryBus().connect
        self._policy, self._lease, self._display = policy, lease, display
        self._watcher = Watcher(api, bus, None, policy, args.cluster_autoscaler_namespace, DRAIN_KINDS)
        self._planner = Planner(policy, bus, lease.cluster)
        config = EvictorConfig(policy, DEFAULT_INTERVAL, background=True, cluster=lease.cluster)
        self._evictor = Evictor(config, api, bus, lease)
        self.tracker = Tracker(policy.drain.nodes, time.monotonic())
        self._followed = ""  # the holder that the user has been told of

    async def run(self, deadline: float) -> Report:
        """Signals are caught to the end, so that a second Ctrl-C does not leave a pod released."""
        report = self.tracker.report
        with anyio.open_signal_receiver(*_SIGNALS) as signals:
            try:
                async with anyio.create_task_group() as tasks:

                    async def until_over() -> None:
                        report.result = await self._follow(deadline)
                        tasks.cancel_scope.cancel()

                    for work in (self._watcher.run, self._planner.run, self._evict, self._tidy, until_over):
                        tasks.start_soon(work)
                    await anext(signals)
                    tasks.cancel_scope.cancel()
            finally:
                self._display.close()
                await self._evictor.stop()
                await self._lease.remove(self._others_may_wait())
        if report.result != "drained":
            report.notes.append(_what_stays(report))
        return report

    async def _tidy(self) -> None:
        while self._planner.not_ready():
            await anyio.sleep(1)
        await memory.keep_tidy()

    async def _evict(self) -> None:
        """A drain that only waits, as for a Job, does not keep another from its work."""
        while True:
            async with anyio.create_task_group() as term:
                term.start_soon(self._evictor.run)
                await anyio.sleep(_IDLE_SECONDS)
                while not (self._is_idle() and self._others_may_wait()):
                    await anyio.sleep(1)
                term.cancel_scope.cancel()
            await anyio.sleep(_OFFER_SECONDS)

    def _is_idle(self) -> bool:
        status = self._evictor.status
        return status is not None and not status.moves and time.monotonic() - self.tracker.busy_at > _IDLE_SECONDS

    def _others_may_wait(self) -> bool:
        """Whether another drain may be running: it would have cordoned a node that still has pods."""
        if (cluster := self._planner.cluster) is None:
            return False
        others = (
            name for name, node in cluster.nodes.items() if node.cordoned and name not in self.tracker.report.nodes
        )
        return any(occupies_node(pod) for name in others for pod in cluster.on_node[name])

    async def _follow(self, deadline: float) -> Result:
        while True:
            began = time.monotonic()
            self._tell_who_evicts()
            result = self._look(began)
            self._display.show(self.tracker.report)
            if result or began >= deadline:
                return result or "timed-out"
            await anyio.sleep(max(_LOOK_SECONDS, (time.monotonic() - began) / _LOOK_SHARE))

    def _look(self, now: float) -> Result | None:
        lease, cluster = self._lease, self._planner.cluster
        if cluster is None or self._watcher.not_ready():
            return None
        wait_of: Callable[[Pod], Wait | None]
        if (outlook := self._evictor.outlook()) and (status := self._evictor.status):
            cluster, wait_of, known_at = outlook.cluster, outlook.of, now if status.planned else None
        elif lease.other and not lease.held:
            seen, still_for = Outlook(cluster, self._policy, time.time()), lease.other_seen_at - self.tracker.moved_at
            wait_of = lambda pod: followed_wait(seen, pod, lease.others_progress, still_for)  # noqa: E731
            known_at = lease.other_seen_at  # so the last words of an evictor that has died end nothing
        else:
            wait_of, known_at = Outlook(cluster, self._policy, time.time()).under_way, None
        self.tracker.update(cluster, wait_of, now)
        return self.tracker.result(known_at)

    def _tell_who_evicts(self) -> None:
        lease, report = self._lease, self.tracker.report
        if lease.held and self._followed:
            self._display.notice(
                f"{evictor_name(self._followed)} no longer holds the Lease, so this drain moves the pods itself."
            )
            self._followed, report.evictor = "", None
        elif not lease.held and lease.other not in ("", self._followed):
            self._followed, holds = lease.other, f"{evictor_name(lease.other)} holds the Lease {lease.path}"
            if lease.others_progress and lease.others_progress.temporary:
                report.evictor = None
                self._display.notice(f"{holds} for another drain or a single run. This drain waits its turn.")
            else:
                report.evictor = lease.other
                self._display.notice(
                    f"The installed evictor {holds}, so this drain evicts nothing, and follows its progress. "
                    "Its policy decides which pods move, and not this command's flags."
                )


def _what_stays(report: Report) -> str:
    names = [name for name, node in report.nodes.items() if node.left != []]
    goes_on = " The installed evictor goes on with them." if report.evictor and report.result != "stuck" else ""
    return (
        f"The nodes stay cordoned.{goes_on} Drain again to go on, or give up with: kubectl uncordon {' '.join(names)}"
    )
