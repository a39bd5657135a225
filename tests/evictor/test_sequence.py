"""The order of a move's effects, and what calls an eviction off on the way."""

import json

import pytest

from tests.support.build import TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.protocol.messages import Cause, Move, MovePhase
from unseat_evictor.core.journal import Journal
from unseat_evictor.moves.transitions import TRANSITIONS, MoveEvent, transition
from unseat_evictor.state import records
from unseat_evictor.state.context import Context
from unseat_evictor.state.effects import Evict, ReadLease, ReadPod, RecordsRead, Store


@pytest.fixture
def simulation():
    world = World("a1", "a2")
    world.deploy("web", "a1 a2")
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.react()
    world.taint("a1")
    return simulation


@pytest.mark.parametrize("effect", [Store, ReadPod, ReadLease])
def test_nothing_is_evicted_until_the_move_is_announced_and_the_pod_and_the_lease_are_read(simulation, effect):
    simulation.lost = effect
    assert (simulation.run(5), len(simulation.core.records.moves.rows)) == ([], 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda simulation, world: world.change(world.pod("web-1"), ready=False),
        lambda simulation, world: world.change(world.cluster.nodes["a1"], taints=()),
        lambda simulation, world: setattr(simulation, "paused", True),
    ],
    ids=["a sibling fails", "the taint goes", "a pause"],
)
def test_the_checks_run_again_just_before_the_call(simulation, change):
    simulation.before(ReadPod, lambda: change(simulation, simulation.world))
    assert (simulation.run(5), simulation.opened, simulation.stored["move"]) == ([], ["default/web-0"], {})


def test_a_pod_that_has_changed_since_it_was_judged_is_judged_again(simulation):
    simulation.before(ReadPod, lambda: simulation.world.change(simulation.world.pod("web-0"), reason="changed"))
    assert (simulation.run(5), simulation.said("wait")) == (["web-0"], [("web-0", "stale")])


def test_an_eviction_must_be_sent_within_five_seconds_of_the_reads(simulation):
    simulation.react()
    assert simulation.last[Evict].deadline == simulation.world.now + 5


def test_an_eviction_is_stored_before_its_move_says_that_it_happened(simulation):
    simulation.react()
    accepted = next(each for each in simulation.stores if any(b'"evicted"' in value for _, value in each.records))
    assert [key.partition(".")[0] for key, _ in accepted.records] == ["eviction", "move"]


def test_a_closed_move_that_a_late_write_brings_back_is_removed_and_the_planners_are_told(simulation):
    simulation.react()
    late = dict(simulation.stored["move"])
    simulation.run(10)
    simulation.stored["move"] |= late
    simulation.run(30)
    (announcement,) = simulation.stores[-1].announcements
    assert (simulation.stored["move"], announcement.complete, announcement.open) == ({}, True, ())


def test_records_keep_the_keys_and_tags_that_were_released():
    tables, cause = records.Records(), Cause("main", "PodLifeTime", "web")
    tables.evictions.put(records.Eviction("uid", "a1", "shop", 0))
    tables.backoffs.put(records.Backoff(cause, 0))
    tables.deficits.put(records.ReadyDeficit("owner", 1, 0))
    tables.timeouts.put(records.Timeouts((), 0))
    tables.groups.put(records.MoveGroup("a1", cause, 0))
    tables.moves.put(Move(World().deploy("web", "a1")[0], "", cause, "", "", 0))
    journal = Journal(Context(None, None, 0, tables), "connection")
    journal.flush()
    journal.compare(RecordsRead({}))
    (store,) = journal.flush()
    assert {key: json.loads(value)["type"] for key, value in store.records} == {
        "eviction.0c18f38cd7333ebf08984ef6": "Eviction",
        "history.a33ebb8bc205e060b02ac2a1": "History",
        "debt.622f06cbcd2e7e61637e1721": "Debt",
        "stalls.74234e98afe7498fb5daf1f3": "Stalls",
        "clearing.e4973d8f15475ab9be4cd6b1": "Clearing",
        "move.a660b5e6f7738f0c9083c55b": "Move",
    }


def test_every_event_has_a_row_and_every_phase_leads_to_a_close():
    assert {event for row in TRANSITIONS.values() for event in row} == set(MoveEvent)
    closing = {None}
    for _ in MovePhase:
        closing |= {phase for phase, row in TRANSITIONS.items() if closing & set(row.values())}
    assert closing == {None, *MovePhase}


@pytest.mark.parametrize(
    ("attempt", "event", "phase"),
    [
        (1, MoveEvent.NOT_FOUND, "vanished"),
        (2, MoveEvent.NOT_FOUND, "unsure"),
        (1, MoveEvent.CALLED_OFF, None),
        (2, MoveEvent.CALLED_OFF, "retry"),
    ],
)
def test_a_retry_remembers_that_the_first_request_may_still_take_effect(attempt, event, phase):
    move = Move(World().deploy("web", "a1")[0], "", Cause("", "", ""), "", "", 0, attempt=attempt)
    after = transition(move, event)
    assert (after and after.state) == phase
