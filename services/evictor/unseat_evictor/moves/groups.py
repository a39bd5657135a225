"""A clearing's life: from the first intent on a node, through the hold, to the outcome after it has lifted."""

from dataclasses import dataclass

from msgspec.structs import replace

from unseat.messages import Decision, Move, Plan
from unseat.units import format_duration
from unseat_evictor.checks.brakes import CORDONS
from unseat_evictor.checks.checks import PACING, Checks
from unseat_evictor.state.intents import Intent, intents_of
from unseat_evictor.state.records import MoveGroup

_FIRST_MOVE_SECONDS = 30
_MOST_WAITING = 200
_SCHEDULER_SECONDS = 30  # it retries a pod within 10 s of a change that could help it


def new_clearing(gate: Checks, intent: Intent) -> MoveGroup:
    finding = intent.finding
    waiting = sorted(pod.uid for pod in gate.cluster.on_node[""] if finding.seats and pod.unschedulable)
    return MoveGroup(
        finding.node,
        intent.plan.cause,
        gate.now,
        finding.hold,
        finding.whole,
        finding.seats,
        tuple(waiting[:_MOST_WAITING]),
        tuple(each.uid for each in intent.plan.findings if each.whole and each.node == finding.node),
    )


def expires(clearing: MoveGroup, move_timeout: float) -> float:
    return clearing.progress + (move_timeout if clearing.victims else min(move_timeout, _FIRST_MOVE_SECONDS))


@dataclass
class Clearings:
    gate: Checks
    decisions: list[Decision]

    def advance(self, clearing: MoveGroup, plan: Plan | None, known: bool | None) -> None:
        """`known` says that `plan` takes every move into account. It is None if the scope has no planner."""
        moves = [move for move in self.gate.moves.values() if clearing.covers(move)]
        if not clearing.ended:
            self._follow(clearing, moves, plan, known)
        elif not clearing.judged:
            self._judge(clearing)
        elif not moves:
            self._publish(clearing)

    def _follow(self, clearing: MoveGroup, moves: list[Move], plan: Plan | None, known: bool | None) -> None:
        gate, cluster = self.gate, self.gate.cluster
        findings = [each for each in (plan.findings if plan else ()) if each.node == clearing.node]
        wanted = not known or any(each.verdict != "spare" for each in findings)
        unplaced = [move for move in moves if move.needs_room]
        # The room is not free, nor the next landing certain, until the old pods have gone.
        lingering = bool(clearing.seats or (clearing.whole and findings)) and any(
            uid in cluster.pods for uid in clearing.victims
        )
        if stranded := next((move for move in unplaced if self._is_stranded(move)), None):
            self._end(clearing, f"the replacement of {stranded.pod.name} found no other node")
        elif gate.now >= expires(clearing, timeout := gate.terms.policy.settings.move_timeout):
            in_vain = unplaced or (wanted and (clearing.whole or not clearing.victims))
            self._end(clearing, self._why_expired(clearing, timeout) if in_vain else "")
        elif unplaced:
            return
        elif any(each.reason != CORDONS for each in gate.halts) or self._is_stopped(clearing, plan, known, moves):
            self._end(replace(clearing, seats=""))
        elif not wanted and not lingering:
            unfinished = clearing.whole and not clearing.seats and clearing.victims and findings
            self._end(clearing, f"node {clearing.node} was only partly cleared" if unfinished else "")

    def _why_expired(self, clearing: MoveGroup, timeout: float) -> str:
        node = self.gate.cluster.nodes.get(clearing.node)
        if clearing.hold and node and node.held_by is None:
            return f"node {clearing.node} could not be held"
        waited = format_duration(expires(clearing, timeout) - clearing.progress)
        return f"the plan for node {clearing.node} made no progress for {waited}"

    def _is_stranded(self, move: Move) -> bool:
        """Then our hold may be all that keeps it from running."""
        pods = self.gate.cluster.pods
        stuck = move.replacement in pods and pods[move.replacement].unschedulable
        return stuck and move.pod.uid not in pods and self.gate.now > move.opened + _SCHEDULER_SECONDS / 2

    def _is_stopped(self, clearing: MoveGroup, plan: Plan | None, known: bool | None, moves: list[Move]) -> bool:
        """By something that may last minutes, which is too long to keep a node from the scheduler."""
        gate = self.gate
        idle = not moves and gate.now > clearing.progress + _FIRST_MOVE_SECONDS
        if not (known and plan):
            return known is None and idle
        intents = (each for each in intents_of([plan], gate.terms.policy) if each.finding.node == clearing.node)
        if (first := next((each for each in intents if each.finding.uid not in gate.moves), None)) is None:
            return False
        # Moves that each help alone lose nothing by a new hold later.
        blocked = idle and not clearing.whole and gate.check(first)
        return gate.is_stopped(first) or bool(blocked and blocked[1].reason not in PACING)

    def _end(self, clearing: MoveGroup, failure: str = "") -> None:
        self.gate.records.clearings.put(replace(clearing, ended=self.gate.now, failure=failure))

    def _judge(self, clearing: MoveGroup) -> None:
        gate, failure = self.gate, clearing.failure
        node, patient = gate.cluster.nodes.get(clearing.node), gate.now < clearing.ended + _SCHEDULER_SECONDS
        unseated = clearing.seats and clearing.victims and not failure and not self._is_seated(clearing)
        if patient and (unseated or (clearing.hold and node and node.held_by is not None)):
            return
        if unseated:
            failure = f"the room on node {clearing.node} was made, but the pending pod was not placed"
        if failure:
            gate.records.back_off(clearing.cause, gate.now, failure)
        gate.records.clearings.put(replace(clearing, judged=True, failure=failure))

    def _is_seated(self, clearing: MoveGroup) -> bool:
        """The scheduler may give the room to another pod that was waiting, which is as good."""
        cluster = self.gate.cluster
        pending = cluster.pods.get(clearing.seats)
        if pending is None or not pending.unschedulable:
            return True
        return any(pod.uid in clearing.waiting for pod in cluster.on_node[clearing.node])

    def _publish(self, clearing: MoveGroup) -> None:
        self.gate.records.clearings.drop(clearing.node)
        for outcome in clearing.outcomes:
            failed = replace(outcome, verdict="futile", reason="no-gain", detail=clearing.failure)
            self.decisions.append(replace(failed if clearing.failure else outcome, time=self.gate.now))
