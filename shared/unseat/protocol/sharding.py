"""Which planner evaluates a scope. Rendezvous hashing, so a planner that comes or goes moves only its own share."""

from collections.abc import Sequence
from hashlib import blake2b

from unseat.protocol.messages import ALL_NODES, NEXT_NODES


def owner_of(scope: str, planners: Sequence[str]) -> str:
    if len(planners) == 1:
        return planners[0]
    scope = ALL_NODES if scope == NEXT_NODES else scope  # one evaluation gives both plans
    return max(planners, key=lambda name: blake2b(f"{name} {scope}".encode(), digest_size=8).digest())
