"""`unseat status`."""

import json
import time
from argparse import Namespace
from contextlib import suppress

import anyio
from msgspec.json import Decoder

from unseat.base.errors import InputError, Unavailable
from unseat.bus import Bus
from unseat.kube.api import Api, connect
from unseat.protocol.messages import MOVE_RECORDS, Move, PlannerHeartbeat, UnknownVersion, WatcherHeartbeat, decode
from unseat_cli.commands.status.report import Report, as_json
from unseat_cli.commands.status.text import sections
from unseat_cli.flags.bus import connector
from unseat_cli.output.terminal import warn
from unseat_cli.readers import records
from unseat_cli.readers.installation import find_installations
from unseat_cli.readers.leases import find
from unseat_cli.readers.store import store_sentences
from unseat_evictor.state.records import Backoff

_LISTEN_SECONDS = 2.5  # a little over the time between a planner's heartbeats
_BEATS: Decoder[WatcherHeartbeat | PlannerHeartbeat] = Decoder(WatcherHeartbeat | PlannerHeartbeat)


def run(args: Namespace) -> None:
    report = anyio.run(_gather, args)
    if args.output == "json":
        print(json.dumps(as_json(report), indent=2))
    else:
        print("\n\n".join(sections(report, wide=args.output == "wide")))


async def _gather(args: Namespace) -> Report:
    report = Report(time.time(), on_bus=bool(args.nats_url))
    if args.nats_url:
        async with connector(args)() as bus:
            report.now = time.time()
            report.evictors = await records.statuses(bus, report.now)
            report.moves = sorted(await records.read(bus, MOVE_RECORDS, Move), key=lambda move: move.opened)
            report.backoffs = [each for each in await records.read(bus, "history", Backoff) if each.until > report.now]
            report.store = await store_sentences(bus)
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
    try:
        async with connect(args.kubeconfig) as api:
            found = {"evictor": await find(api, args.cluster, "evictor", args.namespace, args.lease)}
            try:
                found = {"watcher": await find(api, args.cluster, "watcher", args.namespace)} | found
            except Unavailable as error:  # whoever may pause need not be allowed to see this one
                warn(str(error))
            report.policy_errors = await _policy_errors(api, args)
    except InputError as error:
        raise InputError(f"{error}{'' if args.nats_url else '; or give --nats-url, to ask the bus'}") from error
    for service, leases in found.items():
        report.leases[service] = [each for each in leases if args.namespace in (None, each.namespace)]


async def _policy_errors(api: Api, args: Namespace) -> list[str]:
    """What is wrong with the policy that the chart has installed, if the user may see it."""
    errors = []
    with suppress(Unavailable):
        for installation in await find_installations(api, args.namespace):
            try:
                if installation.cluster == args.cluster:
                    installation.policy()
            except InputError as error:
                errors += str(error).split("\n")
    return errors
