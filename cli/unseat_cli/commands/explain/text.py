"""Lays out the answer as text."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from unseat_cli.commands.explain.stories import State, Story
from unseat_cli.output.terminal import count, paragraph

_MOST_TOLD = 20
_STATES: dict[State, str] = {
    "evicted": "evicted",
    "evicting": "being evicted",
    "left": "gone with no eviction by unseat on record",
    "would-evict": "to evict now",
    "waiting": "waiting",
    "spared": "spared",
    "unopposed": "not asked to leave",
    "unjudged": "not judged",
}
_KEEPING = "keeping a node from being empty"


def section(title: str, sentences: Sequence[str]) -> str:
    return "\n".join([paragraph(title, hanging=4), *(paragraph(each, indent=2, hanging=2) for each in sentences)])


def pod_sections(stories: list[Story], wide: bool, of_node: bool) -> Iterator[str]:
    """Like pods share a section. With `wide`, every pod has its own."""
    alone = len(stories) == 1 and not of_node
    told = [story for story in stories if wide or alone or story.state != "unopposed" or story.reason]
    groups = [[story] for story in told] if wide else _like_pods(told)
    shown = groups if wide else groups[:_MOST_TOLD]
    yield from (section(_title(group), group[0].sentences) for group in shown)
    if left_out := len(told) - sum(map(len, shown)):
        yield paragraph(f"And {count(left_out, 'more pod')}; -o wide or -o json has them all.")
    if rest := len(stories) - len(told):
        which = count(rest, "other pod") if told else f"any of its {rest} pods" if rest > 1 else "its one pod"
        yield paragraph(f"No strategy objects to {which}.")


def totals(stories: list[Story]) -> str:
    tally = Counter(_KEEPING if each.state == "unopposed" and each.reason else _STATES[each.state] for each in stories)
    parts = (f"{tally[words]} {words}" for words in (*_STATES.values(), _KEEPING) if tally[words])
    return paragraph(f"{count(len(stories), 'pod')}: {', '.join(parts)}.")


def _like_pods(stories: list[Story]) -> list[list[Story]]:
    groups: defaultdict[Hashable, list[Story]] = defaultdict(list)
    for story in stories:
        workload = story.pod.partition("/")[0], story.workload
        groups[workload, story.strategy, story.state, story.reason, story.outcome, *story.remedies].append(story)
    return list(groups.values())


def _title(group: list[Story]) -> str:
    first = group[0]
    title = f"{first.pod} ({first.workload}{f', on {first.node}' if first.node else ''})"
    return f"{title}, and {len(group) - 1} more like it" if len(group) > 1 else title
