"""Looks into composed YAML, whose nodes still know their lines."""

import re

import yaml

from unseat.policy.document import KIND

POLICY_MARK = re.compile(rf"""apiVersion["']?: *["']?descheduler/|kind["']?: *["']?{KIND}""")


def is_policy(node: yaml.Node) -> bool:
    return text_at(node, "kind") == KIND or text_at(node, "apiVersion").startswith("descheduler/")


def entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    return {str(key.value): value for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}


def text_at(node: yaml.Node | None, key: str) -> str:
    value = entries(node).get(key)
    return str(value.value) if isinstance(value, yaml.ScalarNode) else ""
