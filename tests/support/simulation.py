"""The planner's and the evictor's cores, joined directly and run against a World."""

from msgspec.structs import replace

from unseat.messages import PlannerHeartbeat, PlansReset, decode, encode
from unseat_evictor.core.core import Core
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.records import Records
from unseat_planner.engine.engine import Engine


class Simulation:
    def __init__(self, world, policy, window=300, **terms):
        self.world, self.terms = world, EvictorConfig(policy, window, **terms)
        self.engine = Engine(policy, world.cluster)
        self.position = 0
        self.evicted, self.attempts, self.times, self.decisions = [], [], [], []
        self.holds = []  # each node that was held or let go
        self.replies = []  # given instead of carrying out the next evictions
        self.note = ""  # the words of those replies
        self.planning = True  # off, the planner falls behind but stays alive
        self.planned_to = 0
        world.listeners.append(self._observe)
        self._start_evictor(Records())

    def _observe(self, old, new):
        self.position += 1
        self.engine.observe(old, new)

    def _start_evictor(self, records):
        self.core = Core(self.terms)
        self.core.records = records
        self.core.attach(self.world.cluster, "epoch")
        self.core.announced = self.position
        for message in (PlansReset("p"), *(replace(plan, planner="p") for plan in self.engine.plans.values())):
            self.core.planners.take(message, self.world.now)

    def restart_evictor(self):
        """With only what it had stored."""
        records = Records()
        for old, new in zip(self.core.records.tables, records.tables, strict=True):
            new.restore(decode(encode(row), new.decoder) for row in old)
        self._start_evictor(records)
        self.core.take_over(self.world.now)

    def announce(self):
        moves = self.core.records.moves
        if moves.changed:
            for uid in moves.changed:
                self.engine.set_move(uid, moves.rows.get(uid))
            moves.changed.clear()
            self.position = self.core.announced = self.position + 1

    def open_move(self):
        now, planners = self.world.now, self.core.planners
        self.announce()
        if self.planning:
            self.planned_to = self.position
            for plan in self.engine.finish(now):
                planners.take(replace(plan, planner="p"), now)
        futile, policy = tuple(self.engine.futile), self.terms.policy.hash
        planners.take(PlannerHeartbeat("p", "epoch", self.planned_to, futile, policy_hash=policy), now)
        move = self.core.step(now, self.position)
        self.decisions += self.core.decisions
        self.core.decisions.clear()
        return move

    def write_holds(self):
        """Returns whether a node changed."""
        wanted, cluster = self.core.held_nodes(self.world.now), self.world.cluster
        changed = sorted((wanted ^ cluster.held) & cluster.nodes.keys())
        for name in changed:
            self.holds.append((name, name in wanted))
            self.world.change(cluster.nodes[name], held_by="default" if name in wanted else None)
        return bool(changed)

    def react(self):
        """Until nothing more happens at this instant."""
        while (move := self.open_move()) or self.core.records.moves.changed or self.write_holds():
            if move:
                assert self.core.still_wanted(move) and self.core.still_allowed(move, self.world.now)
                self.attempts.append(move.pod.name)
                result = self.replies.pop(0) if self.replies else "evicted"
                if result == "evicted":
                    self.evicted.append(move.pod.name)
                    self.times.append(self.world.now)
                    self.world.evict(move.pod.uid)
                self.core.conclude(move.pod.uid, result, self.world.now, self.note)
            for each in self.core.records.moves:
                self.core.settle(each.pod.uid, self.world.cluster.pods.get(each.pod.uid), self.world.now)

    def run(self, seconds=60, step=1, each=lambda: None):
        for _ in range(round(seconds / step)):
            self.react()
            each()
            self.world.tick(step)
        self.react()
        return self.evicted

    def said(self, verdict):
        return [(each.pod.split("/")[1], each.reason) for each in self.decisions if each.verdict == verdict]

    def last_word(self, name):
        return next(each for each in reversed(self.decisions) if each.pod.endswith(f"/{name}"))
