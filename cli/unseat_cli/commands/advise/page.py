"""The page of the recommended policy's simulation, with the advice added."""

from collections.abc import Iterator
from pathlib import Path

from unseat_cli.commands.advise import wording
from unseat_cli.commands.advise.policy_file import policy_text
from unseat_cli.commands.advise.report import Advice, Blocker
from unseat_cli.commands.simulate.affected import Listing, Row
from unseat_cli.commands.simulate.page import page
from unseat_cli.commands.simulate.subject import Subject
from unseat_cli.commands.simulate.wording import number

_TEMPLATE = Path(__file__).with_name("templates") / "advice.html"
_MOST_NODES_NAMED = 30  # a pool's minimum may keep hundreds


def advice_page(advice: Advice, subject: Subject) -> str:
    blockers = [*advice.blockers, *advice.untried]
    return page(
        [advice.run],
        subject,
        template=_TEMPLATE,
        advice=advice,
        advised=wording,
        policy_lines=policy_text(advice).splitlines(),
        dearest=[_blocker_row(advice, each).cells for each in wording.dearest(advice)],
        advice_listings=[_blockers(advice, blockers), *_risks(advice)],
    )


def _blockers(advice: Advice, blockers: list[Blocker]) -> Listing:
    headings, rows = ("Who", "A month", "Remedy", "Nodes"), [_blocker_row(advice, each) for each in blockers]
    return Listing("blockers", "Everything that keeps a node", ("blocker", "blockers"), headings, rows)


def _blocker_row(advice: Advice, blocker: Blocker) -> Row:
    named, more = blocker.nodes[:_MOST_NODES_NAMED], len(blocker.nodes) - _MOST_NODES_NAMED
    cells = (
        (blocker.subject, blocker.reason),
        wording.monthly(advice, blocker.savings_per_hour),
        (wording.remedy(blocker), wording.together(advice, blocker)),
        (number(len(blocker.nodes), "node"), ", ".join(named) + (f" and {more:,} more" if more > 0 else "")),
    )
    return Row(blocker.namespace, blocker.workload, blocker.nodes, cells)


def _risks(advice: Advice) -> Iterator[Listing]:
    rows = [
        Row(
            each.namespace,
            each.workload,
            [each.node],
            [(f"{each.namespace}/{each.workload}", each.part or ""), wording.why_down(each), wording.with_unseat(each)],
        )
        for each in advice.risks.outages
    ]
    title, nouns = "Workloads that kubectl drain would take down today", ("risk in a drain", "risks in a drain")
    yield Listing("drain-outages", title, nouns, ("Workload", "Why", "unseat drain"), rows)
    rows = [
        Row(each.namespace, workload, each.nodes, [(f"{each.namespace}/{each.name}", workload), each.detail])
        for each in advice.risks.budgets
        for workload in each.workloads
    ]
    title = "Budgets that can never be met, and would stop a drain"
    yield Listing("stuck-budgets", title, nouns, ("Budget", "Why"), rows)
