"""Plays a story on the virtual clock."""

import secrets
import time
import traceback
from random import Random
from unittest.mock import patch

from tests.faults.clock import Loop
from tests.faults.story import Story
from tests.support.world import START


def play(seed, tell=False, script=Story.run, **cast):
    loop, tokens = Loop(), Random(seed)
    story = Story(loop, seed, (lambda *words: print(f"{loop.now:8.3f}", *words)) if tell else lambda *_: None, **cast)
    loop.set_exception_handler(lambda _, context: story.oracle.expect(False, "crash", repr(context)))
    with (
        patch.multiple(time, time=lambda: START + loop.now, monotonic=loop.time),
        patch.object(secrets, "token_hex", lambda size: tokens.randbytes(size).hex()),
    ):
        try:
            loop.run_until_complete(script(story))
        except Exception:
            story.oracle.breaches.append(f"crash: {traceback.format_exc()}")
    loop.close()
    return story
