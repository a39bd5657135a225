"""A service holds a large copy of the cluster that lives long. This keeps it cheap, in memory and in pauses."""

import ctypes
import gc
import platform
import sys

import anyio

_CHECK_SECONDS = 30
_GROWTH = 1.25
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def prepare() -> None:
    # By default the collector would walk the copy a dozen times while it loads, to find nothing.
    gc.set_threshold(20_000, 10, 100)
    if _GLIBC:
        # Left to itself, glibc raises the threshold after one large buffer, and then keeps such buffers for good.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**20)
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


async def keep_tidy() -> None:
    """Freezing hides the copy from the collector. After growth, as from a reload, some of it may be garbage."""
    gc.freeze()
    frozen = sys.getallocatedblocks()
    while True:
        if sys.getallocatedblocks() > frozen * _GROWTH:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            frozen = sys.getallocatedblocks()
        if _GLIBC:
            _GLIBC.malloc_trim(0)
        await anyio.sleep(_CHECK_SECONDS)
