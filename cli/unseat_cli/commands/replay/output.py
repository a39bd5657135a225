"""Prints what a replay has found."""

import json
from collections import defaultdict

from unseat.base.units import format_time
from unseat.protocol.messages import Decision
from unseat_cli.output.terminal import count, paragraph, table
from unseat_sim.comparison import Comparison, Result, is_attempt
from unseat_sim.replay import Replay

_HEADING = ("TIME", "POD", "WORKLOAD", "NODE", "RECORDED", "REPLAYED", "STRATEGY", "DETAIL")
_GROUPED_HEADING = ("PODS", "WORKLOAD", "RECORDED", "REPLAYED", "WHY")


def as_json(replay: Replay, pairs: list[Comparison]) -> str:
    def side(decision: Decision | None) -> dict[str, object] | None:
        fields = ("time", "verdict", "profile", "strategy", "reason", "detail", "target")
        return {name: getattr(decision, name) for name in fields} if decision else None

    differences = [
        {name: getattr(pair.subject, name) for name in ("pod", "uid", "node", "workload")}
        | {"recorded": side(pair.recorded), "replayed": side(pair.replayed)}
        for pair in pairs
        if pair.differs
    ]
    span = {"since": replay.since, "until": replay.now}
    return json.dumps(span | {"same": len(pairs) - len(differences), "differences": differences}, indent=2)


def as_text(replay: Replay, result: Result, wide: bool) -> str:
    totals, differing = paragraph(_totals(replay, result)), [pair for pair in result.pairs if pair.differs]
    if not differing:
        return totals
    if wide:
        return f"{totals}\n\n{table([_HEADING, *map(_row, differing)])}"
    legend = paragraph("WHY is that of the row's first pod. -o wide lists every pod.")
    return f"{totals}\n\n{table([_GROUPED_HEADING, *_grouped_rows(differing)])}\n\n{legend}"


def _totals(replay: Replay, result: Result) -> str:
    pairs = result.pairs
    before, after = (sum(1 for pair in pairs if (each := pair[side]) and is_attempt(each)) for side in (0, 1))
    differing = sum(pair.differs for pair in pairs)
    left_out = f" Left out: {count(len(result.left_out), 'pod')} on which the two policies agree, but not the record."
    return (
        f"From {format_time(replay.since)} to {format_time(replay.now)}, the verdict differs for {differing} of "
        f"{count(len(pairs), 'pod')} objected to. To evict: {before} as recorded, {after} under this policy."
        f"{left_out if result.left_out else ''}"
    )


def _said(decision: Decision | None) -> str:
    if decision is None:
        return "no objection"
    surged = decision.surged and decision.verdict == "evict"
    return f"{decision.verdict} ({decision.reason}{', surge' if surged else ''})"


def _why(pair: Comparison) -> str:
    return pair.replayed.detail if pair.replayed else ""


def _row(pair: Comparison) -> tuple[str, ...]:
    each = pair.subject
    return format_time(each.time), each.pod, each.workload, each.node, *map(_said, pair), each.strategy, _why(pair)


def _grouped_rows(pairs: list[Comparison]) -> list[tuple[object, ...]]:
    groups: defaultdict[tuple[str, ...], list[Comparison]] = defaultdict(list)
    for pair in pairs:
        groups[pair.subject.workload_path, *map(_said, pair)].append(pair)
    return [(len(group), *key, _why(group[0])) for key, group in sorted(groups.items())]
