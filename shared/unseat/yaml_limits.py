"""Refuses YAML that would exhaust memory or the stack, before any of it is built."""

import yaml

MAX_DEPTH = 100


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


def describe(error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return f"not UTF-8 or UTF-16 text ({str(error).splitlines()[0]}); save it as UTF-8"
    problem = f"{error.problem} {error.context or ''}".strip()
    hint = "; indent with spaces, not tabs" if "cannot start any token" in problem else ""
    return f"line {error.problem_mark.line + 1}: not valid YAML: {problem}{hint}"
