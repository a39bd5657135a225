"""Answers about single pods outlast a reconcile, and no change that they rest on."""

from tests.support import build
from tests.support.world import World
from unseat.base.selectors import Requirement, Selector
from unseat.model import PodDisruptionBudget
from unseat.protocol.messages import Cause, Move
from unseat_planner.engine.engine import Engine
from unseat_planner.victims.blockers import Blocker, blocker
from unseat_planner.view.effort import SERVICE


def planner():
    """Two workloads share a budget that allows one eviction. A third has none."""
    world = World("a1", "a2")
    pods = {app: world.deploy(app, ["a1", "a2", "a2"]) for app in ("web", "db", "free")}
    selector = Selector.of({}, Requirement("app", "In", ("web", "db")))
    world.put(PodDisruptionBudget("both", "both", "default", selector, allowed=1, healthy=6, desired_healthy=5))
    engine = Engine(build.policy({build.TAINTS: {}}), world.cluster)
    world.listeners.append(engine.observe)

    def ask(app):
        """The blocker of the workload's first pod, and the answer that gave it."""
        view = engine.feedback.view(world.now, SERVICE)
        return blocker(view, pods[app][0]), *view.answers.values()

    return world, engine, pods, ask


def test_a_move_outdates_the_answers_under_its_budget_and_no_others():
    world, engine, pods, ask = planner()
    (web, _), (_, kept) = ask("web"), ask("free")
    assert web is None
    pod = pods["db"][0]
    engine.feedback.set_move(pod.uid, Move(pod, "", Cause("default", build.TAINTS, pod.owner_uid), "", "", world.now))
    assert ask("web")[0] is Blocker.OWN_MOVE
    assert ask("free")[1] is kept


def test_so_does_another_workloads_pod_that_stops_being_ready_and_the_budgets_status():
    world, engine, pods, ask = planner()
    pod = pods["free"][1]
    engine.feedback.set_move(pod.uid, Move(pod, "", Cause("default", build.TAINTS, pod.owner_uid), "", "", world.now))
    assert ask("web")[0] is None
    world.change(pods["db"][0], ready=False)
    assert ask("web")[0] is Blocker.BUDGET
    world.put(pods["db"][0])
    assert ask("web")[0] is None
    world.change(world.cluster.budgets["default/both"], allowed=0)
    assert ask("web")[0] is Blocker.BUDGET
