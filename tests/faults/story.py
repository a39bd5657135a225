"""One seed: the real services work on a cluster through a storm of faults, and must finish once it is over."""

import asyncio
import json
from collections import Counter
from contextlib import suppress
from itertools import count
from random import Random

import anyio

from tests.faults import api, audit, bus
from tests.faults.clock import Process
from tests.faults.cluster import RunningWorld, app_of, populate
from tests.faults.drains import Drain
from tests.faults.harm import Harm
from tests.faults.hints import Hints
from tests.faults.oracle import WINDOW_SECONDS, Oracle
from tests.faults.outside import Outside
from tests.faults.stuck import Stuck
from tests.faults.surge import add_surges
from tests.faults.watcher import Watcher
from tests.faults.weather import POINTS, STEERING_POINTS, SURGE_POINTS, Weather
from tests.support.build import policy
from tests.support.world import START
from unseat.base.errors import Unavailable
from unseat.kube.lease import Lease
from unseat.runtime.supervision import Readiness, retry_forever
from unseat_evictor.adapters.giving_back import give_all_back
from unseat_evictor.adapters.webhook import Webhook
from unseat_evictor.service import Evictor
from unseat_evictor.state.config import EvictorConfig
from unseat_planner.service import Planner

STORM_SECONDS = 10  # faults begin within this time, and some last much longer
RECOVERY_SECONDS = 150  # a Lease, a request that may still arrive, and a replacement that times out
TAKEOVER_SECONDS = 35  # a request that is still delayed, or a Lease that has to run out
STUCK_SECONDS = 60  # for each stuck pod in a workload with other work: a denied move stays open for moveTimeout
COOLDOWN_SECONDS = 300  # after refusals that the evictor is documented to sit out
_SAT_OUT = (b"in a row had no effect", b'"pdb-refused"', b"refused to begin its surge")


class _Lease(Lease):
    def __init__(self, client, name, process):
        super().__init__(client, name, namespace="default")
        self._process, process.lease = process, self

    async def lead(self, work):
        def term():
            self._process.term_began = self._process.loop.now
            return work()

        await super().lead(term)


async def _run_evictor(evictor, process):
    """With its webhook's reader of the log, and without the HTTP server."""
    try:
        async with anyio.create_task_group() as tasks:
            if evictor.webhook:
                tasks.start_soon(retry_forever, evictor.webhook._follow_log, Readiness(""))
            await evictor.run()
    finally:
        if not process.dead:
            await evictor.stop()


class Story:
    def __init__(self, loop, seed, tell, populate=populate, extras=True):
        self.loop, self.random, self.tell = loop, Random(f"story {seed}"), tell
        self.world, self.weather = RunningWorld(loop, seed), Weather(seed, tell)
        plugins, settings, limits = populate(self.world)
        self.stuck, self.outside, self.drain = Stuck(), Outside(seed), Drain(seed)
        self.hints = Hints(seed)
        if extras:
            self.stuck.add(self.world, plugins, seed)
            settings["steering"] = Random(f"steering {seed}").random() < 0.4
            if (random := Random(f"surge {seed}")).random() < 0.4:
                settings["surge"] = True
                self.drain.prepare(self.world, settings, self.stuck)
                add_surges(self.world, plugins, self.stuck, random)
            settings["lastPod"] = Random(f"last pod {seed}").choice(("spare", "evict"))
            self.outside.prepare(self.world, plugins, settings)
            self.hints.prepare(plugins, settings)
        self.world.admission.webhook, self.world.admission.on_gated = self._webhook, self._on_gated
        tell(plugins, self.stuck.replies, settings, limits, self.world.floors)
        self.policy, self.limited = policy(plugins, settings, **limits), bool(limits)
        self.policy_with = lambda **changes: policy(plugins, settings | changes, **limits)
        self._unsteered_policy = self.policy_with(steering=False)
        self.oracle = Oracle(self.world, plugins, settings, limits)
        self.harm = Harm(self.world, self.world.twin(seed), self.oracle)
        self.nats, self.api = (
            bus.Server(loop, self.weather),
            api.Server(self.world, self.weather, self.oracle, self.harm, self.stuck),
        )
        self.oracle.leader = lambda: self.api.holder("evictor")
        self.oracle.asked_for = self.drain.asked
        self.nats.on_stored = self._on_stored
        self.processes, self._numbers = [], count(1)
        self.calm_at, self.over = STORM_SECONDS, False
        self.faults, self._patience = Counter(), 0
        self._evictor_started, self._commands = 0, []

    def _on_stored(self, process, name, data):
        self.oracle.note_stored(process, name, data)
        self.drain.note_stored(name, data)
        if "WatcherHeartbeat" not in name:
            self.tell(process.name, name, data)
        if data and name.startswith(("move.", "control.MovesChanged")):
            for state in ("opened", "evicted", "releasing", "surging"):
                if f'"state":"{state}"'.encode() in data:
                    self.weather.reach(f"{state} move {'written' if name[0] == 'm' else 'announced'}", process)
        elif name.startswith("decision.wait") and any(words in data for words in _SAT_OUT):
            self._patience = COOLDOWN_SECONDS

    def _webhook(self):
        """The API server calls one replica's webhook, and goes on without it if that does not answer."""
        replicas = [each for each in self.processes if each.role == "evictor" and not each.stopped]
        if not (self.policy.settings.steering and replicas) or (process := self.random.choice(replicas)).frozen:
            return None
        return process.service.webhook

    def _on_gated(self, _):
        self.loop.after(0, self.weather.reach, "pod gated", self._active("evictor"))

    def start(self, role):
        if self.over:
            return
        process = Process(self.loop, f"{role}-{next(self._numbers)}")
        client, connect = api.Client(self.api, process), self.nats.connector(process)
        if role == "planner":
            service = Planner(self.policy, connect)
        elif role == "evictor":
            has_webhook = self.policy.settings.steering or self.policy.settings.surge_on_eviction
            webhook = Webhook(None, connect, "default") if has_webhook else None
            self._evictor_started = self.loop.now
            config = EvictorConfig(self.policy, WINDOW_SECONDS)
            service = Evictor(config, client, connect, _Lease(client, role, process), webhook)
        else:
            service = Watcher(self.world, self.api, connect, _Lease(client, role, process))
        process.role, process.service = role, service
        process.start(_run_evictor(service, process) if role == "evictor" else service.run())
        self.processes.append(process)

    def last_for(self, seconds):
        """The trouble is not over before then."""
        self.calm_at = max(self.calm_at, self.loop.now + seconds)

    def _outage(self, *choices):
        self.last_for(seconds := self.random.choice(choices) * self.random.uniform(0.7, 1.3))
        return seconds

    def _active(self, role):
        running = [each for each in self.processes if each.role == role and not each.stopped]
        leading = [each for each in running if role != "planner" and each.lease.held]
        return self.random.choice(leading or running or [None])

    def kill(self, process):
        if not process.stopped:
            process.kill()
            self.loop.after(self._outage(0.1, 3), self.start, process.role)

    def stop(self, process):
        if not process.stopped:
            process.stop()
            self.loop.after(self._outage(0.1, 3), self.start, process.role)

    def freeze(self, process):
        if not process.frozen:
            process.frozen = True
            self.loop.after(self._outage(1, 4, 8, 20), process.thaw)

    def restart_nats(self, _):
        self.nats.restart(self._outage(0.1, 2, 8))

    def lose_storage(self, _):
        self.restart_nats(_)
        self.nats.lose_storage()
        self.oracle.note_storage_lost()

    def trim_log(self, _):
        self.nats.trim()

    def restart_api_server(self, _):
        self.api.down_until = max(self.api.down_until, self.loop.now + self._outage(1, 6, 14))
        self._silence_watches(self.api.down_until)

    def silence_watches(self, _):
        self._silence_watches(self.loop.now + self._outage(2, 8, 25))

    def _silence_watches(self, until):
        for each in self.processes:
            if each.role == "watcher":
                since, earlier = each.service.cut_off
                ongoing = since < self.loop.now < earlier + 1
                each.service.cut_off = (since, max(earlier, until)) if ongoing else (self.loop.now, until)

    def lift_taints(self, _):
        for node in [node for node in self.world.cluster.nodes.values() if node.taints]:
            self.world.change(node, taints=())

    def lift_holds(self, _):
        """As an operator may, while the evictor is running."""

        async def give_back():
            with suppress(Unavailable):
                await give_all_back(api.Client(self.api, process), "default")

        process = Process(self.loop, f"operator-{next(self._numbers)}")
        process.start(give_back())
        self._commands.append(process)

    def fail_a_pod(self, _):
        if ready := [pod for pod in self.world.cluster.pods.values() if pod.serving]:
            pod, seconds, twin = self.random.choice(ready), self._outage(3, 25), self.harm.twin
            self.world.fail_probe(pod, seconds)
            if alike := [each for each in twin.pods(app_of(pod)) if each.ready]:
                twin.fail_probe(max(alike, key=lambda each: each.uid == pod.uid), seconds)

    def _plan_faults(self, left, within):
        """Each comes at a moment or at a point in the evictor's work, and often on the heels of the one before."""
        random = self.random
        of_a_process = [self.kill, self.freeze] * 3 + [self.stop]
        others = [self.restart_nats, self.lose_storage, self.trim_log, self.restart_api_server, self.silence_watches]
        others += [self.lose_storage, self.lift_holds] if self.policy.settings.surge else []
        fault = random.choice([*of_a_process, *others, self.lift_taints, self.fail_a_pod])
        role = random.choice(("evictor", "evictor", "planner", "watcher"))

        def strike(evictor=None):
            process = evictor if evictor and role == "evictor" else self._active(role)
            if process and self.loop.now < STORM_SECONDS:
                name = f"{fault.__name__} {role}" if fault in of_a_process else fault.__name__
                self.tell("FAULT", name, process.name if fault in of_a_process else "")
                self.faults[name] += 1
                fault(process)
                if left > 1:
                    self._plan_faults(left - 1, random.choice((0.01, 1, 5)))

        if within >= 1 and random.random() < 0.6:
            points = POINTS if self.policy.settings.hold_nodes else POINTS[:-1]
            points += STEERING_POINTS * 2 if self.policy.settings.steering else ()
            points += SURGE_POINTS if self.policy.settings.surge else ()
            self.weather.traps.append((random.choice(points), strike))
        else:
            self.loop.after(random.uniform(0, within), strike)

    def _unfinished(self):
        world, records, stuck = self.world, self.nats.records, self.stuck
        stored = [(key.partition(".")[0], json.loads(data)) for key, data in records.items() if "." in key]
        moves = [each for kind, each in stored if kind == "move"]
        of_stuck = [each for each in moves if stuck.covers(each["pod"]["uid"], each["pod"]["owner"]["uid"])]
        stuck_groups = {each["group"] for each in of_stuck}  # they last until their moves time out
        if held := sorted(world.cluster.held - stuck_groups):
            return f"{held} are still held"
        if any(pod.gated for pod in world.cluster.on_node[""]):
            return "a pod is still gated"
        if any(pod.nominated == self.oracle.nominations.get(pod.uid) for pod in world.cluster.on_node[""]):
            return "a pod is still nominated"
        if world.controllers.refused_since:
            return "a pod is still refused"
        if any(pod.owner_uid not in stuck.owners for pod in world.cluster.released.values()):
            return "a pod is still released"
        if "evictor" not in records:
            return "no evictor keeps the records"
        groups = [each["node"] for kind, each in stored if kind == "clearing" and each["node"] not in stuck_groups]
        if still_open := [each["pod"]["name"] for each in moves if each not in of_stuck] + groups:
            return f"{still_open} are still open"
        pods = (pod for each in (world, self.harm.twin) for pod in each.cluster.pods.values())
        pods = (pod for pod in pods if pod.owner_uid not in stuck.owners)
        if any(pod.terminating or not (pod.ready or pod.unschedulable) for pod in pods):
            return "pods are still starting or stopping"
        if any(pod.owner_uid not in stuck.owners for pod in world.controllers.uncreated()):
            return "a StatefulSet has yet to make a pod again"
        causes = (each["cause"] for kind, each in stored if kind == "history" and each["until"] > world.now)
        resting = {cause["strategy"] for cause in causes if cause["scope"] not in stuck.owners}
        if self.limited and self.oracle.evictions:
            return None  # the rest may have to wait for the next window
        steering_failed = any("does not work" in each["steering"] for kind, each in stored if kind == "status")
        expected = self._unsteered_policy if steering_failed else self.policy
        cooling = self.oracle.cooling_nodes()  # a plan from scratch does not know of moveCooldown
        wanted = [
            name
            for name, each in stuck.other_work(world, expected).items()
            if each.verdict == "evict" and each.strategy not in resting
            if not (each.reason in ("underused", "overloaded") and each.node in cooling)
        ]
        return f"{wanted} should still go" if wanted else None

    async def _watch_over(self):
        await asyncio.sleep(STORM_SECONDS)
        self.weather.clear()
        while not self.oracle.breaches:
            self.harm.check_rollouts()
            self.harm.check_refusals(self._evictor_started)
            if self.loop.now > self.calm_at:
                self.oracle.check_gates(START + self.calm_at + TAKEOVER_SECONDS)
                self.oracle.check_orphans(START + self.calm_at + TAKEOVER_SECONDS)
                if not (unfinished := self._unfinished() or self.hints.unfinished()):
                    self.harm.check_end()
                    return
                allowed = RECOVERY_SECONDS + self._patience + STUCK_SECONDS * self.stuck.among_the_others
                self.oracle.expect(self.loop.now < self.calm_at + allowed, "progress", unfinished)
            await asyncio.sleep(1)

    async def run(self):
        random = self.random
        for role in ["watcher"] * random.randint(1, 2) + ["planner"] * random.randint(1, 3) + ["evictor"] * 2:
            self.loop.after(random.uniform(0, 0.5), self.start, role)
        self.outside.begin(self)
        self.drain.begin(self)
        self.hints.begin(self)
        self._plan_faults(random.randint(1, 5), 4)
        await self._watch_over()
        await self.hints.turn_off()
        await self.end()

    async def end(self):
        self.ended, self.over = self.loop.now, True
        audit.check(self)
        for process in self.processes:
            self.oracle.expect(process.stopped or not process.task.done(), "crash", f"{process.name} has ended")
            process.kill()
        for command in self._commands:
            command.kill()
        for task in self.drain.tasks:
            task.cancel()
        tasks = (*(each.task for each in (*self.processes, *self._commands)), *self.drain.tasks)
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome
