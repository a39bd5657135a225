"""What `-o wide` adds to the summary: every move, outage, Pending pod and pod that stays, and every remedy."""

from collections.abc import Iterator, Sequence

from unseat_cli.commands.simulate.wording import Run, duration, label, outage
from unseat_cli.output.targets import target_cell
from unseat_cli.output.terminal import paragraph, table
from unseat_sim.run.outcome import Outcome


def listing(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        if len(runs) > 1:
            yield paragraph(f"Under {label(run, runs)}:")
        yield from (table(rows) for rows in _tables(run.outcome) if len(rows) > 1)


def _tables(outcome: Outcome) -> Iterator[list[Sequence[object]]]:
    yield [
        ("AT", "POD", "FROM", "TO", "REASON", "PROFILE"),
        *(
            (duration(e.at), e.pod, e.source, target_cell(e.target, e.steered, e.group, e.surged), e.reason, e.profile)
            for e in outcome.moves
        ),
    ]
    yield [
        ("OUTAGE", "AT", "LASTS"),
        *(
            (e.subject, duration(e.at), "to the end" if e.seconds is None else duration(e.seconds))
            for e in outcome.outages
        ),
    ]
    yield [("PENDING", "SINCE"), *((e.pod, "this run" if e.new else "the snapshot") for e in outcome.pending)]
    yield [("STAYS", "REASON"), *((pod, each.reason) for each in outcome.stays for pod in each.pods)]
    yield [("REASON", "REMEDY"), *((each.reason, each.remedy) for each in outcome.stays)]
    if loss := outcome.loss:
        yield [
            ("AFTER THE LOSS", "STATE"),
            *((each.pod, "Pending") for each in loss.pending),
            *((pod, "not replaced") for pod in loss.not_replaced),
            *((outage(each), "outage") for each in loss.outages),
        ]
