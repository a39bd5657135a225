"""The outcome as one HTML page that needs nothing else."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from unseat.base.text import plain
from unseat.base.units import format_time
from unseat_cli.commands.simulate import day, money, wording
from unseat_sim.run.outcome import Excess, NodeLoad, Outcome

_RESOURCES = {"cpu": "CPU", "memory": "Memory", "gpus": "GPUs"}
_MOST_WIDE_BARS = 150


class LoadChart(NamedTuple):
    resource: str
    title: str
    before: list[NodeLoad]  # those that have the resource, the fullest first
    after: list[NodeLoad]
    thin: bool  # single nodes cannot be followed, so `after` is sorted by itself


def page(runs: Sequence[wording.Run], what_ifs: Sequence[str], size: str, now: float) -> str:
    """In ASCII, so that no terminal's or mail program's encoding can spoil it."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = {"words": wording, "money": money, "day": day, "load_charts": _load_charts, "steps": _steps}
    html = environment.get_template("page.html").render(
        helpers, runs=runs, what_ifs=what_ifs, size=size, time=format_time(now)
    )
    return html.encode("ascii", "xmlcharrefreplace").decode()


def _load_charts(outcome: Outcome) -> list[LoadChart]:
    freed = set(outcome.freed.nodes)

    def chart(resource: str) -> LoadChart:
        nodes = (node for node in outcome.nodes if resource in node.before)
        after = sorted(nodes, key=lambda node: (node.name in freed, -node.after.get(resource, 0)))
        before, thin = sorted(after, key=lambda node: -node.before[resource]), len(outcome.nodes) > _MOST_WIDE_BARS
        return LoadChart(resource, _RESOURCES[resource], before, after if thin else before, thin)

    return [each for each in map(chart, _RESOURCES) if each.before]


def _steps(excess: Excess, seconds: float) -> str:
    """An SVG path through the history, in a box of 100 by 100 whose top is the largest amount."""
    top = max(amount for _, amount in excess.history) or 1
    points = [(100 * at / (seconds or 1), 100 - 100 * amount / top) for at, amount in excess.history]
    return f"M0 {points[0][1]:.1f}" + "".join(f"H{x:.1f}V{y:.1f}" for x, y in points[1:]) + "H100"
