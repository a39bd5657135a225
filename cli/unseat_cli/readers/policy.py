"""Loads the policy of `plan` and `simulate`."""

from pathlib import Path

from unseat.policy.load import load_policy, parse_document
from unseat.policy.rules import Policy
from unseat_cli.output.terminal import note, warn

DEFAULT_POLICY = Path(__file__).with_name("default-policy.yaml")


def policy_or_default(path: str | None) -> Policy:
    if path:
        return load_policy(path, warn)
    note("Using the Helm chart's default policy. Name another with --policy-config-file.")
    return Policy(parse_document(DEFAULT_POLICY.read_bytes(), "default policy", warn), "default policy")
