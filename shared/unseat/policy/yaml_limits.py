"""Refuses YAML that would exhaust memory or the stack, before any of it is built, and words syntax errors."""

import re

import yaml

MAX_DEPTH = 100
# The parser often stumbles a line or two after the slip, and names only the symptom.
_SLIPS = {
    r"^```": "take away the Markdown fence",
    r"\{\{": "this looks like a template; render it first",
    r"^ *\t": "indent with spaces, not tabs",
    "\u00a0": "replace the no-break spaces with plain ones",
    r": +[*@!%`]": "put quotes around a value that starts with *, @, !, % or `",
}


def check_limits(source: bytes | str, limit: int, limit_name: str) -> None:
    """Raises ValueError past a limit, and yaml.YAMLError for bad syntax."""
    size = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(source, Loader=yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, size))
            anchored[event.anchor] = limit + 1  # an alias inside its own anchor expands for ever
            size += 1
            if len(open_collections) > MAX_DEPTH:
                raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            anchored[anchor] = size - before
        elif isinstance(event, yaml.AliasEvent):
            size += anchored.get(event.anchor, 0)
            if size > limit:
                raise ValueError(f"its YAML aliases expand past {limit_name}")


def describe(error: yaml.YAMLError, source: bytes | str = "") -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return f"not UTF-8 or UTF-16 text ({str(error).splitlines()[0]}); save it as UTF-8"
    line = error.problem_mark.line
    text = source if isinstance(source, str) else source.decode("utf-8-sig", "replace")
    nearby = "\n".join(text.split("\n", line + 1)[max(line - 2, 0) : line + 1])
    hint = next((f"; {advice}" for slip, advice in _SLIPS.items() if re.search(slip, nearby, re.MULTILINE)), "")
    problem = f"{error.problem} {error.context or ''}".strip()
    return f"line {line + 1}: not valid YAML: {problem}{hint}"
