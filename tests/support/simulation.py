"""The product's own driver on a World, with hooks for faults and for assertions."""

from unseat.protocol.messages import decode, records_of_kind
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.effects import EvictionReply, ReadLease, Store
from unseat_evictor.state.records import Records
from unseat_evictor.state.replies import EvictionResult
from unseat_sim.driver import Driver

DENIED, NO_REPLY = EvictionResult.DENIED, EvictionResult.NO_REPLY


class Simulation(Driver):
    def __init__(self, world, policy, window=300, **config):
        super().__init__(world, EvictorConfig(policy, window, **config))
        self.world = world
        self.evicted, self.attempts, self.times = [], [], []
        self.holds = []  # each node that was held or let go
        self.replies = []  # given instead of carrying out the next evictions; None lets one through
        self.stuck = {}  # the reply to every eviction of a pod, by its name
        self.note = ""  # the words of those replies
        self.planning = True  # off, the planner falls behind
        self.lost = ()  # the types of effect that are not carried out
        self.opened = []  # the pod of each move that was begun
        self.last = {}  # the last effect of each type
        self.stores = []
        self._hooks = {}
        world.listeners.append(self._note_hold)

    def _note_hold(self, old, new):
        if old and new and getattr(old, "held_by", None) != getattr(new, "held_by", None):
            self.holds.append((new.name, new.held_by is not None))

    def restart_evictor(self):
        """With only what it had stored."""
        records = Records()
        for table in records.tables:
            stored = records_of_kind(self.stored[table.key_prefix], table.kind)
            table.restore(decode(data, table.decoder) for data in stored.values())
        self.start_evictor(records)

    def reconcile(self):
        return super().reconcile() if self.planning else False

    def heartbeat(self):
        """The planner's next one, for the test to publish."""
        return self._planner.reconcile(self.world.now + 2, self._position)[-1]

    def before(self, effect_type, action):
        """Runs the action once, just before the next such effect is carried out."""
        self._hooks[effect_type] = action

    def carry_out(self, effect):
        self._hooks.pop(type(effect), lambda: None)()
        self.last[type(effect)] = effect
        if isinstance(effect, ReadLease):
            self.opened.append(effect.uid)
        elif isinstance(effect, Store):
            self.stores.append(effect)
        if not isinstance(effect, self.lost):
            super().carry_out(effect)

    def evict(self, move):
        name = move.pod.name
        self.attempts.append(name)
        if result := self.stuck.get(name) or (self.replies and self.replies.pop(0)):
            return EvictionReply(move.pod.uid, result, self.note)
        self.evicted.append(name)
        self.times.append(self.world.now)
        return super().evict(move)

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
