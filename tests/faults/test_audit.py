"""Each decision is on record once, through the faults that are likeliest to repeat one."""

import asyncio
import json

import pytest

from tests.faults.bus import DUPLICATE_WINDOW_SECONDS
from tests.faults.test_scripts import evictions

LONG = 2 * DUPLICATE_WINDOW_SECONDS


def verdicts_after(fault):
    """The fault strikes when the eviction's decision has been stored, before the sender hears of that."""
    verdicts = []

    async def script(story, _, evictor, __):
        def strike(process, name, data, on_stored=story.nats.on_stored):
            on_stored(process, name, data)
            if name.startswith("decision.evict"):
                story.nats.on_stored = on_stored
                fault(story, evictor)

        story.nats.on_stored = strike
        story.world.taint("a1")
        await asyncio.sleep(LONG + 60)
        verdicts.extend(json.loads(entry.data)["verdict"] for entry in story.nats.decisions)

    assert len(evictions(script)) == 1
    return verdicts


def lose_acknowledgements(story):
    story.weather.chances = {"lose an acknowledgement": 1}
    story.loop.after(0.001, story.weather.clear)


def stall(story, _):
    lose_acknowledgements(story)
    story.nats.freeze(LONG)


def new_leader(story, evictor):
    story.nats.restart(0)
    evictor.kill()
    story.loop.after(LONG, story.start, "evictor")


def former_leader_returns(story, evictor):
    lose_acknowledgements(story)
    evictor.frozen = True
    story.start("evictor")
    story.loop.after(LONG, evictor.thaw)


@pytest.mark.parametrize("fault", [stall, new_leader, former_leader_returns])
def test_a_fault_that_outlasts_the_duplicate_window_repeats_nothing(fault):
    assert verdicts_after(fault) == ["evict", "moved"]
