"""surgeOnEviction: other tools' evictions, with the real planner and evictor on the model of Kubernetes."""

import os
from random import Random

import pytest
from msgspec.structs import replace

from tests.evictor.test_surge import DEPLOYMENT, Watched
from tests.support.build import TAINTS, repels, spread
from tests.support.simulation import DENIED
from tests.support.world import World
from unseat.base.wellknown import EVICT, SURGE
from unseat.model import Taint
from unseat.protocol.messages import EvictionAsked
from unseat_evictor.state.effects import Evict
from unseat_evictor.state.records import Records
from unseat_evictor.state.replies import EvictionResult

ON = {"surge": True, "surgeOnEviction": True, "moveTimeout": "60s"}
KARPENTER = Taint("karpenter.sh/disrupted", "", "NoSchedule")
NEVER = 10_000


class Drained(Watched):
    """Another tool drains nodes. It lists their pods once, and retries every five seconds."""

    def __init__(self, nodes="a1", start_seconds=8, plugins=None, top_level=None, spec=None, **settings):
        world = World("a1", "a2", "a3")
        world.deployment("web", nodes, **spec or {})
        world.start_seconds, self.wanted, self.denials = start_seconds, [], []
        super().__init__(world, plugins or {"RemoveFailedPods": {}}, ON | settings, **top_level or {})
        self.react()

    def ask(self, name, uid="", **state):
        asked = EvictionAsked("token", f"default/{name}", uid, "admin")
        return self.core.answer(asked, self.world.now, **{"paused": self.paused} | state)

    def drain(self, node="a1", seconds=30):
        self.world.taint(node, KARPENTER)
        self.wanted += self.world.cluster.on_node[node]
        self.retry(seconds)

    def retry(self, seconds):
        for _ in range(seconds // 5):
            self.wanted = [pod for pod in self.wanted if (now := self.world.cluster.pods.get(pod.uid)) and now.active]
            answers = [(pod, self.ask(pod.name)) for pod in self.wanted]  # all before the watch shows any of them
            for pod, denial in answers:
                self.denials.append(self.world.now) if denial else self.world.evict(pod.uid)
            self.run(5)

    def delays(self):
        return [(each.verdict, each.requested_by, each.delayed) for each in self.decisions if each.delayed is not None]

    def assert_drained(self, node="a1", fewest=1):
        assert (list(self.world.cluster.on_node[node]), self.fewest["web"]) == ([], fewest)
        assert not (self.world.cluster.released or self.core.records.delays.rows)


@pytest.mark.parametrize("steering", [False, True])
def test_an_only_pod_surges_and_the_delay_is_on_record(steering):
    drained = Drained(steering=steering)
    drained.drain()
    drained.assert_drained()
    said = [(each.verdict, each.reason) for each in drained.decisions]
    assert said == [("wait", "delayed"), ("wait", "surging"), ("evict", "requested"), ("moved", "ready")]
    assert drained.delays() == [("evict", "admin", 8)]
    assert drained.decisions[2].detail == "admin has asked for its eviction; that was delayed by 8s"


@pytest.mark.parametrize("replicas", [2, 3])
def test_evictions_that_arrive_together_are_counted_together(replicas):
    drained = Drained(" ".join(["a1"] * replicas))
    drained.drain()
    drained.assert_drained()
    assert drained.evicted == [f"web-{replicas - 1}"]


def test_a_pod_with_a_ready_sibling_is_admitted_also_when_it_is_asked_for_again():
    drained = Drained("a1 a2")
    assert (drained.ask("web-0"), drained.ask("web-0")) == ("", "")
    assert drained.run(20) == drained.decisions == []
    assert not drained.ask("web-1"), "the first eviction never happened"


def test_a_budget_at_its_minimum_is_met_by_one_surge_after_another():
    drained = Drained("a1 a1")
    drained.world.min_available("web", 2)
    drained.drain(seconds=40)
    drained.assert_drained(fewest=2)


def test_a_pod_waits_for_the_replacement_of_a_sibling_that_we_evicted():
    drained = Drained("a1 a2", plugins={TAINTS: {}})
    drained.world.taint("a2")
    assert drained.run(2) == ["web-1"]
    drained.drain()
    drained.assert_drained()
    assert (drained.evicted, [each[0] for each in drained.delays()]) == (["web-1"], ["withdrawn"])


def test_our_own_eviction_counts_a_pod_that_was_just_admitted():
    drained = Drained("a1 a2", plugins={TAINTS: {}})
    assert not drained.ask("web-0")
    drained.world.taint("a2")
    assert drained.run(2) == []


@pytest.mark.parametrize("start_seconds", [8, 0])
def test_a_replacement_whose_own_node_is_drained_goes_before_the_released_pod(start_seconds):
    drained = Drained(start_seconds=start_seconds, surgeOverlap="12s")
    drained.drain(seconds=5)
    (landed,) = set(drained.world.per_node("web")) - {"a1"}
    drained.drain(landed, seconds=40)
    drained.assert_drained()
    drained.assert_drained(landed)


def test_a_replacement_is_denied_once_the_released_pod_is_being_evicted():
    drained, answers = Drained(), []
    drained.before(
        Evict, lambda: answers.extend(drained.ask(e.name) for e in drained.world.pods("web") if not e.released)
    )
    drained.drain(seconds=10)
    assert len(answers) == 1 and answers[0]


def test_a_replacement_that_another_tool_is_evicting_does_not_take_over():
    drained = Drained()
    assert drained.ask("web-0")
    drained.run(5)
    (replacement,) = (pod for pod in drained.world.pods("web") if not pod.released)
    assert not drained.ask(replacement.name)
    assert drained.run(8) == [] and drained.world.pod(replacement.name).ready


def test_a_released_pod_is_admitted_once_its_siblings_replacement_serves():
    drained = Drained("a1 a1", start_seconds=NEVER)
    assert not drained.ask("web-0") and drained.ask("web-1")
    drained.run(2)
    drained.world.start_seconds = 3
    drained.world.evict(drained.world.pod("web-0").uid)
    assert drained.ask("web-1")
    assert drained.run(5) == [] and not drained.ask("web-1")


def test_a_pod_that_we_released_for_a_reason_of_our_own_is_not_evicted_early():
    drained = Drained(start_seconds=20, plugins={TAINTS: {}})
    drained.world.taint("a1")
    drained.run(3)
    drained.drain()
    drained.assert_drained()
    assert (drained.said("evict"), drained.delays()) == ([("web-0", "taint")], [("evict", "admin", 17)])


@pytest.mark.parametrize("restart", [None, "restart_evictor", "loss of NATS"])
def test_nothing_is_denied_after_the_timeout(restart):
    drained = Drained(start_seconds=NEVER)
    began = drained.world.now
    drained.drain()
    if restart:
        drained.restart_evictor() if restart == "restart_evictor" else drained.start_evictor(Records())
    drained.retry(50)
    assert (max(drained.denials) - began, drained.evicted) == (55, [])
    drained.assert_drained(fewest=0)
    assert [each[0] for each in drained.delays()] == ["withdrawn"]


def test_a_surge_that_was_given_up_is_begun_again_only_for_a_later_drain():
    drained = Drained()
    drained.stuck["web-0"] = DENIED
    assert drained.ask("web-0")
    drained.run(15)
    drained.restart_evictor()
    for _ in range(8):
        assert not drained.ask("web-0")
        drained.run(100, step=20)
    assert drained.attempts == ["web-0"]
    drained.run(320, step=20)
    assert drained.ask("web-0")


CLOSED = [{"cron": "0 0 29 2 *", "duration": "1m"}]


@pytest.mark.parametrize(
    "setup",
    [
        {"windows": CLOSED},
        {"top_level": {"maxNoOfPodsToEvictTotal": 0, "nodeSelector": "pool=other"}},
        {"spec": {"priority": 2_000_000_000}},
        {"spec": {"volumes": [{"name": "cache", "emptyDir": {}}]}},
    ],
)
def test_what_only_keeps_unseat_from_evicting_does_not_cost_a_pod_its_surge(setup):
    drained = Drained(**setup)
    drained.world.change(drained.world.pod("web-0"), annotations={EVICT: "false"})
    drained.drain(seconds=15)
    drained.assert_drained()


def test_neither_the_rate_nor_the_slots_prolong_a_delay():
    drained = Drained(evictionsPerSecond=0.001, burst=1, maxInFlight=1)
    for name in "abcd":
        drained.world.deployment(name, "a1")
    drained.drain(seconds=15)
    assert drained.delays() == [("evict", "admin", 8)] * 5


def test_these_evictions_use_up_no_limit():
    drained = Drained(plugins={TAINTS: {}}, top_level={"maxNoOfPodsToEvictTotal": 1})
    drained.drain()
    drained.world.deployment("mail", "a2 a3")
    drained.world.taint(next(iter({"a2", "a3"} - set(drained.world.per_node("web")))))
    assert len(drained.run(5)) == 2


OBSTACLES = {
    "opted out": lambda world: world.change(world.pod("web-0"), annotations={SURGE: "false"}),
    "Recreate": lambda world: world.put(replace(DEPLOYMENT, recreate=True)),
    "unknown Deployment": lambda world: world.cluster.apply(DEPLOYMENT, removed=True),
    "dead node": lambda world: world.change(world.cluster.nodes["a1"], ready=False),
    "two budgets": lambda world: [world.budget("web", 1, name) for name in "ab"],
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_pod_that_cannot_surge_is_admitted(obstacle):
    drained = Drained()
    OBSTACLES[obstacle](drained.world)
    assert not drained.ask("web-0")
    assert drained.run(3) == drained.decisions == []


def test_a_surge_that_would_preempt_is_made_only_if_the_eviction_would_too():
    drained = Drained(spec={"cpu": "3", "priority": 100})
    drained.world.deployment("batch", "a2 a3", cpu="3")
    assert not drained.ask("web-0")
    drained.world.taint("a1")
    assert drained.ask("web-0")


def test_nothing_is_denied_by_an_evictor_that_is_not_at_work_or_for_another_pod():
    drained = Drained()
    assert not (drained.ask("web-0", paused=True) or drained.ask("web-0", view_is_current=False))
    assert not (drained.ask("web-0", uid="an earlier pod's") or drained.ask("unknown"))
    assert not (Drained(paused=True).ask("web-0") or Drained(surgeOnEviction=False).ask("web-0"))
    assert drained.ask("web-0")


def test_a_pause_ends_a_delay_and_undoes_its_surge():
    drained = Drained(start_seconds=NEVER)
    assert drained.ask("web-0")
    drained.run(5)
    drained.paused = True
    drained.run(2)
    assert (drained.world.cluster.released, drained.delays()) == ({}, [("withdrawn", "admin", 5)])
    assert not drained.ask("web-0")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "12"))))
def test_no_deployment_goes_down_while_nodes_are_drained_one_upon_another(seed):
    random = Random(seed)
    drained = Drained(start_seconds=random.choice((1, 4, 12)), moveTimeout="10m")
    world, nodes = drained.world, ["a1", "a2", "a3"]
    for app in "abcdef":
        spec = random.choice(({}, {}, {"affinity": repels(app)}, {"topologySpreadConstraints": [spread(app)]}))
        choose = random.sample if "affinity" in spec else random.choices
        world.deployment(app, choose(nodes, k=random.randint(1, 3)), **spec)
        if random.random() < 0.4:
            random.choice((world.budget, world.min_available))(app, 1)
    drained.fewest.clear()
    for number in range(4, 10):
        nodes.append(f"a{number}")
        world.node(nodes[-1])
        drained.drain(nodes.pop(random.randrange(3)), seconds=random.choice((0, 0, 5, 10)))
    drained.retry(120)
    assert (min(drained.fewest.values()), drained.wanted) == (1, [])


def test_no_delay_begins_between_our_own_eviction_and_the_watch_showing_it():
    drained = Drained(surgeOverlap="0s")
    drained.stuck["web-0"] = EvictionResult.ACCEPTED  # the pod looks untouched
    assert drained.ask("web-0")
    drained.run(12)
    assert drained.attempts == ["web-0"]
    drained.world.change(next(pod for pod in drained.world.pods("web") if not pod.released), ready=False)
    drained.react()
    assert not drained.ask("web-0")
