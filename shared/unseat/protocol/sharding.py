"""Which planner evaluates a scope. Rendezvous hashing, so a planner that comes or goes moves only its own share."""

from collections.abc import Sequence
from hashlib import blake2b


def owner_of(scope: str, planners: Sequence[str]) -> str:
    if len(planners) == 1:
        return planners[0]
    return max(planners, key=lambda name: blake2b(f"{name} {scope}".encode(), digest_size=8).digest())
