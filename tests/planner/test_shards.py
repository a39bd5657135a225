"""Several planners, joined by one log, share the scopes."""

from collections import Counter

import pytest

from tests.support import build
from tests.support.build import DUPLICATES, TAINTS
from tests.support.random_worlds import placement_plugins, random_world, utilization_plugins
from tests.support.world import World
from unseat.protocol.messages import Cause, Event, Finding, MovesChanged, PlannerHeartbeat, Trigger
from unseat.protocol.sharding import owner_of
from unseat_evictor.state.planners import Planners
from unseat_planner.engine.engine import Engine
from unseat_planner.engine.shard_worker import ShardWorker, truncate
from unseat_planner.engine.triggers import Triggers


class Team:
    def __init__(self, world, policy, size):
        self.world, self.policy, self.workers = world, policy, {}
        self.reader, self.evaluations = Planners("epoch", policy), Counter()
        world.listeners.append(self._observe)
        for index in range(size):
            self.join(f"p{index}")
        self.run(3)

    def _observe(self, old, new):
        for worker in self.workers.values():
            worker.take(Event("epoch", 1, self.world.now, "changed" if new else "removed", new or old), old, 0)

    def join(self, name):
        self.workers[name] = ShardWorker(name, "epoch", Engine(self.policy, self.world.cluster))

    def publish(self, message):
        self.reader.take(message, self.world.now)
        for worker in self.workers.values():
            worker.take(message, None, self.world.now)

    def run(self, seconds):
        for _ in range(round(seconds * 10)):
            self.world.now += 0.1
            for name, worker in self.workers.items():
                messages = worker.reconcile(self.world.now, 1)
                self.evaluations[name] += len(worker.engine.evaluated)
                for message in messages:
                    self.publish(message)

    def plans(self):
        self.reader.refresh(self.world.now)
        return {cause: plan for cause in self.reader.causes() if (plan := self.reader.plan_for(cause))}

    def planners(self):
        return {cause: plan.planner for cause, plan in self.plans().items()}

    def verdicts(self):
        plans = self.plans().items()
        return {cause: [(each.uid, each.verdict, each.target) for each in plan.findings] for cause, plan in plans}


def tainted_team(size):
    world = World("a1", "a2")
    for index in range(200):
        world.deploy(f"app{index}", "a1", cpu="1m")
    world.taint("a1")
    return Team(world, build.policy({TAINTS: {}}), size)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_any_number_of_planners_reaches_the_result_of_one(size):
    def verdicts(seed, size):
        world = random_world(seed)
        team = Team(world, build.policy(placement_plugins(world.random) | utilization_plugins(world)), size)
        world.taint(min(world.cluster.nodes))
        world.node("c9")
        team.run(6)
        return team.verdicts()

    results = [(verdicts(seed, 1), verdicts(seed, size)) for seed in range(20)]
    assert all(alone == together for alone, together in results)
    assert sum(len(alone) for alone, _ in results) > 40


def test_each_of_four_does_at_most_35_percent_of_ones_evaluations():
    def evaluations(size):
        world = World("a1", "a2", "a3")
        pods = [pod for index in range(400) for pod in world.deploy(f"app{index}", "a1 a2", cpu="1m")]
        team = Team(world, build.policy({TAINTS: {}, DUPLICATES: {}}), size)
        team.evaluations.clear()
        world.taint("a1")
        for pod in pods[1::2]:
            world.change(pod, node="a3")
        team.run(3)
        return max(team.evaluations.values())

    assert 0 < evaluations(4) <= 0.35 * evaluations(1)


def test_a_new_planner_takes_its_share_from_the_others_and_nothing_else_moves():
    team = tainted_team(3)
    before = team.planners()
    team.join("new")
    team.run(3)
    moved = [planner for cause, planner in team.planners().items() if planner != before[cause]]
    assert (len(team.planners()), set(moved)) == (200, {"new"})
    assert 30 < len(moved) < 70


@pytest.mark.one_mode
@pytest.mark.parametrize(("clean", "seconds"), [(True, 0.3), (False, 7)])
def test_a_lost_planners_scopes_get_a_new_owner(clean, seconds):
    team = tainted_team(3)
    before, lost = team.planners(), team.workers.pop("p0")
    if clean:
        team.publish(lost.leaving_heartbeat())
    team.run(seconds)
    after = team.planners()
    assert (len(after), set(after.values())) == (200, {"p1", "p2"})
    assert all(after[cause] == planner for cause, planner in before.items() if planner != "p0")


def test_planners_with_different_policies_do_not_share():
    team = tainted_team(1)
    team.policy = build.policy({TAINTS: {}}, {"burst": 3})
    team.join("other")
    team.run(3)
    assert (len(team.planners()), set(team.planners().values())) == (200, {"p0"})


def test_every_process_deals_a_scope_to_the_same_planner():
    assert [owner_of(scope, ("p0", "p1", "p2")) for scope in "abcdef"] == ["p1", "p0", "p0", "p0", "p1", "p0"]


def test_a_finding_names_the_event_that_first_caused_it():
    world = World("a1", "a2")
    (pod,) = world.deploy("web", "a1")
    team = Team(world, build.policy({TAINTS: {}}, {"settle": "2s"}), 1)
    tainted_at = world.now
    world.taint("a1")
    team.run(1)
    world.change(pod, ready=False)
    team.run(2)
    ((finding,),) = (plan.findings for plan in team.plans().values())
    trigger = finding.trigger
    assert (finding.verdict, trigger.kind, trigger.name, trigger.time) == ("evict", "Node", "a1", tainted_at)


@pytest.mark.parametrize("apart", [0, 0.1], ids=["at once", "one after another"])
@pytest.mark.parametrize("what", ["cordoned", "changed"])
def test_of_nodes_that_change_together_each_finding_names_its_own(what, apart):
    names = [f"a{number}" for number in range(1, 7)]
    world = World(*names, "b1")
    world.deploy("web", " ".join(names))
    team = Team(world, build.policy({TAINTS: {}}, {"settle": "2s"}), 1)
    world.listeners.clear()
    for name in names:
        for change in ("changed", what) if what == "cordoned" else (what,):
            old = world.cluster.nodes[name]
            if change == what:
                world.taint(name)
            else:
                world.change(old, labels=old.labels | {"routine": "update"})
            team.workers["p0"].take(Event("epoch", 1, world.now, change, world.cluster.nodes[name]), old, 0)
        team.run(apart)
    team.run(3)
    (plan,) = team.plans().values()
    triggers = {each.node: (each.trigger.what, each.trigger.name) for each in plan.findings}
    assert triggers == {name: (what, name) for name in names}


@pytest.mark.one_mode
def test_another_nodes_cordon_that_changes_a_verdict_does_not_become_its_cause():
    triggers, cause = Triggers(), Cause("main", TAINTS, "web")
    for node, verdict in (("a1", "spare"), ("a2", "wait")):
        finding = Finding("uid", "shop/web-1", "a1", "Deployment/web", verdict, "cordon", "")
        triggers.note_changes({"scope": Trigger("cordoned", 1, "Node", node)}, {})
        triggers.assign("scope", cause, [finding], 2, first=False)
    assert triggers._known[cause] == {("uid", False): Trigger("cordoned", 1, "Node", "a1")}


def test_with_no_intents_only_a_change_to_the_moves_is_answered_at_once():
    world = World("a1", "a2")
    world.deploy("web", "a1 a2")
    worker = Team(world, build.policy({TAINTS: {}}), 1).workers["p0"]
    worker.reconcile(world.now + 2, 1)
    world.change(world.pod("web-0"), ready=False)
    assert worker.reconcile(world.now + 2.1, 2) == []
    worker.take(MovesChanged("token", (), (), True), None, world.now)
    (answer,) = worker.reconcile(world.now + 2.2, 3)
    assert (type(answer), answer.sequence) == (PlannerHeartbeat, 3)


@pytest.mark.one_mode
@pytest.mark.parametrize("inherited", [True, False])
def test_a_taint_does_not_wait_for_the_rest_of_a_new_share(inherited):
    world = World("a1", "a2", "a3")
    for index in range(600):
        world.deploy(f"crowd{index}", "a2 a2", cpu="1m")
    for index in range(10):
        world.deploy(f"app{index}", "a1", cpu="1m")
    world.taint("a1")
    team = Team(world, build.policy({TAINTS: {}, DUPLICATES: {}}), 2 if inherited else 0)
    if inherited:
        team.run(10)
        team.publish(team.workers.pop("p1").leaving_heartbeat())
    else:
        team.join("p0")
    team.run(0.1)
    tainted = {cause: planner for cause, planner in team.planners().items() if cause.strategy == TAINTS}
    assert team.workers["p0"].engine.adopting
    assert (len(tainted), set(tainted.values()), team.reader.cover_all_scopes) == (10, {"p0"}, False)


def test_a_long_plan_is_cut_between_groups_and_keeps_its_intents():
    def findings(node, count, verdict="evict", whole=True):
        return tuple(Finding(f"{node}-{i}", "", node, "", verdict, "", "", atomic=whole) for i in range(count))

    spared, first, second = findings("a0", 2, "spare", whole=False), findings("a1", 3), findings("a2", 3)
    plan = spared + first + second
    assert truncate(plan, 7) == first + second + spared[:1]
    assert truncate(plan, 5) == truncate(plan, 2) == first
