"""How far a drain has got, or would get, and its last words as text and JSON."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from unseat.base.errors import Unfinished
from unseat.base.units import format_duration
from unseat.protocol.reasons import Ends
from unseat.rules.outlook import Wait
from unseat_cli.commands.drain.remedies import remedy
from unseat_cli.output.terminal import count, paragraph

Result = Literal["drained", "stuck", "timed-out", "interrupted"]
_EXIT_CODES = {
    "drained": 0,
    "stuck": Unfinished.STUCK,
    "timed-out": Unfinished.TIMED_OUT,
    "interrupted": Unfinished.INTERRUPTED,
}
_HEADINGS = {
    Ends.NEVER: "will never go without a change",
    Ends.IN_TIME: "will go in time",
    Ends.SOON: "had yet to go",
}


@dataclass
class NodeProgress:
    gone: list[str] = field(default_factory=list)  # namespace/name
    left: list[Wait] | None = None  # None until the cluster has been read


@dataclass
class Report:
    nodes: dict[str, NodeProgress]
    result: Result = "interrupted"
    seconds: float = 0
    dry_run: bool = False
    evictor: str | None = None  # the installed one whose policy decides
    condition: str = ""  # what a forecast holds only under
    outages: list[str] = field(default_factory=list)  # only a forecast knows them
    notes: list[str] = field(default_factory=list)

    @property
    def left(self) -> list[Wait]:
        return [wait for node in self.nodes.values() for wait in node.left or ()]

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.result]


def as_json(report: Report) -> dict[str, object]:
    def pod(wait: Wait) -> dict[str, object]:
        why = {"reason": wait.reason, "detail": wait.detail, "ends": wait.ends.value}
        return {"pod": wait.pod.path, **why, "remedy": remedy(wait, bool(report.evictor))}

    nodes = [
        {"name": name, "drained": node.left == [], "gone": node.gone, "left": list(map(pod, node.left or ()))}
        for name, node in report.nodes.items()
    ]
    head = {"result": report.result, "dryRun": report.dry_run, "seconds": round(report.seconds, 1)}
    return (
        head
        | {"evictor": report.evictor, "nodes": nodes, "notes": report.notes}
        | ({"outages": report.outages} if report.dry_run else {})
    )


def summary(report: Report) -> str:
    parts = [paragraph(_headline(report)), *_left(report)]
    if report.outages:
        parts.append(paragraph(f"Without a ready pod for a while: {', '.join(report.outages)}."))
    return "\n\n".join([*parts, *map(paragraph, report.notes)])


def _headline(report: Report) -> str:
    drained = sum(node.left == [] for node in report.nodes.values())
    nodes = count(len(report.nodes), "node")
    nodes = nodes if drained == len(report.nodes) else f"{drained} of {nodes}"
    pods = count(sum(len(node.gone) for node in report.nodes.values()), "pod")
    took = format_duration(round(report.seconds))
    if report.dry_run:
        harm = "" if report.outages else ", and take no workload down"
        condition = f"{report.condition}, " if report.condition else ""
        return f"Dry run: {condition}it would drain {nodes}, moving {pods} in about {took}{harm}."
    how = {"timed-out": "Timed out. ", "interrupted": "Interrupted. "}.get(report.result, "")
    return f"{how}Drained {nodes} in {took}, with {pods} gone."


def _left(report: Report) -> Iterator[str]:
    """Every pod is named. Pods that stay for one reason share their lines, and each remedy is given once."""
    for ends, heading in _HEADINGS.items():
        waits = sorted((each for each in report.left if each.ends is ends), key=lambda each: each.pod.path)
        first: dict[tuple[str | None, str], Wait] = {}  # it speaks for its siblings
        names: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for wait in waits:
            like = first.setdefault((wait.pod.owner_uid, wait.reason), wait)
            what_to_do = "" if ends is Ends.SOON else remedy(like, bool(report.evictor))
            names[what_to_do][f"{like.reason}: {like.detail}"].append(f"{wait.pod.path} on {wait.pod.node}")
        lines = []
        for what_to_do, by_cause in names.items():
            for cause, pods in by_cause.items():
                lines += [paragraph(", ".join(pods), indent=2), paragraph(cause, 4, 2)]
            lines += [paragraph(what_to_do, 4, 2)] if what_to_do else []
        if lines:
            yield "\n".join([f"{count(len(waits), 'pod')} {heading}:", *lines])
