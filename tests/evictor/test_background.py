"""Pods that their controller moves itself when an eviction is asked for, as KubeVirt does."""

from tests.support.build import TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import EVICTION_IN_PROGRESS, REQUEST_EVICT_ONLY
from unseat_evictor.state.replies import interpret

REPLY = 'Eviction triggered evacuation of VMI "default/one"'
ASKABLE = {REQUEST_EVICT_ONLY: ""}
MIGRATING = ASKABLE | {EVICTION_IN_PROGRESS: ""}


def machines(first=ASKABLE, background=True):
    """Two, under a limit of one."""
    world = World("a1", "a2")
    for name, notes in (("one", first), ("two", ASKABLE)):
        world.change(world.deploy(name, "a1", "VirtualMachineInstance")[0], annotations=notes)
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}, maxNoOfPodsToEvictTotal=1), background=background)
    simulation.replies, simulation.note = [interpret(429, REPLY, [], "")] * 9, REPLY
    return world, simulation


def test_a_migration_is_asked_for_once_uses_the_limit_and_may_take_hours():
    world, simulation = machines()
    simulation.run(5)
    assert simulation.said("wait") == [("one-0", "background"), ("two-0", "limit")]
    world.change(world.pod("one-0"), annotations=MIGRATING)
    simulation.run(7200, step=600)
    assert (simulation.attempts, simulation.said("futile")) == (["one-0"], [])

    world.change(world.pod("one-0"), uid="target", name="target", node="a2", created=world.now, annotations=ASKABLE)
    world.change(world.pod("one-0"), phase="Succeeded", ready=False)
    simulation.run(5)
    assert (simulation.said("evict"), simulation.said("moved")) == ([("one-0", "taint")], [("one-0", "ready")])


def test_a_request_that_nothing_follows_expires():
    _, simulation = machines()
    assert (simulation.run(590, step=10), simulation.attempts) == ([], ["one-0"])
    simulation.run(20, step=10)
    assert simulation.attempts == ["one-0", "two-0"]


def test_a_migration_that_is_called_off_frees_the_limit():
    world, simulation = machines()
    for notes in (ASKABLE, MIGRATING, ASKABLE):
        world.change(world.pod("one-0"), annotations=notes)
        simulation.run(2)
    assert simulation.attempts == ["one-0", "two-0"]


def test_a_migration_that_another_began_uses_the_limit_only_under_the_feature_gate():
    for background, attempts in ((True, []), (False, ["one-0"])):
        _, simulation = machines(MIGRATING, background)
        simulation.run(5)
        assert simulation.attempts == attempts
