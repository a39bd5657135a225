"""A move's life, from the intent to the outcome."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import health, is_replaced, needs_a_node, workload_of
from unseat.messages import ALL_NODES, Decision, Move
from unseat.model import Pod
from unseat.policy.rules import Policy
from unseat.scheduling.forecast import forecast_replacement
from unseat.scheduling.layout import Layout
from unseat.units import format_duration
from unseat.wellknown import REQUEST_EVICT_ONLY
from unseat_evictor.checks.brakes import STALLS
from unseat_evictor.checks.checks import Checks
from unseat_evictor.moves.decisions import about_move
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.records import Eviction, ReadyDeficit, Records, Timeouts

# How long the API server may still act on a request whose sender has died. Until then no sibling goes instead.
RETRY_SECONDS = 35
_EVACUATION_SECONDS = 600
_NODES_REMEMBERED = 50
_DEBT_SECONDS = 86400


def new_move(gate: Checks, intent: Intent) -> Move:
    cluster, finding = gate.cluster, intent.finding
    pod = cluster.pods[finding.uid]
    siblings, state = cluster.owned_by[pod.owner_uid], gate.health(pod)
    newest = max(each.created for each in siblings)
    return Move(
        pod,
        finding.workload,
        intent.plan.cause,
        finding.reason,
        finding.detail,
        gate.now,
        target=gate.target(finding, pod) or (pod.node if pod.owner_kind == "DaemonSet" else None),
        balancing=intent.plan.balancing,
        replaced=is_replaced(cluster, pod),
        ready_before=state.ready if state.desired is None else None,
        newest_sibling=newest,
        known=tuple(sorted(each.uid for each in siblings if each.created == newest)),
        owner=workload_of(cluster, pod),
        trigger=finding.trigger,
    )


def likeliest_node(policy: Policy, layout: Layout, pod: Pod) -> str | None:
    grace = policy.document.grace_period_seconds
    return forecast_replacement(layout, pod, policy.settings.scheduler_scoring, grace).likeliest


@dataclass
class Tracker:
    cluster: Cluster
    records: Records
    decisions: list[Decision]
    policy: Policy
    now: float

    def accept(self, move: Move, note: str = "") -> Move:
        pod = move.pod
        move = replace(move, state="evicted", target=move.target or self._predict(move))
        self.records.moves.put(move)
        self.records.evictions.put(Eviction(pod.uid, pod.node, pod.namespace, self.now, move.cause))
        if clearing := self.records.clearing_of(move):
            self.records.clearings.put(replace(clearing, progress=self.now, victims=(*clearing.victims, pod.uid)))
        if move.balancing:
            history = self.records.history(move.cause, self.now)
            nodes = (
                (*(name for name in history.nodes if name != pod.node), pod.node)
                if move.cause.scope == ALL_NODES
                else ()
            )
            self.records.histories.put(
                replace(history, updated=self.now, cured=False, nodes=nodes[-_NODES_REMEMBERED:])
            )
        self.decisions.append(about_move(move, self.now, "evict", move.reason, move.detail + note))
        return move

    def _predict(self, move: Move) -> str | None:
        """Planners predict only where the verdict depends on it. Here it is for the record, and delays nothing."""
        if not (move.replaced and needs_a_node(move.pod)) or move.pod.uid not in self.cluster.pods:
            return None
        others = Layout.with_moves(self.cluster, (each for each in self.records.moves if each.pod.uid != move.pod.uid))
        return likeliest_node(self.policy, others, move.pod)

    def advance(self, futile: Container[str], judged: bool, resting: Mapping[str, Move]) -> dict[str, Move]:
        """`judged` says that a planner has seen every landing so far, and `futile` holds those it found useless.

        Returns the moves that only the cluster or the clock can advance. Those in `resting` are taken to be such.
        """
        rows, still = self.records.moves.rows, {}
        for uid in sorted(rows, key=lambda uid: rows[uid].opened):
            move = rows[uid]
            if resting.get(uid) is not move or uid in futile:
                self._advance(move, uid in futile, judged)
            if rows.get(uid) is move and move.state == "evicted" and not self._has_arrived(move):
                still[uid] = move
        self._settle_accounts()
        return still

    def _has_arrived(self, move: Move) -> bool:
        pod = self.cluster.pods.get(move.replacement)
        return pod is not None and (pod.ready or pod.phase == "Succeeded")

    def _settle_accounts(self) -> None:
        for debt in self.records.debts:
            pods = self.cluster.owned_by[debt.owner]
            ready = sum(pod.serving and pod.uid not in self.records.moves.rows for pod in pods)
            if ready >= debt.ready or not pods or self.now > debt.until:
                self.records.debts.drop(debt.owner)
        for stalls in self.records.stalls:
            if any(pod.serving for uid in stalls.replacements if (pod := self.cluster.pods.get(uid))):
                self.records.stalls.drop(None)

    def _advance(self, move: Move, futile: bool, judged: bool) -> None:
        uid, age = move.pod.uid, self.now - move.opened
        viewed = self.cluster.pods.get(uid)
        left = viewed is None or viewed.terminating or bool(move.background and viewed.finished)
        if move.background and move.state == "denied" and viewed and not left:
            self._follow_evacuation(move, viewed)
            return
        if move.state == "vanished" or (move.state == "retry" and not left):
            if left or age > RETRY_SECONDS:
                self.records.moves.drop(uid)
            return
        if left and move.state in ("unsure", "retry", "denied"):
            how = "a webhook denied the eviction, but" if move.state == "denied" else "the reply was lost, but"
            if move.background:  # its replacement's time starts now
                move = self.accept(replace(move, opened=self.now), " (its controller moved it in the background)")
            else:
                move = self.accept(move, f" ({how} the pod has gone)")
            age = self.now - move.opened
        landed = move.landed
        if left and move.replaced:
            move = self._follow_replacement(move)
        if move.state == "denied" and age > self.policy.settings.move_timeout:
            self._give_up(move, "denied", "a webhook denied the eviction, and the pod stayed")
        elif move.state == "evicted":
            if futile and not move.futile:
                move = self._mark_futile(
                    move, "no-gain", f"a replacement landed on {move.landed}, where it does not help"
                )
            self._conclude(move, left, judged and landed == move.landed)

    def _follow_evacuation(self, move: Move, pod: Pod) -> None:
        """It takes as long as it takes, once the pod's controller has said that it is under way."""
        if pod.evacuating:
            self.records.moves.put(replace(move, background="in-progress"))
        elif move.background == "in-progress" or REQUEST_EVICT_ONLY not in pod.annotations:
            self._give_up(move, "denied", "its controller gave up moving it in the background")
        elif self.now - move.opened > _EVACUATION_SECONDS:
            self._give_up(move, "denied", "its controller did not begin to move it in the background")

    def _follow_replacement(self, move: Move) -> Move:
        pod = self.cluster.pods.get(move.replacement)
        if pod is None or pod.terminating or pod.phase == "Failed":
            fresh = (each for each in self.cluster.owned_by[move.pod.owner_uid] if _could_replace(move, each))
            pod = min(fresh, key=lambda each: (each.created, each.name), default=None)
            for other in self.records.moves if pod else ():
                if pod and other.pod.owner_uid == pod.owner_uid:
                    self.records.moves.put(replace(other, known=(*other.known, pod.uid)))
        move = self.records.moves.rows[move.pod.uid]
        replacement, landed = (pod.uid, pod.node) if pod else ("", "")
        if (move.replacement, move.landed) != (replacement, landed):
            self.records.moves.put(move := replace(move, replacement=replacement, landed=landed))
        return move

    def _conclude(self, move: Move, left: bool, judged: bool) -> None:
        pod = self.cluster.pods.get(move.replacement)
        if pod and self._has_arrived(move):
            if judged:
                self.records.stalls.drop(None)
                self._close(move, "ready", f"its replacement {pod.name} is ready on {pod.node}")
        elif left and not pod and not self._expects_replacement(move):
            self._close(move, "not-replaced", "no replacement is expected")
        elif self.now - move.opened > self.policy.settings.move_timeout:
            if move.pod.ready:  # one that was broken before says nothing about the cluster
                earlier = self.records.stalls.rows.get(None)
                stalled = (*(earlier.replacements if earlier else ()), move.replacement)[-STALLS:]
                self.records.stalls.put(Timeouts(stalled, self.now))
            self._give_up(
                move,
                "timeout",
                f"a replacement was not ready within {format_duration(self.policy.settings.move_timeout)}",
            )

    def _expects_replacement(self, move: Move) -> bool:
        namespace = self.cluster.namespaces.get(move.pod.namespace)
        if not move.replaced or namespace is None or namespace.deleting:
            return False
        if move.ready_before is not None:
            return move.pod.owner_kind != "DaemonSet" or is_replaced(self.cluster, move.pod)
        state = health(self.cluster, move.pod, self.records.moves.rows)
        return state.desired is not None and state.ready < state.desired

    def _mark_futile(self, move: Move, reason: str, detail: str) -> Move:
        self.records.back_off(move.cause, self.now, detail)
        self.decisions.append(about_move(move, self.now, "futile", reason, detail))
        move = replace(move, futile=True)
        self.records.moves.put(move)
        return move

    def _give_up(self, move: Move, reason: str, detail: str) -> None:
        self._close(move if move.futile else self._mark_futile(move, reason, detail), reason, detail)

    def _close(self, move: Move, reason: str, detail: str) -> None:
        self.records.moves.drop(move.pod.uid)
        if move.ready_before and reason != "not-replaced":
            self.records.debts.put(ReadyDeficit(move.pod.owner_uid, move.ready_before, self.now + _DEBT_SECONDS))
        if move.futile:
            return
        outcome, clearing = about_move(move, self.now, "moved", reason, detail), self.records.clearing_of(move)
        if clearing and (clearing.hold or clearing.seats):
            self.records.clearings.put(replace(clearing, outcomes=(*clearing.outcomes, outcome)))
        else:
            self.decisions.append(outcome)


def _could_replace(move: Move, pod: Pod) -> bool:
    if pod.terminating or pod.phase == "Failed" or pod.uid in move.known or pod.created < move.newest_sibling:
        return False
    if pod.owner_kind == "StatefulSet":
        return pod.name == move.pod.name
    return pod.owner_kind != "DaemonSet" or pod.node == move.pod.node
