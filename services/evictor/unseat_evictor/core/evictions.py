"""The sequence from an opened move to the Eviction API's reply. All that keeps an eviction safe happens here, in order.

1. The move is opened. The journal stores it, and then announces it on the log.
2. Meanwhile the pod and the Lease are read from the API server. Dry runs then check that a steered move can be.
3. The announcement is read back from the log. Planners drop an intent once they see its move, so exactly at that
   position the plan must still want the pod gone.
4. With all of that at hand, every check runs again.
5. The eviction is sent, within five seconds of the reads.
6. The reply becomes an event of the move. If there was none, the pod is read to find out what happened.

A surge goes through these steps twice: to release its pod, and later to evict it. The second time no plan is asked.
"""

from dataclasses import dataclass

from unseat.base.wellknown import REQUEST_EVICT_ONLY
from unseat.model import Node, Pod
from unseat.protocol.messages import Move, MovePhase
from unseat.protocol.reasons import Reason
from unseat_evictor.checks.checks import Checks
from unseat_evictor.checks.surges import may_finish
from unseat_evictor.moves.decisions import ReportedVerdicts
from unseat_evictor.moves.groups import hold_expiries
from unseat_evictor.moves.ledger import apply, note_gone_without_reply, note_refusal, open_move
from unseat_evictor.moves.transitions import MoveEvent
from unseat_evictor.state.context import Context
from unseat_evictor.state.cooldowns import Budgets
from unseat_evictor.state.effects import (
    CheckSteering,
    Effect,
    Evict,
    EvictionReply,
    LeaseRead,
    PodRead,
    ReadLease,
    ReadPod,
    ReleasePod,
    SteeringChecked,
)
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.planners import Planners
from unseat_evictor.state.replies import EVACUATION, POD_CHANGED, Cooldown, EvictionResult

_FRESH_SECONDS = 5  # an older reading no longer justifies an eviction
_READ_AGAIN_SECONDS = 1
_MOST_ATTEMPTS = 3
_TRY_AGAIN = Cooldown(Reason.UNCONFIRMED, "the last eviction did not take effect, and is tried again", 2)
_KEEPS_FAILING = Cooldown(Reason.API_ERROR, f"{_MOST_ATTEMPTS} evictions in a row had no effect", pass_over=True)
_EVENTS = {
    EvictionResult.ACCEPTED: MoveEvent.ACCEPTED,
    EvictionResult.NOT_FOUND: MoveEvent.NOT_FOUND,
    EvictionResult.NO_REPLY: MoveEvent.NO_REPLY,
}


@dataclass
class _Request:
    """An eviction that is being prepared or awaits its reply, with what it was decided on."""

    move: Move
    intent: Intent | None  # None for the eviction that ends a surge
    pod: Pod
    node: Node
    budgets: Budgets
    earlier_attempt: Move | None
    pod_read: PodRead | None = None
    lease_read: LeaseRead | None = None
    still_wanted: bool | None = None  # None until the announcement has been read back
    awaits_dry_runs: bool = False
    sent: bool = False

    @property
    def is_prepared(self) -> bool:
        has_answers = self.pod_read and self.lease_read and self.still_wanted is not None and not self.awaits_dry_runs
        return bool(has_answers) and not self.sent


class Evictions:
    """The eviction requests that are under way. It lasts for one connection to NATS."""

    def __init__(self, context: Context, reported: ReportedVerdicts) -> None:
        self._context, self._reported = context, reported
        self._requests: dict[str, _Request] = {}
        self._read_after: dict[str, float] = {}  # for unsure moves; infinite while their pod is being read
        for move in context.records.moves:
            if move.state in (MovePhase.OPENED, MovePhase.RELEASING):  # an earlier connection may have sent its request
                apply(context, move, MoveEvent.NO_REPLY)

    @property
    def under_way(self) -> bool:
        return bool(self._requests)

    def begin(self, intent: Intent) -> list[Effect]:
        """Steps 1 and 2. The Lease is read so that a pause or a takeover holds from the moment that it is written."""
        earlier = self._context.records.moves.rows.get(intent.finding.uid)
        return self._prepare(open_move(self._context, intent), intent, earlier)

    def finish_surge(self, move: Move) -> list[Effect]:
        """The same, for a released pod whose replacement is available."""
        apply(self._context, move, MoveEvent.REPLACEMENT_READY, opened=self._context.now)
        return self._prepare(self._context.records.moves.rows[move.pod.uid], None, move)

    def _prepare(self, move: Move, intent: Intent | None, earlier: Move | None) -> list[Effect]:
        cluster = self._context.cluster
        pod = cluster.pods[move.pod.uid]
        request = _Request(move, intent, pod, cluster.nodes[pod.node], cluster.budgets_of(pod), earlier)
        self._requests[pod.uid] = request
        return [ReadPod(pod), ReadLease(pod.uid)]

    def take_pod(self, read: PodRead) -> list[Effect]:
        """Returns the dry runs, if the move is steered and its pod is still there."""
        if (request := self._requests.get(read.uid)) is None:
            self._resolve_unsure(read)
            return []
        request.pod_read = read
        request.awaits_dry_runs = bool(read.pod and request.intent and request.intent.finding.steer)
        return [CheckSteering(request.pod, read.manifest)] if request.awaits_dry_runs else []

    def take_lease(self, read: LeaseRead) -> None:
        self._requests[read.uid].lease_read = read

    def take_dry_runs(self, checked: SteeringChecked) -> None:
        """A problem turns steering off for the workload, so that the checks of step 4 call the move off."""
        request = self._requests[checked.uid]
        request.awaits_dry_runs = False
        if checked.problem:
            self._context.steering.note_failed_dry_run(request.move, checked.problem, self._context.now)

    def take_announcement(self, move: Move, planners: Planners) -> None:
        """Step 3."""
        request = self._requests.get(move.pod.uid)
        is_ours = request and (request.move.opened, request.move.state) == (move.opened, move.state)
        if request and is_ours and request.still_wanted is None:
            plan = planners.plan_for(move.cause)
            findings = plan.findings if plan else ()
            is_planned = any((each.uid, each.verdict) == (move.pod.uid, "evict") for each in findings)
            request.still_wanted = is_planned or move.cause.is_requested

    def prepared(self) -> list[_Request]:
        """The requests that have all that step 4 needs."""
        return [request for request in self._requests.values() if request.is_prepared]

    def send(self, view_is_current: bool) -> list[Effect]:
        """Steps 4 and 5, for each request that is prepared."""
        effects: list[Effect] = []
        for request in self.prepared():
            assert request.pod_read and request.lease_read
            if obstacle := self._recheck(request, request.pod_read, request.lease_read, view_is_current):
                self.take_reply(EvictionReply(request.move.pod.uid, obstacle))
            else:
                request.sent = True
                move, version = request.move, request.pod_read.version if request.move.surge else ""
                send = ReleasePod if move.state is MovePhase.RELEASING else Evict
                effects.append(send(move, request.pod_read.asked_at + _FRESH_SECONDS, version))
        return effects

    def _recheck(
        self, request: _Request, read: PodRead, lease: LeaseRead, view_is_current: bool
    ) -> EvictionResult | Cooldown | None:
        """Why the eviction is not sent after all, in the form of a reply."""
        context, pod = self._context, request.pod
        if error := read.error or lease.error:
            return Cooldown(Reason.API_ERROR, error, 5, "namespace")
        if read.pod is None or read.pod.uid != pod.uid or read.pod.terminating:
            return EvictionResult.NOT_FOUND
        if read.pod != pod:
            return POD_CHANGED
        allowed = (
            view_is_current
            and not lease.paused
            and context.cluster.nodes.get(pod.node) == request.node
            and self._passes_checks(request)
        )
        return None if allowed else EvictionResult.NOT_SENT

    def _passes_checks(self, request: _Request) -> bool:
        context, pod = self._context, request.pod
        if request.intent is None:
            return may_finish(context, context.records.moves.rows[pod.uid], pod)
        finding, checks = request.intent.finding, Checks(context, without=pod.uid)
        return (
            bool(request.still_wanted)
            and (not finding.hold or context.now < hold_expiries(context).get(finding.group_node, 0))
            and not checks.check(request.intent)
            and checks.surge.applies(pod) == bool(request.move.surge)
        )

    def take_reply(self, reply: EvictionReply) -> None:
        """Step 6."""
        context, result = self._context, reply.result
        request, move = self._requests.pop(reply.uid), context.records.moves.rows[reply.uid]
        if isinstance(result, Cooldown):
            self._cool_down(result, move, request.budgets)
        if isinstance(result, Cooldown) or result is EvictionResult.NOT_SENT:
            earlier = request.earlier_attempt or move  # a retry that was not made does not count as an attempt
            apply(context, move, MoveEvent.CALLED_OFF, opened=earlier.opened, attempt=earlier.attempt)
            return
        self._reported.forget(reply.uid)
        if result is not EvictionResult.DENIED:
            apply(context, move, _EVENTS[result])
        elif move.surge:
            apply(context, move, MoveEvent.DENIED, reply.message)
        elif context.config.background and EVACUATION in reply.message and REQUEST_EVICT_ONLY in move.pod.annotations:
            note = "and its controller is moving it in the background"
            apply(context, move, MoveEvent.DENIED, note, background="requested")
        else:
            context.cooldowns.pass_over(move.pod, context.now, context.settings.move_timeout)
            note_refusal(context, move)
            apply(context, move, MoveEvent.DENIED, f"but {reply.message}")

    def _cool_down(self, cooldown: Cooldown, move: Move, budgets: Budgets) -> None:
        self._context.cooldowns.start(cooldown, move.pod, budgets, self._context.now)
        if cooldown.pass_over:
            note_refusal(self._context, move)

    def read_unsure_pods(self) -> list[Effect]:
        """Asks for the pods whose eviction may or may not have happened."""
        now, unsure = self._context.now, self._context.records.open_moves.in_phase(MovePhase.UNSURE)
        if not (unsure or self._read_after):
            return []
        self._read_after = {uid: after for uid, after in self._read_after.items() if now < after}
        pods = [move.pod for move in unsure if move.pod.uid not in self._read_after]
        self._read_after |= {pod.uid: float("inf") for pod in pods}
        return [ReadPod(pod) for pod in pods]

    def _resolve_unsure(self, read: PodRead) -> None:
        context, move = self._context, self._context.records.moves.rows.get(read.uid)
        self._read_after[read.uid] = context.now + (_READ_AGAIN_SECONDS if read.error else 0)
        if read.error or move is None or move.state is not MovePhase.UNSURE:
            return
        if read.pod and read.pod.uid == read.uid and not read.pod.terminating:
            attempt = move.attempt + bool(move.surge)  # other moves count it when they are wanted again
            apply(context, move, MoveEvent.POD_UNTOUCHED, opened=context.now, attempt=attempt)
            self._cool_down(_TRY_AGAIN if move.attempt < _MOST_ATTEMPTS else _KEEPS_FAILING, move, [])
        else:
            note_gone_without_reply(context, move, read.pod)
