"""The page's lists of pods and workloads, which its filter narrows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from unseat_cli.commands.simulate.wording import duration
from unseat_sim.run.outcome import Obstacle, Outage, Outcome, PendingPod, PodMove

Cell = str | tuple[str, str]  # a second text goes under the first, in small print


class Row(NamedTuple):
    namespace: str
    workload: str  # such as Deployment/web
    nodes: Sequence[str]
    cells: Sequence[Cell]


class Listing(NamedTuple):
    kind: str  # its CSS class
    title: str
    nouns: tuple[str, str]  # for one row, and for several; a filtered page says how many it has of each
    headings: Sequence[str]
    rows: Sequence[Row]
    first: int = 10  # the rows that a screen shows until it is asked for all
    by_node: bool = True  # whether the filter by node applies


def harm(outcome: Outcome) -> Iterator[Listing]:
    yield _outages("outages", "Workloads that would have no ready pod", "", outcome.outages)
    yield _pending("pending", "Pods left Pending", "", outcome.pending)
    if loss := outcome.loss:
        yield _outages("loss", "Workloads with no ready pod after the loss", " after the loss", loss.outages)
        yield _pending("loss", "Pods left Pending after the loss", " after the loss", loss.pending)


def _outages(kind: str, title: str, when: str, outages: Iterable[Outage]) -> Listing:
    def row(each: Outage) -> Row:
        lasts = "to the end" if each.seconds is None else duration(each.seconds)
        cells = each.subject, each.node, duration(each.at), (lasts, "surge would avoid it" * each.surge_would_avoid)
        return Row(each.namespace, each.workload, [each.node], cells)

    headings = "Workload", "Node", "Begins", "Lasts"
    return Listing(kind, title, (f"outage{when}", f"outages{when}"), headings, list(map(row, outages)))


def _pending(kind: str, title: str, when: str, pods: Iterable[PendingPod]) -> Listing:
    rows = [
        Row(
            _namespace(each.pod),
            each.workload,
            [],
            [each.pod, each.workload, "this run" if each.new else "the snapshot"],
        )
        for each in pods
    ]
    nouns = f"pod left Pending{when}", f"pods left Pending{when}"
    return Listing(kind, title, nouns, ("Pod", "Workload", "Since"), rows, by_node=False)


def staying(obstacle: Obstacle) -> Listing:
    rows = [
        Row(_namespace(each.pod), each.workload, [each.node], [(each.pod, each.workload), (each.detail, each.strategy)])
        for each in obstacle.by_pod
    ]
    return Listing("stays", obstacle.reason, ("pod held back", "pods held back"), ("Pod", "Why"), rows, first=3)


def moves(outcome: Outcome) -> Listing:
    def row(move: PodMove) -> Row:
        manner = ["steered"] * move.steered + ["surged"] * move.surged
        manner += ["in a group"] * bool(move.steered and move.group)
        why = ", ".join([move.reason, *manner]), move.strategy or "Kubernetes"
        cells = duration(move.at), (move.pod, move.workload), move.source or "no node", move.target or "no node", why
        return Row(_namespace(move.pod), move.workload, list(filter(None, [move.source, move.target])), cells)

    headings = "At", "Pod", "From", "To", "Why"
    return Listing("moves", "The moves", ("move", "moves"), headings, list(map(row, outcome.moves)), first=25)


def _namespace(pod: str) -> str:
    return pod.partition("/")[0]
