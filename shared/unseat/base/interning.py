"""One copy of what many objects have in common, which is a fraction of the memory.

What is often a pod's own has a small cache to itself, so that it pushes no template out.
"""

from functools import lru_cache
from sys import intern
from typing import Any


@lru_cache(maxsize=131072)
def shared(value: Any) -> Any:
    return value


@lru_cache(maxsize=4096)
def shared_labels(pairs: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {intern(key): intern(value) for key, value in pairs}


@lru_cache(maxsize=256)
def shared_time(moment: float | None) -> float | None:
    return moment
