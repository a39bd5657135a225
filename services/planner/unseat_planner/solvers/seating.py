"""The solver for MakeRoomForPendingPods with steering: one plan for all the pods that have no room.

Each pod gets an atomic group that clears one node. Groups keep off each other's nodes and room, so they run side by
side. The plan is evaluated after every change to a move, so it is kept, checked and extended instead of made anew.
"""

import math
import sys
from collections.abc import Callable, Hashable
from functools import partial
from itertools import islice

from msgspec.structs import replace

from unseat.model import Pod
from unseat.scheduling.layout import Layout
from unseat_planner.placement.choice import can_steer, landing_for
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.atomic import exceeds_limits, is_blocked
from unseat_planner.solvers.base import Attempt, Group, Skipped, Step
from unseat_planner.solvers.chains import Chain
from unseat_planner.solvers.clearing import Clearing, ClearingSearch, OutOfWork
from unseat_planner.solvers.draft import Draft, rooms
from unseat_planner.solvers.pending import (
    NO_VICTIMS,
    gets_room,
    report_seat,
    still_pending,
    waits_its_turn,
    why_no_room,
)
from unseat_planner.solvers.seat import Kind
from unseat_planner.solvers.seating_memory import ROUND_SECONDS, KeptGroup, Memory, Round
from unseat_planner.strategies.base import owner_scope
from unseat_planner.strategies.make_room import POOL, MakeRoom, Need
from unseat_planner.victims.blockers import blocker, is_held_back
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_IDLE_SECONDS = 15  # a move that has been ready for so long is held back by the evictor, and others are planned
_NODES_PER_EVALUATION = 1000
_HEIRS_TRIED = 10
_PREDICTIONS, _PREDICTIONS_WHEN_EXPLAINING = 3, 8
_MOST_REPORTS = 500  # a published plan has no more findings

Predictor = Callable[[Layout, Pod], Attempt]


def solve(view: View, strategy: MakeRoom, predict: Predictor) -> list[Group | Skipped]:
    """`predict` makes room with victims that cannot be steered."""
    earlier = strategy.memory if isinstance(strategy.memory, Memory) else Memory(Round(view.now, view.cluster.edits))
    pending, strategy.memory = strategy.all_pending(view), None
    if not (pending or strategy.may_have_to_leave(view)):
        return []
    view.depend_on(dependencies.ANY_NODE, dependencies.POD_PLACEMENT)
    planner = _PoolPlanner(view, strategy, pending, earlier, predict)
    planner.plan()
    strategy.memory = planner.memory
    return planner.results


class _PoolPlanner:
    """One evaluation."""

    def __init__(
        self, view: View, strategy: MakeRoom, pending: list[Need], earlier: Memory, predict: Predictor
    ) -> None:
        self._view, self._strategy, self._earlier, self._predict = view, strategy, earlier, predict
        self._pending = {need.pod.uid: need for need in pending}
        self.memory = earlier.following(view.now, view.cluster.edits)
        self.results: list[Group | Skipped] = []
        self._draft = Draft.of(view, self._pending)
        self._waiting_owners = {need.pod.owner_uid for need in pending}
        self._begun = {move.group or move.pod.node for move in view.moves.values() if move.cause.scope == POOL}
        self._verdicts = dict(earlier.unseated)
        self._served: set[str] = set()  # the UIDs of pods that have a group or a seat
        self._seated: set[str] = set()  # of those, the ones that need no move
        self._owners_served: set[Hashable] = set()  # owners in conflicts of which one side is getting room
        self._held_up_kinds: set[Hashable] = set()
        self._ready_moves = self._planned_moves = self._work = 0
        self._predictions_left = _PREDICTIONS_WHEN_EXPLAINING if view.effort.reports_all else _PREDICTIONS
        self._failed_predictions: dict[Hashable, str] = {}  # by kind, why no room was found
        self._most_work = view.effort.room_work

    def plan(self) -> None:
        """Groups that have begun come first, then pods that must leave, then Pending pods in the scheduler's order."""
        view, memory = self._view, self.memory
        booked = {move.replacement for move in view.moves.values() if move.target}
        for pod in view.cluster.on_node[""]:
            if pod.nominated in view.cluster.nodes and pod.active and pod.uid not in booked:
                self._draft = self._draft.book(replace(pod, node=pod.nominated))
        self._read_nodes()
        self._finish_begun_groups()
        self._serve_leavers()
        for uid, need in self._pending.items():
            if uid not in self._served and not self._serve(need):
                self._report_unseated(need)
        memory.round.work += self._work
        view.work += self._work
        view.record.blocked = bool(memory.groups) and not memory.is_moving
        if memory.is_unfinished:
            view.has_reached(view.now + 0.01)
        elif memory.round.settled and memory.round.edits != view.cluster.edits:
            view.has_reached(max(view.now + 1, memory.round_ends_at))  # it has gone by what may be out of date

    def _read_nodes(self) -> None:
        """Has the cluster add up some more nodes' requests, which takes too long to do at once in a large one."""
        cluster, memory = self._view.cluster, self.memory
        if (
            self._view.effort.reports_all
            or len(cluster.nodes) <= _NODES_PER_EVALUATION
            or memory.nodes_read == sys.maxsize
        ):
            memory.nodes_read = sys.maxsize
            return
        names = list(islice(cluster.nodes, memory.nodes_read, memory.nodes_read + _NODES_PER_EVALUATION))
        for name in names:
            cluster.usage(name)
        if not names:
            rooms(cluster)
        memory.nodes_read = memory.nodes_read + len(names) if names else sys.maxsize
        self._work += self._most_work + 1

    def _search_for(self, need: Need) -> ClearingSearch:
        search = ClearingSearch(self._view, self._strategy.rule, need.newcomer, partial(can_steer, self._view))
        search.chains.waiting_owners = self._waiting_owners
        return search

    def _kind(self, need: Need) -> Hashable:
        return Kind.of(self._draft.layout, need.newcomer), need.violation and need.pod.owner_uid

    def _remaining(self, clearing: Clearing) -> int:
        pods = (self._view.cluster.pods.get(move.uid) for move in clearing.moves)
        return sum(pod is not None and self._view.layout.stays(pod) for pod in pods)

    def _finish_begun_groups(self) -> None:
        """The scheduler gives a node to whichever pod it tries first, so a group may pass to another Pending pod."""
        orphans, untouched = [], set()
        for uid, kept in self._earlier.groups.items():
            if self._remaining(kept.clearing) == len(kept.clearing.moves):
                untouched.add(uid)
                continue
            need = self._pending.get(uid) or self._strategy.departure(self._view, uid)
            if not (need and self._resume(need, kept)):
                orphans.append(kept)
        for kept in orphans:
            uids = sorted((uid for uid in self._pending if uid not in self._served), key=untouched.__contains__)
            if not any(self._resume(self._pending[uid], kept) for uid in islice(uids, _HEIRS_TRIED)):
                self._begun.add(kept.clearing.node)
                for ranking in self.memory.round.rankings.values():
                    ranking.pop(kept.clearing.node, None)

    def _serve_leavers(self) -> None:
        """Makes room for those that have none now. If several count on the same room, the rest get their turn later."""
        view, settled, seats = self._view, self.memory.round.settled, []
        for uid in self._strategy.may_have_to_leave(view):
            if uid in self._served or uid in settled:
                continue
            if self._work > self._most_work / 2 and uid not in self._earlier.groups:
                self.memory.is_unfinished = True
                continue
            self._work += 15
            need = self._strategy.departure(view, uid)
            if need is None or self._is_held_up([need.pod]):  # nothing moves for a pod that could not follow
                settled.add(uid)
            elif node := self._search_for(need).roomy_node(self._draft):
                settled.add(uid)
                seats.append(replace(need.newcomer, node=node))
            elif self._owners_served.isdisjoint(need.conflicting_owners):
                self._serve(need)
        for pod in seats:
            self._draft = self._draft.book(pod)

    def _serve(self, need: Need) -> bool:
        """Gives the pod a seat that is free, or the group that it had, or a new one. False if it gets none."""
        uid, kept, this_round = need.pod.uid, self._earlier.groups.get(need.pod.uid), self.memory.round
        if not kept:
            effort = self._view.effort
            is_full = self._ready_moves >= effort.ready_groups or self._planned_moves >= effort.planned_moves
            if uid in this_round.settled or (is_full and not self._view.effort.reports_all):
                return False
            if self._work > self._most_work:
                self.memory.is_unfinished = True
                return False
        search = self._search_for(need)
        if search.shape not in this_round.indexed:
            this_round.indexed.add(search.shape)
            self._work += len(self._view.cluster.nodes) // 2
        if node := search.free_node(self._draft):
            self._take_seat(need, node)
        elif not (kept and self._remaining(kept.clearing) == len(kept.clearing.moves) and self._resume(need, kept)):
            self._find_group(need, search)
        self._work += 5 + search.chains.work
        return uid in self._served

    def _take_seat(self, need: Need, node: str) -> None:
        self._served.add(need.pod.uid)
        self._seated.add(need.pod.uid)
        self._draft = self._draft.book(replace(need.newcomer, node=node))
        if not need.violation:
            self._draft = self._draft.close(node)
            self.results += report_seat(self._view, self._strategy.cause(POOL), need.pod, node)

    def _find_group(self, need: Need, search: ClearingSearch) -> None:
        kind, this_round, clearing = self._kind(need), self.memory.round, None
        if kind in self._held_up_kinds:  # the best choice for a like pod is held up, so the next best would be too
            self._verdicts.pop(need.pod.uid, None)
            return
        if kind not in this_round.settled:
            search.chains.chain_lengths = this_round.chain_lengths
            search.chains.rivals = [each.pod for uid, each in self._pending.items() if uid not in self._seated]
            try:
                clearing = search.cheapest(
                    self._draft,
                    this_round.rankings.setdefault(kind, {}),
                    self._begun,
                    len(self._pending.keys() - self._served - {need.pod.uid}),
                    self._most_work - self._work,
                    lambda clearing: self._is_usable(need, search, clearing),
                )
            except OutOfWork:
                self.memory.is_unfinished = True
                return
            finally:
                this_round.unsteered.update([kind] if search.chains.met_unsteered else ())
        if clearing and (chain := search.check(self._draft, clearing)):
            group = self._group(need, chain, clearing.node)
            is_held_up = self._is_held_up([step.violation.pod for step in group.steps])
            self._add(need, search, chain, group, KeptGroup(clearing, len(group.steps), is_held_up, self._view.now))
        else:
            this_round.settled.update((kind, need.pod.uid))
            self._verdicts[need.pod.uid] = kind in this_round.unsteered

    def _is_usable(self, need: Need, search: ClearingSearch, clearing: Clearing) -> bool:
        """For a pod that must leave, its own strategy has to evict it once the chain is done."""
        chain = search.check(self._draft, clearing)
        if not (chain and need.violation and need.strategy):
            return chain is not None
        if search.chains.is_contested(chain.draft, clearing.node):
            return False
        landing = landing_for(Goal(self._view, need.strategy, owner_scope(need.pod)), need.violation)
        placement = landing.place(self._view.vacated(chain.draft.layout), need.violation)
        return bool(placement and placement.target)

    def _resume(self, need: Need, kept: KeptGroup) -> bool:
        """Adds an earlier group to the plan, unless it no longer works, or is held up and another may do better."""
        view, search = self._view, self._search_for(need)
        if not (chain := search.check(self._draft, kept.clearing)):
            return False
        group = self._group(need, chain, kept.clearing.node)
        is_held_up = self._is_held_up([step.violation.pod for step in group.steps])
        if is_held_up and (
            not kept.is_held_up or self._earlier.round.is_cheap or view.has_reached(kept.since + ROUND_SECONDS)
        ):
            return False
        if (len(group.steps), is_held_up) != (kept.remaining, kept.is_held_up):
            kept = KeptGroup(kept.clearing, len(group.steps), is_held_up, view.now)
        self._add(need, search, chain, group, kept)
        return True

    def _is_held_up(self, pods: list[Pod]) -> bool:
        """Whether one of the pods waits for something other than the moves that are under way."""
        view = self._view
        return bool(pods) and (exceeds_limits(view, pods) or any(is_held_back(view, pod) for pod in pods))

    def _group(self, need: Need, chain: Chain, node: str) -> Group:
        view, steps = self._view, []
        for index, move in enumerate(chain.moves):
            if (pod := view.cluster.pods.get(move.uid)) and view.layout.stays(pod):
                earlier = Chain(chain.draft, chain.moves[:index]).pods_leaving(move.target)
                violation = self._strategy.violation_for(need, pod, "" if move.source == node else move.beneficiary)
                steps.append(Step(violation, move.target, steer=True, after=tuple(each.uid for each in earlier)))
        steps.sort(key=lambda step: -view.refused.get(step.violation.pod.uid, 0))  # so that no other goes in vain
        settles_at = self._strategy.settles_at(view, need)
        return Group(
            tuple(steps),
            -math.inf if len(steps) < len(chain.moves) else settles_at,
            atomic=True,
            hold=not need.violation,
            pending_uid="" if need.violation else need.pod.uid,
            node=node,
        )

    def _add(self, need: Need, search: ClearingSearch, chain: Chain, group: Group, kept: KeptGroup) -> None:
        view = self._view
        if kept.is_held_up:
            self._held_up_kinds.add(self._kind(need))
        else:
            self.memory.is_moving = True
            self._planned_moves += len(group.steps)
            ready = sum(not (step.after or blocker(view, step.violation.pod)) for step in group.steps)
            if ready and not view.has_reached(max(kept.since, group.settles_at) + _IDLE_SECONDS):
                self._ready_moves += ready
        self._draft = search.commit(chain, group.node)
        self._served.add(need.pod.uid)
        self._owners_served |= need.conflicting_owners
        self.memory.groups[need.pod.uid] = kept
        self.results += [group] if group.steps else []
        if not need.violation:
            self.results += gets_room(view, need.pod, group, group.node)

    def _report_unseated(self, need: Need) -> None:
        """Until a search for the pod has ended, the verdict of its last one stands."""
        uid = need.pod.uid
        may_predict = self._verdicts.get(uid)
        if may_predict is not None:
            self.memory.unseated[uid] = may_predict
        if len(self.results) >= _MOST_REPORTS and not self._view.effort.reports_all:
            return
        if may_predict is False:
            self.results.append(still_pending(self._view, need.pod, NO_VICTIMS))
        elif may_predict and (why := self._failed_predictions.get(self._kind(need))):
            self.results.append(still_pending(self._view, need.pod, why))
        elif not (may_predict and self._predictions_left and self._add_predicted(need)):
            self._strategy.settles_at(self._view, need)  # its timer runs while it waits its turn
            self.results.append(waits_its_turn(need.pod))

    def _add_predicted(self, need: Need) -> bool:
        """Falls back on victims whose landing is predicted, one group at a time. False if the pod has to wait."""
        self._predictions_left -= 1
        attempt = self._predict(self._draft.layout, need.pod)
        if not attempt.layout:
            why = self._failed_predictions[self._kind(need)] = why_no_room(attempt)
            self.results += (still_pending(self._view, need.pod, why), *attempt.skipped)
            return True
        (group,) = attempt.groups
        if (node := group.steps[0].violation.pod.node) in self._draft.closed:
            return False
        self.results.append(group._replace(settles_at=self._strategy.settles_at(self._view, need)))
        self.results += gets_room(self._view, need.pod, group, node)
        self._predictions_left = 0
        self.memory.is_moving |= not is_blocked(self._view, group)
        chain = Chain(self._draft)
        for step in group.steps:
            chain = chain.then(step.violation.pod, step.target or "", need.pod.path)
        self._draft = self._search_for(need).commit(chain, node)
        return True
