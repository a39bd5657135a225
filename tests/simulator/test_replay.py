"""A policy run over a history, on that history's clock."""

from msgspec.structs import replace

from tests.support.build import TAINTS, policy
from tests.support.random_worlds import placement_plugins, random_world
from tests.support.recording import decision
from tests.support.simulation import Simulation
from tests.support.world import MAINTENANCE, START, World
from unseat.cluster.state import Cluster
from unseat.protocol.messages import Cause, Move, MovesChanged
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.comparison import compare, like_for_like
from unseat_sim.replay import Replay

DAY = 86400


def begin(plugins=None, settings=None, since=START, pods="a1"):
    world = World("a1", "a2")
    pods = world.deploy("web", pods)
    return Replay(EvictorConfig(policy(plugins or {TAINTS: {}}, settings), 300), world.cluster, START, since), pods


def taint(replay, seconds, *taints):
    replay.change(replace(replay.cluster.nodes["a1"], taints=taints), False, START + seconds)


def verdicts(replay, seconds=DAY):
    replay.finish(START + seconds)
    return {each.pod: (each.verdict, round(each.time - START)) for each in replay.furthest.values()}


def test_settling_runs_on_the_recorded_clock():
    replay, _ = begin(settings={"settle": "10m"})
    taint(replay, 100, MAINTENANCE)
    taint(replay, 600)
    taint(replay, 1000, MAINTENANCE)
    assert verdicts(replay) == {"default/web-0": ("evict", 1601)}


def test_a_violation_that_never_settles_is_no_difference():
    replay, _ = begin(settings={"settle": "10m"})
    taint(replay, 100, MAINTENANCE)
    taint(replay, 600)
    assert verdicts(replay) == {"default/web-0": ("wait", 101)}
    assert [pair.differs for pair in compare(replay, [])] == [False]


def test_age_comes_due_without_any_event():
    replay, _ = begin({"PodLifeTime": {"maxPodLifeTimeSeconds": DAY + 3600}})
    assert verdicts(replay, 3000) == {}
    verdict, when = verdicts(replay)["default/web-0"]
    assert (verdict, when // 10) == ("evict", 360)


def test_what_ended_before_the_span_is_left_out_and_what_lasted_into_it_has_settled():
    replay, _ = begin(settings={"settle": "10m"}, since=START + 5000)
    taint(replay, 100, MAINTENANCE)
    taint(replay, 4900)
    assert verdicts(replay) == {}

    replay, _ = begin(settings={"settle": "10m"}, since=START + 5000)
    taint(replay, 100, MAINTENANCE)
    assert verdicts(replay) == {"default/web-0": ("evict", 5000)}


def test_an_eviction_milliseconds_after_its_cause_is_found_again_and_its_sibling_waits():
    replay, (first, _) = begin(pods="a1 a1")
    taint(replay, 100, MAINTENANCE)
    move = Move(first, "Deployment/web", Cause("main", TAINTS, first.owner_uid), "taint", "", START + 100.01)
    replay.moves_changed(MovesChanged("token", (move,)))
    replay.change(replace(first, terminating=True), False, START + 100.02)
    assert verdicts(replay) == {"default/web-0": ("evict", 100), "default/web-1": ("wait", 100)}


def test_a_pod_that_somebody_else_removes_at_once_is_judged_first():
    replay, (pod,) = begin()
    taint(replay, 100, MAINTENANCE)
    replay.change(pod, True, START + 100.01)
    assert verdicts(replay) == {"default/web-0": ("evict", 100)}


def test_a_verdict_from_before_the_span_stands_unless_it_was_withdrawn():
    replay, (pod,) = begin(since=START + 5000)
    taint(replay, 100, MAINTENANCE)
    replay.finish(START + DAY)
    would = decision(pod.path, when=START + 100, uid=pod.uid, dry_run=True)
    long_gone = decision("default/other", "spare", START)
    assert [pair.differs for pair in compare(replay, [would, long_gone])] == [False]
    assert [pair.recorded for pair in compare(replay, [would, replace(would, verdict="withdrawn")])] == [None]


def replay_a_real_run(seed):
    """Of the pods that were evicted, or that the replay would evict: how many there are, and on how many they agree."""
    world = random_world(seed, replicas=(1, 8))
    rules = policy(placement_plugins(world.random) | {"DefaultEvictor": {"nodeFit": True}}, {"settle": "5s"})
    replay = Replay(EvictorConfig(rules, 300), Cluster(world.cluster.objects()), START, START)
    simulation = Simulation(world, rules)
    world.listeners.append(lambda old, new: replay.change(new or old, new is None, world.now))
    set_move = simulation.engine.feedback.set_move

    def announce(uid, move):
        set_move(uid, move)
        replay.moves_changed(MovesChanged("token", (move,)) if move else MovesChanged("token", closed=(uid,)))

    simulation.engine.feedback.set_move = announce

    def catch_up():
        """A real evictor announces a landing at once, and not a step later."""
        before = None
        while before != (before := world.cluster.edits):
            world.schedule()
            simulation.react()

    simulation.run(40, each=catch_up)
    replay.finish(world.now)
    sides = [
        [bool(each and each.verdict == "evict") for each in pair] for pair in compare(replay, simulation.decisions)
    ]
    return sum(map(any, sides)), sum(map(all, sides))


def test_the_same_policy_finds_nearly_all_the_same_evictions():
    either, both = map(sum, zip(*map(replay_a_real_run, range(20)), strict=True))
    assert both >= 0.95 * either > 40  # moves that compete may be made in another order


def test_a_pod_that_the_evictor_served_before_its_sibling_is_found_again():
    replay, (_, second) = begin(pods="a1 a1")
    taint(replay, 100, MAINTENANCE)
    move = Move(second, "Deployment/web", Cause("main", TAINTS, second.owner_uid), "taint", "", START + 100.01)
    replay.moves_changed(MovesChanged("token", (move,)))
    replay.change(replace(second, terminating=True), False, START + 100.02)
    assert verdicts(replay)["default/web-1"] == ("evict", 100)


def tainted(plugins=None, settings=None):
    replay, (pod,) = begin(plugins, settings)
    taint(replay, 100, MAINTENANCE)
    replay.finish(START + DAY)
    return replay, pod


def test_only_what_the_policy_changes_is_a_difference():
    (running, pod), (tuned, _) = tainted(), tainted(settings={"settle": "7s"})
    lenient, _ = tainted({TAINTS: {"excludedTaints": ["maintenance"]}})
    paused = [decision(pod.path, "wait", START + 100, uid=pod.uid, reason="paused", policy=running.policy.hash)]

    def found(replay, recorded, control=None):
        result = like_for_like(replay, recorded, control)
        return [pair.differs for pair in result.pairs], len(result.left_out), result.other_policies

    assert [pair.differs for pair in compare(running, paused)] == [True]  # a replay knows of no pause
    assert found(running, paused) == ([False], 0, set())
    assert found(tuned, paused) == ([True], 0, {running.policy.hash})
    assert found(tuned, paused, running) == ([], 1, set())
    assert found(lenient, paused, running) == ([True], 0, set())
    earlier_policy = [replace(paused[0], policy="earlier")]
    assert found(running, earlier_policy) == ([True], 0, {"earlier"})


def test_a_surge_that_was_undone_counts_as_a_pod_that_the_policy_let_go():
    replay, pod = tainted()
    surging = decision(pod.path, "wait", START + 100, uid=pod.uid, reason="surging", owner=pod.owner, surged=True)
    undone = replace(surging, time=START + 110, verdict="withdrawn", reason="surge-undone")
    assert [pair.differs for pair in compare(replay, [surging, undone])] == [False]
    evicted = replace(surging, time=START + 120, verdict="evict", reason="taint")
    assert [pair.recorded for pair in compare(replay, [surging, evicted])] == [evicted]
