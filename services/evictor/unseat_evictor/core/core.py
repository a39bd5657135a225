"""The evictor's decisions, with no I/O.

The caller passes it log entries and the results of earlier effects (`handle`), calls `step` by `next_deadline`, and
carries out the effects that both return. The service and the simulation are such callers. Scale-in hints have their own
`step_hints` and `hints_deadline`, so that they never stand in the way of an eviction.
"""

import math

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.protocol.messages import Cause, Event, EvictionAnswered, EvictionAsked, MovesChanged, PlansReset
from unseat.protocol.pauses import Pause
from unseat.protocol.status import EvictorStatus
from unseat.protocol.updates import Update
from unseat.rules.outlook import Outlook
from unseat_evictor.checks.checks import Checks
from unseat_evictor.checks.rate import TokenBucket
from unseat_evictor.core.delays import Delays
from unseat_evictor.core.evictions import Evictions
from unseat_evictor.core.gates import Gates, withdrawals
from unseat_evictor.core.hints import Hints
from unseat_evictor.core.journal import Journal
from unseat_evictor.core.savings import RecentSavings
from unseat_evictor.core.selector import IntentSelector
from unseat_evictor.core.status import status_of
from unseat_evictor.core.surges import SurgeEndings
from unseat_evictor.moves.decisions import ReportedVerdicts
from unseat_evictor.moves.emptied_nodes import EmptiedNodes
from unseat_evictor.moves.flapping import FlapDetector
from unseat_evictor.moves.groups import advance_group, hold_expiries, may_end_with_plan, open_group
from unseat_evictor.moves.surges import our_released_pods
from unseat_evictor.moves.tracker import Tracker
from unseat_evictor.state import effects
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.context import Context
from unseat_evictor.state.effects import Effect, EffectResult
from unseat_evictor.state.planners import Planners
from unseat_evictor.state.records import Records

_TIMEOUT_CHECK_SECONDS = 1
_EXPIRY_SECONDS = 10  # it reads every record, and whatever uses one goes by its time


class Core:
    """Lasts for one term as leader. `connect` must be called first, and again after each lost connection."""

    def __init__(self, config: EvictorConfig, records: Records, now: float) -> None:
        """`records` are the former leader's. Its groups are ended, which lifts their holds."""
        self.records, self._context = records, Context(config, Cluster(), now, records)
        settings = config.policy.settings
        self._tokens, self._reported = TokenBucket(settings.evictions_per_second, settings.burst), ReportedVerdicts()
        self._holds: effects.SetHolds | None = None
        self.next_deadline = -math.inf
        for group in records.groups:
            if not group.ended:
                records.groups.put(replace(group, ended=now, pending_uid=""))

    def connect(self, cluster: Cluster, epoch: str, position: int, connection_id: str) -> None:
        """Starts over on a new copy of the cluster. Results of earlier effects must not be handed in any more."""
        context = self._context
        context.cluster, self._position, self.next_deadline = cluster, position, -math.inf
        self._planners = Planners(epoch, context.config.policy)
        self._journal, self._tracker = Journal(context, connection_id), Tracker(context)
        self._gates, self._delays = Gates(context), Delays(context)
        self._hints, self._flapping = Hints(context), FlapDetector(context, self._planners)
        self._reviewed_as_of: tuple[int, bool] | None = None
        self._expired_at = -math.inf
        self._emptied, self._savings = EmptiedNodes(context), RecentSavings(context)
        self._evictions = Evictions(context, self._reported)
        self._surges = SurgeEndings(context, self._evictions, self._tokens)
        self._selector = IntentSelector(context, self._planners, self._journal, self._tokens, self._reported)

    @property
    def has_surges(self) -> bool:
        """Whether the records or the last copy of the cluster show one."""
        return any(move.surge for move in self.records.moves) or bool(our_released_pods(self._context))

    @property
    def nominations(self) -> list[effects.WithdrawNomination]:
        """What would take back our nominations of pods that have no node yet."""
        return withdrawals(self._context)

    def handle(self, event: Update | EffectResult, now: float) -> list[Effect]:
        """Takes a log entry or a result. Whatever more it calls for is left to `step`, which is then due at once."""
        self._context.now, step_due = now, False
        todo: list[Effect] = []
        match event:
            case Update():
                step_due = self._take_update(event)
            case effects.Stored():
                self._journal.stored()
            case effects.RecordsRead():
                self._journal.compare(event)
            case effects.PodRead():
                todo = self._evictions.take_pod(event)
            case effects.LeaseRead():
                self._evictions.take_lease(event)
            case effects.SteeringChecked():
                self._evictions.take_dry_runs(event)
            case effects.Ungated():
                self._gates.take_result(event)
                step_due = True
            case effects.HintWritten():
                self._hints.take_result(event)
            case effects.EvictionReply():
                self._evictions.take_reply(event)
                step_due = True
        if step_due or (self._evictions.under_way and self._evictions.prepared()):
            self.next_deadline = -math.inf
        return todo + self._outputs()

    def answer(self, asked: EvictionAsked, now: float, view_is_current: bool = True, paused: bool = False) -> str:
        """Why another tool may not evict a pod yet, or nothing if it may. A step may be due afterwards."""
        self._context.now, self._context.paused = now, paused
        edits = self.records.delays.edits
        denial = self._delays.answer(asked, view_is_current)
        if self.records.delays.edits != edits:  # a retry needs no step of its own
            self.next_deadline = -math.inf
        return denial

    def _take_update(self, update: Update) -> bool:
        """Returns whether the entry calls for a step."""
        message = update.message
        if isinstance(message, Event | MovesChanged):
            self._position = update.sequence
        self._flapping.observe(message)
        if isinstance(message, MovesChanged):
            if update.live and self._journal.read_back(message, update.sequence):
                for move in message.open:
                    self._evictions.take_announcement(move, self._planners)
            return False  # the planners' answer to it does
        if isinstance(message, EvictionAsked | EvictionAnswered):
            return False
        if isinstance(message, Event):
            self._delays.observe(message)
            self._tracker.observe(update.old, message.object)
            self._hints.observe(update.old, message.object, removed=message.what == "removed")
            only_cost_changed = message.what == "changed" and update.old is message.object
            if only_cost_changed and isinstance(message.object, Pod) and message.object.hint:
                return False
            emptying = self._emptied.observe(update.old, message.object)
            return (
                not isinstance(message.object, Pod)
                or self._gates.observe(message.object)
                or self._depends_on(message.object)
                or emptying
            )
        if update.live:
            self._planners.take(message, self._context.now)
            if isinstance(message, PlansReset):  # the planner may be new, and neither of these is stored
                self._context.cooldowns.unannounced.update(self._context.cooldowns.refused)
                self._context.steering.unannounced = self._context.settings.steering
                self._journal.repeat_placed()
                self._journal.repeat_minimums()
        return True

    def _depends_on(self, pod: Pod) -> bool:
        """Whether a change to the pod could affect an intent or a record."""
        records = self.records
        return (
            any(planner.with_intents for planner in self._planners.live)
            or bool(records.groups.rows or records.timeouts.rows)
            or pod.owner_uid in records.deficits.rows
            or pod.released is not None
            or pod.uid in records.delays.rows
            or any(move.pod.namespace == pod.namespace for move in records.moves.rows.values())
        )

    def step(self, now: float, view_is_current: bool = True, paused: bool = False) -> list[Effect]:
        """Sends the evictions that are prepared, or else follows the open moves and begins at most one more."""
        self._context.now, self._context.paused = now, paused
        self._context.cluster.advance(now)
        todo: list[Effect] = []
        if self._evictions.prepared():
            todo, self.next_deadline = self._evictions.send(view_is_current), -math.inf
        elif view_is_current:
            self._planners.refresh(now)
            self._context.policy_differs = self._planners.policy_differs
            group_changed = self._follow_moves()
            self._emptied.advance()
            self._delays.advance()
            todo = self._gates.reconcile() + self._surges.give_back()
            todo += self._surges.finish_one(self._landings_judged())
            self._journal.repeat_expected()
            for intent in self._delays.intents():
                todo += self._evictions.begin(intent)
            todo += self._begin_move() + self._evictions.read_unsure_pods()
            can_time_out = self.records.moves.rows or self.records.groups.rows or self.records.delays.rows
            timeouts_at = now + _TIMEOUT_CHECK_SECONDS if can_time_out else math.inf
            self.next_deadline = (
                -math.inf
                if group_changed
                else min(
                    self._selector.next_deadline,
                    self._gates.next_deadline,
                    self._surges.next_deadline,
                    self._emptied.next_deadline,
                    timeouts_at,
                )
            )
        else:
            self.next_deadline = math.inf
        self._brief_hints(may_act=view_is_current and not paused)
        if (holds := effects.SetHolds(hold_expiries(self._context), self._held_by_us())) != self._holds:
            self._holds = holds
            todo.append(holds)
        return todo + self._outputs()

    def _brief_hints(self, may_act: bool) -> None:
        """A drain has a policy of its own, so it leaves the installation's hints alone."""
        policy = self._context.config.policy
        self._hints.take_order(self._planners.next_nodes() if policy.settings.scale_in_hints else ())
        self._hints.allow_writes(may_act and not policy.settings.paused and not policy.drain)

    @property
    def hints_deadline(self) -> float:
        """When to call `step_hints`. Any other call may bring it forward."""
        return math.inf if self.evicting else self._hints.next_deadline

    def step_hints(self, now: float) -> list[Effect]:
        """Does about a millisecond of work on scale-in hints, on the terms that the last `step` was given."""
        self._context.now = now
        return [*self._hints.step()]

    def _held_by_us(self) -> frozenset[str]:
        cluster, ours = self._context.cluster, self._context.config.cluster
        return cluster.held and frozenset(name for name in cluster.held if cluster.nodes[name].held_by == ours)

    def _landings_judged(self) -> bool:
        return not self._planners.live or self._journal.covers_all_moves(self._planners.position)

    def _follow_moves(self) -> bool:
        """Brings moves, groups and back-offs up to date. Returns whether a group changed, and may change again."""
        context, records, planners = self._context, self.records, self._planners
        no_gain = {uid for heartbeat in planners.heartbeats for uid in heartbeat.futile}
        self._tracker.advance(no_gain, self._landings_judged())
        context.cooldowns.expire(context.now, context.cluster.pods)
        if (moment := (int(context.now), context.paused)) != self._reviewed_as_of:
            self._reviewed_as_of = moment
            self._expire_records()
        elif not self._landings_judged():  # all that follows waits for the planners, or for some seconds
            return False
        edits = records.groups.edits
        if records.groups.rows:
            self._advance_groups()
        self._flapping.advance(self._selector.is_up_to_date)
        return edits != records.groups.edits

    def _advance_groups(self) -> None:
        context, planners, journal = self._context, self._planners, self._journal
        checks = Checks(context)
        for group in self.records.groups:
            planner, plan = planners.planner_for(group.cause), planners.plan_for(group.cause)
            up_to_date = planner and journal.covers_all_moves(planner.position_of(plan) if plan else planner.position)
            advance_group(context, checks, group, plan, None if planner is None else bool(up_to_date))

    def _expire_records(self) -> None:
        context = self._context
        if abs(context.now - self._expired_at) < _EXPIRY_SECONDS:
            return
        self._expired_at = context.now
        self.records.expire_evictions(context.now, context.config.window, context.cluster.pods, context.settings)
        if not context.config.policy.drain:  # which remembers to its end whose replacement came back
            self.records.expire_backoffs(context.now)

    def _begin_move(self) -> list[Effect]:
        if (intent := self._selector.select(self._position, self._held_by_us())) is None:
            return []
        if open_group(self._context, intent) and intent.finding.hold:
            return []  # its first move follows once the watch shows the hold
        todo = self._evictions.begin(intent)
        if not self.records.moves.rows[intent.finding.uid].surge:  # which takes its token when it evicts
            self._tokens.take(self._context.now)
        return todo

    def _outputs(self) -> list[Effect]:
        """Whatever has to be stored, published or reported."""
        context = self._context
        todo = self._journal.flush()
        if self._planners.should_ask_for_plans(context.now):
            todo.append(effects.AskForPlans())
        if context.decisions:
            todo.append(
                effects.Report([replace(each, policy=context.config.policy.hash) for each in context.decisions])
            )
            context.decisions.clear()
        return todo

    @property
    def evicting(self) -> bool:
        """Whether an eviction is being prepared, or awaits its reply."""
        return self._evictions.under_way

    def awaited_plans(self) -> set[Cause] | None:
        """The causes whose plans it needs up to date to go on. None stands for all, when it has nothing to do."""
        awaited = self._selector.awaited_plans()
        ending = (group for group in self.records.groups if may_end_with_plan(self._context, group))
        return None if awaited is None else awaited | {group.cause for group in ending}

    def has_capacity(self, now: float) -> bool:
        """Whether there is surely a slot and a token for another move."""
        most = self._context.settings.most_in_flight(len(self._context.cluster.nodes))
        return len(self.records.open_moves) < most and not self._tokens.refusal(now)

    def outlook(self, pause: Pause | None = None) -> Outlook:
        """When each pod will go, as of the last call. `pause` is the one on the Lease."""
        return self._context.outlook(self._reported, pause)

    def status(self, pause: Pause | None = None) -> EvictorStatus:
        """As of the last call, without what only the caller knows: its name, its lag and why it is halted."""
        planners = self._planners
        up_to_date = all(self._journal.covers_all_moves(planner.position) for planner in planners.live)
        planned = planners.idle and up_to_date and not self._selector.awaits_planner
        status = status_of(self._context, planners, self._selector.waiting(), planned, self._reported, pause)
        return replace(
            status, oldest_gate=self._gates.oldest, savings=self._savings.current(), hints=self._hints.status()
        )
