"""Looks into composed YAML, whose nodes still know their lines."""

import json
import re

import yaml

from unseat.policy.document import KIND

POLICY_MARK = re.compile(rf"""apiVersion["']?: *["']?descheduler/|kind["']?: *["']?{KIND}""")
_ESCAPE = re.compile(r"(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\.")


def join_surrogates(source: bytes | str) -> bytes | str:
    """JSON escapes an emoji as two surrogates, which YAML refuses. This gives it YAML's escape instead."""
    try:
        text = source if isinstance(source, str) else source.decode(json.detect_encoding(source))
    except UnicodeDecodeError:
        return source  # the parser says what is wrong
    masked = _ESCAPE.sub(lambda escape: "x" * len(escape[0]) if escape[1] else escape[0], text)
    if masked == text:
        return source
    # Outside double quotes, a backslash is only a backslash.
    pieces, done = [], 0
    for token in yaml.scan(masked, yaml.CSafeLoader):
        if isinstance(token, yaml.ScalarToken) and token.style == '"':
            start, end = token.start_mark.index, token.end_mark.index
            pieces += [text[done:start], _ESCAPE.sub(_as_one_escape, text[start:end])]
            done = end
    return "".join(pieces) + text[done:]


def _as_one_escape(escape: re.Match[str]) -> str:
    quoted = f'"{escape[0]}"'
    return f"\\U{ord(json.loads(quoted)):08X}" if escape[1] else escape[0]


def is_policy(node: yaml.Node) -> bool:
    return text_at(node, "kind") == KIND or text_at(node, "apiVersion").startswith("descheduler/")


def entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    return {str(key.value): value for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}


def text_at(node: yaml.Node | None, key: str) -> str:
    value = entries(node).get(key)
    return str(value.value) if isinstance(value, yaml.ScalarNode) else ""
