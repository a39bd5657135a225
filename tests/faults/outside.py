"""What others do to the cluster meanwhile: rollouts, new admission rules, and pods that arrive.

Each comes in a share of the seeds, and mostly at a point in the evictor's work, so that it meets an open move.
"""

from random import Random

from tests.faults import admission
from tests.faults.cluster import app_of
from tests.faults.preemption import HIGH_PRIORITY, ONE_GPU, add_priorities
from tests.faults.surge import add_deployments
from unseat.cluster.workloads import workload_of

_STRATEGIES = ((1, 0), (1, 0), (1, 0), (2, 0), (1, 1), (2, 1))  # maxSurge and maxUnavailable
_PUSHES = ((True,), (False,), *[(False, False)] * 4, (True, False), (False, False, False))
_WHOLE_NODE = {"cpu": "4", "priority": HIGH_PRIORITY}
_SMALL = 250  # millicores


class Outside:
    def __init__(self, seed):
        self._random = Random(f"outside {seed}")
        self._plans = []

    def prepare(self, world, plugins, settings):
        """Chooses what will happen, and adds to the cluster what that needs."""
        random = self._random
        if random.random() < 0.2:
            add_priorities(world, plugins, random)
            self._plans.append(self._plan_arrival)
        rolls_out = random.random() < (0.7 if settings.get("surge") else 0.1)
        if rolls_out or settings.get("surge"):
            add_deployments(world)
        if rolls_out:
            for rollout in world.rollouts.values():
                rollout.max_surge, rollout.max_unavailable = random.choice(_STRATEGIES)
            world.start_seconds, settings["moveTimeout"] = random.choice((1, 4, 4)), "12s"
            self._plans.append(self._plan_rollout)
        if settings["steering"] and random.random() < 0.5:
            world.admission.dry_runs = random.choice((*[admission.REVEALING] * 2, admission.BLIND, admission.FORBIDDEN))
            self._plans.append(self._plan_obstacle)

    def begin(self, story):
        self._story, self._loop, self._worlds = story, story.loop, (story.world, story.harm.twin)
        for plan in self._plans:
            plan()

    def _at(self, points, act):
        """At one of those points in the evictor's work, or now and then at any moment."""
        if self._random.random() < 0.85:
            self._story.weather.traps.append((self._random.choice(points), lambda _: act()))
        else:
            self._loop.after(self._random.uniform(0.5, 4), act)

    def _note(self, what, *details):
        self._story.tell("OUTSIDE", what, *details)
        self._story.faults[what] += 1

    def _plan_rollout(self):
        surge = self._story.policy.settings.surge
        self._at(("pod released",) * 3 + ("release sent",) if surge else ("pod evicted",), self._roll_out)

    def _roll_out(self):
        """Some pushes in a row, and a repair if the last is broken. Its pods are such that they always find room."""
        random, world = self._random, self._story.world
        pods = [
            pod
            for pod in world.cluster.pods.values()
            if workload_of(world.cluster, pod).uid in world.cluster.deployments and not pod.template.terms
            if pod.template.demand.scored_cpu <= _SMALL and pod.template.priority is None
        ]
        if not pods:
            return
        app, moment = app_of(random.choice([pod for pod in pods if pod.released or pod.terminating] or pods)), 0
        pushes = random.choice(_PUSHES)
        for good in pushes:
            moment += random.choice((0.05, 0.5, 0.5, 2)) * random.random()
            self._loop.after(moment, self._push, app, good)
        if random.random() < 0.4:
            self._loop.after(random.uniform(0, 14), self._fail_probes, app)
        if not pushes[-1]:
            moment += random.choice((3, 16, 16, 24))
            self._loop.after(moment, self._push, app, True)
        self._story.last_for(max(moment + 1, 14))

    def _push(self, app, good):
        self._note("good push" if good else "broken push", app)
        lag = self._random.choice((0.01, 0.01, 0.5))
        for world in self._worlds:
            world.rollouts[app].push(good)
            self._loop.after(lag, world.rollouts[app].observe)

    def _fail_probes(self, app):
        self._note("failed probes", app)
        seconds = self._random.uniform(0.5, 4)
        self._story.last_for(seconds)
        for world in self._worlds:
            for pod in world.pods(app):
                world.fail_probe(pod, seconds)

    def _plan_obstacle(self):
        obstacle = self._random.choice(admission.OBSTACLES)

        def install():
            self._note("admission changed", obstacle, self._story.world.admission.dry_runs)
            self._set_obstacle(obstacle)
            if obstacle == admission.UPDATES_REFUSED:  # while it lasts, nobody can remove a gate or give a pod back
                self._story.last_for(seconds := self._random.choice((5, 20)))
                self._loop.after(seconds, self._set_obstacle, None)

        if self._random.random() < 0.6:
            install()
        else:
            self._at(("eviction sent", "pod gated", "opened move announced"), install)

    def _set_obstacle(self, obstacle):
        self._story.world.admission.obstacle = obstacle
        self._story.harm.note_obstacle()

    def _plan_arrival(self):
        def arrive():
            spec = self._random.choice((ONE_GPU, ONE_GPU | {"priority": 2 * HIGH_PRIORITY}, _WHOLE_NODE))
            self._note("pod arrived", spec)
            self._story.harm.outsiders.add("late")
            for world in self._worlds:
                world.pending("late", **spec)

        if self._random.random() < 0.6:
            self._at(("opened move announced", "eviction sent", "pod evicted", "pod released"), arrive)
