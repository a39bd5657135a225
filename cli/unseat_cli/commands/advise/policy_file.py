"""The recommended policy as a file, with a comment on each choice."""

import re
import textwrap
from collections.abc import Iterator

import yaml

from unseat.base.errors import InputError
from unseat.base.text import plain
from unseat_cli.commands.advise import wording
from unseat_cli.commands.advise.report import Advice

_WIDTH = 120
_UNSET = {
    "reserve": (
        "Nodes are filled as far as their pods' requests allow. To keep room for the loss of one:",
        "{nodes: 1}",
    ),
    "pools": (
        "To state what a pool's nodes cost, or how many of them the autoscaler keeps:",
        '[{nodeSelector: "pool=general", minNodes: 3, pricePerHour: 0.384}]',
    ),
}


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indents a list under its key, as the examples do."""
        super().increase_indent(flow, False)


def policy_text(advice: Advice) -> str:
    head = ["Recommended by `unseat advise`.", wording.headline(advice)]
    head += [f"What has no comment is kept from {advice.based_on}."] if advice.based_on else []
    lines = [*_comment(" ".join(head)), "# It needs:"]
    lines += [line for need in advice.needs for line in _comment(f"- {need.text}")]
    settings = advice.policy["unseat"]
    rest = {key: value for key, value in advice.policy.items() if key != "unseat"}
    lines += _commented(rest, advice, r"( +)(?:- name: (\w+)|(evictableNamespaces):)")
    lines += _commented({"unseat": settings}, advice, r"(  )(\w+):.*")
    for key, (why, example) in _UNSET.items():
        lines += [] if key in settings else [*_comment(why, "  "), f"  # {key}: {example}"]
    return "\n".join(lines) + "\n"


def _commented(mapping: dict[str, object], advice: Advice, pattern: str) -> Iterator[str]:
    """Its YAML. `pattern` matches the lines that may get a comment, and captures their indent and then their key."""
    whys = {each.key: each.why for each in advice.choices}
    for line in yaml.dump(mapping, Dumper=_Dumper, sort_keys=False, width=2**30).splitlines():
        if (parts := re.fullmatch(pattern, line)) and (why := whys.pop(parts[parts.lastindex or 0], None)):
            yield from _comment(why, parts[1])
        yield line


def _comment(text: str, indent: str = "") -> list[str]:
    start = f"{indent}# "
    return textwrap.wrap(plain(text), _WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)


def write_policy(path: str, advice: Advice) -> None:
    text = policy_text(advice)
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"--write-policy {path}: {error.strerror}") from error
