"""`unseat audit`: the totals, and then like decisions in one row, or with -o wide every decision."""

import sys
from collections import defaultdict

from msgspec.structs import replace

from unseat.base.units import format_time
from unseat.bus import Connect
from unseat.protocol.messages import Decision
from unseat_cli.commands.audit import cells
from unseat_cli.commands.audit.tally import Tally, totals_sentence
from unseat_cli.output.terminal import count, paragraph, progress, table
from unseat_cli.readers.history import Selection, each_decision

_HEADING = ("AGE", "VERDICT", "PODS", "WORKLOAD", "REASON", "WHY")
_LEGEND = (
    "Each pod is in the row of its last decision, and AGE and WHY are those of the row's newest. "
    "--moves lists every move, and -o wide every decision."
)


async def show(connect: Connect, selection: Selection, output: str) -> None:
    with progress("Reading decisions"):
        async with connect() as bus:
            found = each_decision(bus, selection.since, selection.namespace)
            decisions = [each async for each in found if selection.matches(each)]
    if not decisions:
        print("No decisions match.", file=sys.stderr)
        return
    tally = Tally()
    for each in decisions:
        tally.add(each)
    span = f"From {format_time(decisions[0].time)} to {format_time(decisions[-1].time)}"
    print(paragraph(f"{span}, {count(len(decisions), 'decision')} about {totals_sentence(tally.totals())}"), end="\n\n")
    if output == "wide":
        print(table([cells.HEADING, *map(cells.row, decisions)]))
    else:
        print(table([_HEADING, *_grouped_rows(decisions, tally)]), paragraph(_LEGEND), sep="\n\n")


def _grouped_rows(decisions: list[Decision], tally: Tally) -> list[tuple[object, ...]]:
    """The newest row comes last."""
    groups: defaultdict[tuple[str, str, str], list[Decision]] = defaultdict(list)
    for last in sorted({each.uid: each for each in decisions}.values(), key=lambda each: each.time):
        shown, eviction = last, tally.furthest[last.uid]
        if last.verdict == "moved" and eviction.verdict == "evict":  # why it went says more than that all went well
            shown = replace(last, reason=eviction.reason, detail=eviction.detail if eviction.requested_by else "")
        groups[cells.verdict(last), last.workload_path, shown.reason].append(shown)
    return [
        (cells.age(group[-1].time), verdict, len(group), workload, reason, group[-1].detail)
        for (verdict, workload, reason), group in sorted(groups.items(), key=lambda each: each[1][-1].time)
    ]
