"""The outcome as one HTML page that needs nothing else.

Another command adds to it with a template that extends `page.html` and fills its blocks. `parts.html` has the macros
for cards, tables and lists, and each `affected.Listing` obeys the page's filter.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from unseat.base.text import plain
from unseat.base.units import format_time
from unseat_cli.commands.simulate import affected, day, money, wording
from unseat_cli.commands.simulate.subject import Subject
from unseat_cli.commands.simulate.verdict import luck, verdict
from unseat_cli.commands.simulate.what_ifs import Explained
from unseat_sim.run.outcome import Excess, NodeLoad, Outcome, fullness

_RESOURCES = {"cpu": "CPU", "memory": "memory", "gpus": "GPUs"}
_MOST_WIDE_BARS, _FEWEST_NAMED = 150, 6
_TEMPLATES = Path(__file__).with_name("templates")


class LoadChart(NamedTuple):
    resource: str
    title: str
    before: list[NodeLoad]  # those that have the resource, the fullest first
    after: list[NodeLoad]
    thin: bool  # single nodes cannot be followed, so `after` is sorted by itself


def page(
    runs: Sequence[wording.Run],
    subject: Subject,
    what_ifs: Sequence[Explained] = (),
    template: Path = _TEMPLATES / "page.html",
    **values: object,
) -> str:
    """In ASCII, so that no terminal's or mail program's encoding can spoil it. `template` gets the `values`."""
    environment = Environment(
        loader=FileSystemLoader([_TEMPLATES, template.parent]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=wording, money=money, day=day, affected=affected, verdict=verdict, luck=luck)
    environment.globals.update(load_charts=_load_charts, steps=_steps, fullest=_fullest, satisfied=_satisfied)
    html = environment.get_template(template.name).render(
        values, runs=runs, subject=subject, what_ifs=what_ifs, time=format_time(subject.time)
    )
    return html.encode("ascii", "xmlcharrefreplace").decode()


def _fullest(outcome: Outcome) -> list[str]:
    """Each node that ends nearly full, and in any case the few fullest, with its load."""

    def described(node: NodeLoad) -> str:
        return f"{node.name}: {', '.join(f'{int(share)}% {_RESOURCES[key]}' for key, share in node.after.items())}"

    freed = set(outcome.freed.nodes)
    in_use = (node for node in outcome.nodes if fullness(node.after) and node.name not in freed)
    few = sorted(in_use, key=lambda node: -fullness(node.after))[:_FEWEST_NAMED]
    return list(dict.fromkeys(map(described, [*outcome.nearly_full, *few])))


def _satisfied(outcome: Outcome) -> list[str]:
    """The strategies that have no excess at any time, and so get no chart."""
    objecting = {each.strategy for each in outcome.excess if any(amount for _, amount in each.history)}
    return sorted({each.strategy for each in outcome.excess} - objecting)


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
