"""Scale-in hints, from a list of next nodes to the pods that a ReplicaSet deletes."""

import random
from collections import Counter
from unittest.mock import AsyncMock

import pytest

from tests.support.build import BOTH_KINDS, CONSOLIDATE, DUPLICATES, SPREAD, policy, sized, spread
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import DELETION_COST, DO_NOT_DISRUPT, HINT, HOSTNAME, LOWEST_DELETION_COST
from unseat.kube.api import Reply
from unseat.model import Hint
from unseat.protocol.messages import NEXT_NODES, Plan, PlansReset
from unseat.protocol.status import HintStatus
from unseat_cli.commands.status.report import Report, as_json
from unseat_cli.commands.status.text import sections
from unseat_evictor.adapters import giving_back
from unseat_evictor.checks.hints import HintWrite
from unseat_evictor.core.hint_queue import UPKEEP_BURST, UPKEEP_PER_SECOND, WRITES_PER_SECOND, HintQueue
from unseat_evictor.state.effects import Evict, HintWritten, WriteHint

NODES = [zone + digit for zone in "abc" for digit in "1234"]
ON = {"scaleInHints": True}


class Hinting(Simulation):
    """The test says which nodes are next, and nothing is evicted."""

    def __init__(self, world, next_nodes="", plugins=None, settings=ON):
        self.next_nodes, self.writes, self.failure = tuple(next_nodes.split()), [], None
        super().__init__(world, policy(plugins or {CONSOLIDATE: {}}, settings))

    def publish(self, message, old=None):
        if not isinstance(message, Plan):
            super().publish(message, old)
        if isinstance(message, PlansReset):
            self.order(" ".join(self.next_nodes))

    def order(self, names):
        self.next_nodes = tuple(names.split())
        cause = self.engine.strategies[0].cause(NEXT_NODES)
        super().publish(Plan(cause, (), planner="planner", next_nodes=self.next_nodes))

    def carry_out(self, effect):
        assert not isinstance(effect, Evict)
        if isinstance(effect, WriteHint):
            self.writes.append(effect.pod.name)
            if self.failure:
                return self._handle(HintWritten(effect.pod.uid, "refused", self.failure == "all"))
        return super().carry_out(effect)

    def settle(self, seconds=6):
        """Returns the pods that were written to meanwhile."""
        self.writes = []
        self.run(seconds)
        return self.writes


def costs(world, app="web"):
    return {pod.name: pod.deletion_cost for pod in world.pods(app) if pod.deletion_cost}


def first_to_go(world, app="web"):
    return [pod.node for pod in sorted(world.pods(app), key=lambda pod: pod.deletion_cost) if pod.deletion_cost]


def worst_survivors(pods, size, luck):
    """Those that a ReplicaSet may leave, whatever it does with equal costs."""
    return sorted(pods, key=lambda pod: (pod.deletion_cost, luck.random()))[len(pods) - size :]


def scale(world, replicas, app="web"):
    owner = world.change(world.cluster.owners[f"default/{app}"], replicas=replicas)
    for pod in world.controllers.surplus(owner.uid):
        world.delete(pod.uid)


def hinted(nodes="a1 a2 b1 b2 c1", next_nodes="b1 a1", **spec):
    world = World(*NODES)
    world.deployment("web", nodes, **spec)
    simulation = Hinting(world, next_nodes)
    simulation.settle()
    return world, simulation


def test_pods_on_earlier_nodes_go_first_and_bear_our_mark():
    world, _ = hinted()
    assert first_to_go(world) == ["b1", "a1"]
    assert all(pod.hint == Hint("default", pod.deletion_cost) for pod in world.pods("web") if pod.deletion_cost)
    scale(world, 3)
    assert set(world.per_node("web")) == {"a2", "b2", "c1"}


@pytest.mark.parametrize(("spot", "first"), [("replicated", ["a1"]), ("always", ["a1", "a2"])])
def test_a_workloads_last_pod_on_demand_is_not_put_forward(spot, first):
    world = World("a1", "a2")
    for name in ("a3", "a4"):
        world.node(name, labels={"karpenter.sh/capacity-type": "spot"})
    world.deployment("web", "a1 a2 a3 a4")
    Hinting(world, "a1 a2", {CONSOLIDATE: {"spot": spot}}).settle()
    assert first_to_go(world) == first


@pytest.mark.parametrize("seed", range(40))
def test_a_scale_in_of_any_size_keeps_the_spread_and_gathers_nothing(seed):
    luck, world = random.Random(seed), World(*NODES)
    max_skew, nodes = luck.choice([0, 1, 2]), luck.sample(NODES, 6)
    homes = ["abc"[i % 3] + luck.choice("1234") for i in range(luck.randint(3, 14))]
    if max_skew:
        world.deploy("web", homes, topologySpreadConstraints=[spread("web", maxSkew=max_skew)])
    else:
        world.deploy("web", [nodes[0], *luck.choices(NODES[: luck.choice([4, 12])], k=len(homes))])
    simulation = Hinting(world, " ".join(nodes))
    simulation.settle()
    pods = world.pods("web")
    for size in [*range(2, len(pods))] * 5:
        left = worst_survivors(pods, size, luck)
        zones = Counter(pod.node[0] for pod in left)
        assert len(zones) > 1 or len(world.per_zone("web")) == 1
        assert len({pod.node for pod in left}) > 1 or len(world.per_node("web")) == 1
        assert not max_skew or max(zones.values()) - min(zones[zone] for zone in "abc") <= max_skew
    simulation.restart_evictor()
    assert simulation.settle() == []


def test_under_a_constraint_each_zone_gives_its_pod_on_the_earliest_node():
    world, _ = hinted("a1 a2 a3 b1 b2 b3 c1 c2 c3", "a3 a2 b2", topologySpreadConstraints=[spread("web")])
    order = first_to_go(world)
    assert (order[:2], order[2][0], order[3]) == (["a3", "b2"], "c", "a2")


def test_a_constraint_over_nodes_takes_from_the_fullest_first():
    world, _ = hinted("a1 b1 b1 c1", "a1", topologySpreadConstraints=[spread("web", HOSTNAME)])
    assert first_to_go(world) == ["b1", "a1"]


@pytest.mark.parametrize(
    ("plugins", "hard", "expected"),
    [({SPREAD: {}}, True, 3), ({SPREAD: {}}, False, 0), ({SPREAD: BOTH_KINDS}, False, 3), ({DUPLICATES: {}}, True, 0)],
)
def test_without_packing_hints_keep_the_spread_that_a_strategy_would_repair(plugins, hard, expected):
    world = World(*NODES)
    world.deploy("web", "a1 a2 b1 b2 c1 c2", topologySpreadConstraints=[spread("web", hard=hard)])
    Hinting(world, plugins=plugins).settle()
    assert len({node[0] for node in first_to_go(world)}) == len(costs(world)) == expected


def test_nothing_is_written_when_the_first_nodes_have_gone_and_one_write_serves_a_new_pod():
    world, simulation = hinted("a1 a2 a3 a4 b1 c1", "a1 a2 a3 b4 a4")
    scale(world, 5)
    simulation.order("a2 a3 b4 a4")
    assert simulation.settle() == []
    world.change(world.cluster.owners["default/web"], replicas=6)
    world.change(world.pod("web-5"), uid="new", name="web-new", node="b4")
    assert simulation.settle() == ["web-new"]
    assert first_to_go(world) == ["a2", "a3", "b4", "a4"]
    simulation.order("a4 a2 a3 b4")
    assert simulation.settle() == ["web-3"]
    simulation.order("")
    simulation.settle()
    assert not any(pod.hint or pod.deletion_cost for pod in world.pods("web"))


def test_costs_are_spaced_anew_when_a_gap_is_used_up():
    world, simulation = hinted("a1 a2 a3 b1 c1", "a1 a3")
    for name, cost in (("web-0", -2), ("web-2", -1)):
        world.change(world.pod(name), deletion_cost=cost, hint=Hint("default", cost))
    simulation.order("a1 a2 a3")
    simulation.settle()
    assert first_to_go(world) == ["a1", "a2", "a3"] and len(set(costs(world).values())) == 3


@pytest.mark.parametrize("pod", ["web-0", "web-4"], ids=["over ours", "on another pod"])
@pytest.mark.parametrize("cost", [7, 0, LOWEST_DELETION_COST])
def test_a_cost_of_somebody_else_stays_and_ends_ours(pod, cost):
    world, simulation = hinted()
    world.change(world.pod(pod), deletion_cost=cost, states_zero_cost=not cost)
    simulation.settle()
    assert costs(world) == ({pod: cost} if cost else {})
    assert not any(each.hint for each in world.pods("web"))


def test_another_installation_s_hint_is_somebody_else_s():
    world, simulation = hinted()
    world.change(world.pod("web-4"), deletion_cost=-5, hint=Hint("other", -5))
    simulation.settle()
    assert costs(world) == {"web-4": -5}


def test_some_workloads_get_no_hints():
    world = World(*NODES)
    world.deploy("single", "a1")
    world.deploy("stateful", "a1 a2 b1", kind="StatefulSet")
    world.deploy("left-out", "a1 a2 b1", namespace="private")
    world.deploy("elsewhere", "a2 a3 b1")
    world.deploy("templated", "a1 a2 b1")
    world.change(world.cluster.owners["default/templated"], sets_deletion_cost=True)
    world.deploy("web", "a1 b2 c1")
    plugins = {CONSOLIDATE: {"evictableNamespaces": {"exclude": ["private"]}}}
    assert Hinting(world, "a1", plugins).settle() == ["web-0"]


def test_a_pod_or_a_namespace_that_opts_out_loses_its_hints():
    world, simulation = hinted("a1 b1 c1 a2", "a1 b1")
    world.change(world.pod("web-0"), annotations={DO_NOT_DISRUPT: "true"})
    simulation.settle()
    assert first_to_go(world)[0] == "b1" and "web-0" not in costs(world)
    world.change(world.cluster.namespaces["default"], annotations={DO_NOT_DISRUPT: "true"})
    simulation.settle()
    assert costs(world) == {}


def test_nothing_is_written_while_paused():
    world, simulation = hinted()
    simulation.paused = True
    simulation.order("c1")
    assert simulation.settle() == []
    simulation.paused = False
    simulation.settle()
    assert first_to_go(world)[0] == "c1"


def test_hints_stay_while_no_planner_has_spoken_and_go_when_the_setting_is_off():
    world, simulation = hinted()
    simulation.planning = False
    simulation.restart_evictor()
    assert simulation.settle(30) == [] and costs(world)
    world.listeners.clear()
    off = Hinting(world, settings={})
    off.planning = False
    off.settle()
    assert not any(pod.hint or pod.deletion_cost for pod in world.pods("web"))


def test_writes_keep_to_their_rate_and_begin_with_the_first_node():
    world = World(*NODES)
    for number in range(200):
        world.deploy(f"app{number}", "a1 a2 b1 c1")
    simulation = Hinting(world, "a2 a1")
    written = simulation.settle(3)
    assert 3 * WRITES_PER_SECOND <= len(written) <= 4 * WRITES_PER_SECOND
    assert {world.pod(name).node for name in written} == {"a2"}


def test_a_write_makes_no_planner_evaluate_anything():
    world = World(*NODES)
    world.deployment("web", "a1 a2 b1 b2 c1")
    world.budget("web", 1)
    simulation = Hinting(world, settings=ON | {"surge": True})
    simulation.settle()
    simulation.planning = False
    simulation.order("a1")
    assert simulation.settle()
    assert simulation.engine.next_deadline > world.now


@pytest.mark.parametrize("failure", ["one", "all"])
def test_a_failed_write_is_repeated_after_a_minute(failure):
    world = World(*NODES)
    world.deploy("web", "a1 b1 c1")
    simulation = Hinting(world, "a1")
    simulation.failure = failure
    assert simulation.settle(30) == ["web-0"]
    simulation.failure = None
    world.deploy("api", "a1 b1 c1")
    assert simulation.settle(10) == ([] if failure == "all" else ["api-0"])
    simulation.settle(30)
    assert first_to_go(world) == first_to_go(world, "api") == ["a1"]


def test_the_status_counts_what_scale_ins_take_from_the_next_nodes_and_no_other_deletion():
    world, simulation = hinted("a1 a1 a2 b1 b2 c1", "b1 a1")
    assert simulation.core.status().hints == HintStatus(pods=3)
    world.delete(world.pod("web-0").uid)
    simulation.settle()
    assert simulation.core.status().hints.scaled_in == 0
    on_next_nodes = sum(pod.node in ("a1", "b1") for pod in world.pods("web"))
    scale(world, 2)
    simulation.settle()
    status = simulation.core.status()
    assert (status.next_nodes, status.hints.scaled_in) == (("b1", "a1"), on_next_nodes)
    report = Report(world.now, on_bus=True, evictors=[status])
    text = "\n".join(sections(report))
    assert "Next to be emptied: b1, a1" in text and f"scale-ins have taken {on_next_nodes} pods" in text
    assert as_json(report)["evictors"][0]["hints"]["scaledIn"] == on_next_nodes


def test_writes_for_pods_that_come_and_go_have_a_lower_rate_than_a_new_order():
    queue = HintQueue()
    queue.put("churn", [HintWrite(0, str(number), -1) for number in range(2 * UPKEEP_BURST)], upkeep=True)
    now, times = 0, []
    while queue.size > 1:
        times.append(now := queue.next_at(now))
        queue.pop(now)
    assert times[-1] - times[-101] == pytest.approx(100 / UPKEEP_PER_SECOND)
    queue.put("order", [HintWrite(5, "first", -1)], upkeep=False)
    assert queue.next_at(now) == now and queue.pop(now).uid == "first"


def test_the_end_of_a_surge_keeps_its_lowest_cost_and_the_hints_of_the_other_pods():
    world, simulation = hinted("a1 a2 b1 c1", "a1 a2")
    before = costs(world)
    world.change(world.pod("web-3"), uid="extra", name="web-extra", deletion_cost=LOWEST_DELETION_COST)
    assert simulation.settle() == []
    scale(world, 4)
    assert simulation.settle() == [] and costs(world) == before


def test_a_restart_of_the_real_planner_and_the_evictor_rewrites_nothing():
    world, luck = World(*NODES), random.Random(0)
    for number in range(12):
        world.deploy(f"app{number}", luck.choices(NODES, k=luck.randint(2, 8)), **sized(100))
    packing = policy({CONSOLIDATE: {}}, ON | {"balanceSettle": "1h"})
    Simulation(world, packing).run(10)
    before = dict(world.cluster.pods)
    assert any(pod.hint for pod in before.values())
    world.listeners.clear()
    Simulation(world, packing).run(10)
    assert world.cluster.pods == before


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_give_back_that_fails_restores_a_hint_with_its_mark():
    world, _ = hinted()
    pod, api = world.pod("web-0"), AsyncMock(**{"call.return_value": Reply(200, b"{}")})
    for cost in (LOWEST_DELETION_COST, pod.deletion_cost):
        await giving_back._set_deletion_cost(api, pod, cost)
    assert [call.args[2]["metadata"]["annotations"] for call in api.call.call_args_list] == [
        {DELETION_COST: str(LOWEST_DELETION_COST)},
        {DELETION_COST: str(pod.deletion_cost), HINT: f"default:{pod.deletion_cost}"},
    ]
