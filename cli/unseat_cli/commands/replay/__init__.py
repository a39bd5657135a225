"""`unseat replay`."""

from argparse import Namespace
from collections.abc import Callable

import anyio

from unseat.base.errors import InputError
from unseat.base.units import format_time
from unseat.bus import Connect
from unseat.policy.load import load_policy
from unseat.protocol.messages import Decision
from unseat.runtime import memory, snapshots
from unseat_cli.commands.replay.log import Log, starting_points
from unseat_cli.commands.replay.output import as_json, as_text
from unseat_cli.flags.bus import connector
from unseat_cli.output.terminal import note, progress, warn
from unseat_cli.readers.history import Selection, archive, each_decision
from unseat_cli.readers.store import shortfall
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.comparison import Comparison, like_for_like
from unseat_sim.replay import Replay, longest_settling


def run(args: Namespace) -> None:
    paths = filter(None, (args.policy_config_file, args.recorded_policy))
    policies = [load_policy(path, warn) for path in paths]
    configs = [EvictorConfig(policy, args.descheduling_interval, cluster=args.cluster) for policy in policies]
    selection = Selection.of(args)
    memory.prepare()
    with progress("Loading a snapshot") as tell:
        (replay, *control), recorded = anyio.run(_replay, connector(args), configs, selection, tell)

    def selected(pairs: list[Comparison]) -> list[Comparison]:
        return [pair for pair in pairs if selection.covers(pair.subject.pod, pair.subject.workload, pair.subject.node)]

    result = like_for_like(replay, recorded, *control)
    result = result._replace(pairs=selected(result.pairs), left_out=selected(result.left_out))
    print(as_json(replay, result.pairs) if args.output == "json" else as_text(replay, result, args.output == "wide"))
    if others := ", ".join(sorted(filter(None, result.other_policies))):
        note(
            f"Where moves compete, a replay can differ from the record by itself. To leave that out, give the policy "
            f"that was running ({others}) as --recorded-policy."
        )


async def _replay(
    connect: Connect, configs: list[EvictorConfig], selection: Selection, tell: Callable[[str], None]
) -> tuple[list[Replay], list[Decision]]:
    """One replay for each configuration, all over the same span."""
    async with connect() as opened:
        bus = archive(opened)
        points = await starting_points(bus)
        settling = max(longest_settling(config.policy) for config in configs)
        early = [point for point in points if point.time <= selection.since - settling]
        start = early[-1] if early else points[0]
        end = max(await bus.last_written(), points[-1].time)
        why = f". {short}" if (short := shortfall("events", await bus.usage())) else ""
        if selection.until < start.time or selection.since > end:
            raise InputError(f"the recorded history runs from {format_time(points[0].time)} to {format_time(end)}{why}")
        if selection.since < start.time:
            warn(f"the recorded history begins at {format_time(start.time)}{why}")
        recorded = [each async for each in each_decision(bus)]  # of every namespace: they tell which policy ran
        end = min(max([end, *(each.time for each in recorded[-1:])]), selection.until)
        clusters = [await snapshots.load(bus, start.pointer) for _ in configs]  # before the watcher can drop it
        replays = [Replay(*each, start.time, selection.since) for each in zip(configs, clusters, strict=True)]
        for replay in replays:
            await Log(bus, replay, points[points.index(start) :], end).play(tell)
            replay.finish(end)
    return replays, recorded
