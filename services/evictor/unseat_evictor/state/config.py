"""The evictor's configuration."""

import math
from dataclasses import dataclass

from unseat.policy.rules import Policy


@dataclass(frozen=True)
class EvictorConfig:
    """The policy, and the flags that bear on evictions."""

    policy: Policy
    window: float  # the seconds over which the policy's limits count
    background: bool = False  # the feature gate EvictionsInBackground
    cluster: str = "default"  # the installation's name, which is the value of its hold taints
    created_by: float = math.inf  # `run --once` leaves later pods alone, or it could chase its own replacements

    @property
    def ending_command(self) -> str:
        """`drain` or `once` for a command that ends by itself, and empty for a service."""
        return "drain" if self.policy.drain else "once" if self.created_by < math.inf else ""
