"""The utilization that `unseat plan` draws."""

from tests.support.build import LOW, LOW_CPU, TAINTS, policy
from tests.support.world import World
from unseat_cli.output.bars import utilization_bars


def bars(world, plugins):
    rules = policy(plugins)
    return utilization_bars(rules, world.cluster, list(world.plan(rules).values())).splitlines()


def test_each_affected_node_is_drawn_before_and_after_all_the_moves():
    world = World("a1", "a2")
    world.node("a3", unschedulable=True)
    world.deploy("web", "a1 a1 a1 a1", cpu="1")
    assert [line for line in bars(world, {LOW: LOW_CPU}) if "memory" not in line] == [
        "NODE  RESOURCE          BEFORE                     AFTER",
        "a1    cpu requested     ████████████████████ 100%  ██████████░░░░░░░░░░  50%",
        "a2    cpu requested     ░░░░░░░░░░░░░░░░░░░░   0%  ██████████░░░░░░░░░░  50%",
    ]


def test_nothing_is_drawn_for_a_pod_that_is_spared():
    world = World("a1", "a2")
    world.deploy("bare", "a1", kind=None)
    world.taint("a1")
    assert bars(world, {TAINTS: {}}) == []
