"""One plan for all the pods of a scope that have no room.

Each pod gets an atomic group that clears one node, and groups keep off each other's nodes and room. The plan is
evaluated after every change to a move, so it is kept, checked and extended instead of made anew.
"""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice

from msgspec.structs import replace

from unseat.model import Pod
from unseat.rules.limits import exceeds_limits
from unseat.scheduling.filters import Filters
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import covers, rooms
from unseat_planner.solvers.base import Group, Skipped, Step
from unseat_planner.solvers.make_room import reports
from unseat_planner.solvers.make_room.candidates import CandidateSearch, OutOfWork, still_to_make
from unseat_planner.solvers.make_room.kinds import Kind
from unseat_planner.solvers.make_room.mover import Context, Mover
from unseat_planner.solvers.make_room.reservations import Chain, Reservations
from unseat_planner.solvers.make_room.state import CACHE_SECONDS, Failure, KeptGroup, SearchCache, SearchState
from unseat_planner.strategies.make_room import Need
from unseat_planner.victims.blockers import blocker, is_held_back
from unseat_planner.view.forecasts import layout_with_pending

_IDLE_SECONDS = 15  # a move that has been ready for so long is held back by the evictor, and others are planned
_NODES_PER_EVALUATION = 1000  # whose requests are added up for the first time, which takes some 20 ms
_HEIRS_TRIED = 10  # for a group whose pod has gone; like pods fail alike
_MOST_REPORTS = 500  # a published plan has no more findings


class RoomPlan:
    """One evaluation. The first of the `movers` that can make room for a pod does."""

    def __init__(self, context: Context, movers: Sequence[type[Mover]], pending: list[Need]) -> None:
        view, strategy = context.view, context.strategy
        self._context, self._view, self._strategy, self._movers = context, view, strategy, movers
        self._cause, self._pending = strategy.cause(context.scope), {need.pod.uid: need for need in pending}
        earlier = strategy.state_of(context.scope)
        self._earlier: SearchState = earlier or SearchState(SearchCache(view.now, view.cluster.edits))
        self._state = self._earlier.following(view.now, view.cluster.edits)
        self._cache, self._verdicts = self._state.cache, dict(self._earlier.verdicts)
        context.rivals = {need.pod.uid: need.pod for need in pending}
        context.unserved, context.chain_lengths = set(self._pending), self._cache.chain_lengths
        self._start = self._reserved = Reservations.of(view, self._first_layout())
        self._begun = {move.group_node for move in view.moves.values() if move.cause == self._cause}
        self._results: list[Group | Skipped] = []
        self._served: set[str] = set()  # the UIDs of pods that have a group, or room without one
        self._owners_served: set[Hashable] = set()  # owners that are getting room, or whose rival in a conflict is
        self._held_up_kinds: set[Kind] = set()
        self._failures = defaultdict[Kind, dict[Kind, Failure]](dict)  # by the kind without its requests
        for kind, failure in self._cache.failures.items():
            self._failures[kind._replace(requests=())][kind] = failure
        self._ready_moves = self._planned_moves = 0
        self._spent = Counter[type[Mover]]()  # the first mover is also charged for all that is no search
        self.stuck_victims: list[tuple[Need, Skipped]] = []  # each in the way of the best choice for a pod

    def _first_layout(self) -> Layout:
        """The open moves, and the unscheduled pods whose room is taken before any victim's replacement has a turn."""
        view = self._view
        if not self._movers[0].side_by_side:  # nothing reserves room for its victims
            return layout_with_pending(view)
        # A replacement that has found no node has no use for its move's booking.
        lost = [move.pod for move in view.moves.values() if move.needs_room and move.replacement in self._pending]
        layout = view.layout.without_booked({pod.successor_uid() for pod in lost}) if lost else view.layout
        booked = {move.replacement for move in view.moves.values() if move.target}
        for pod in view.cluster.on_node[""]:
            if pod.nominated in view.cluster.nodes and pod.active and pod.uid not in booked:
                layout = layout.book(replace(pod, node=pod.nominated))
        return layout

    def make(self, leavers: list[str]) -> list[Group | Skipped]:
        """Groups that have begun come first, then pods that must leave, then Pending pods in the scheduler's order."""
        view, state = self._view, self._state
        for pod in self._start.layout.booked:
            if pod.uid in self._pending:
                self._note_room(self._pending[pod.uid], pod.node)
        self._read_nodes()
        self._finish_begun_groups()
        self._serve_leavers(leavers)
        for uid, need in self._pending.items():
            if uid not in self._served:
                self._serve(need)
            if uid not in self._served:
                self._report_unserved(need)
        self._cache.work += self._spent.total()
        view.work += self._spent.total()
        if state.is_unfinished:
            view.requeue_at(view.now + 0.01)
        elif self._cache.settled and self._cache.edits != view.cluster.edits:
            view.requeue_at(max(view.now + 1, state.cache_expires_at))  # it has gone by what may be out of date
        self._strategy.keep_state(self._context.scope, state)
        return self._results

    @property
    def _work_left(self) -> int:
        return self._movers[0].allowance(self._view, self._spent[self._movers[0]])

    def _charge(self, work: int) -> None:
        self._spent[self._movers[0]] += work

    def _read_nodes(self) -> None:
        """Has the cluster add up some more nodes' requests, which takes too long to do at once in a large one."""
        view, cluster, state = self._view, self._view.cluster, self._state
        at_once = not (view.effort.follows_changes and self._movers[0].side_by_side)
        if at_once or len(cluster.nodes) <= _NODES_PER_EVALUATION or state.nodes_read == sys.maxsize:
            state.nodes_read = sys.maxsize
            return
        names = list(islice(cluster.nodes, state.nodes_read, state.nodes_read + _NODES_PER_EVALUATION))
        for name in names:
            cluster.usage(name)
        if not names:
            rooms(cluster).ordered()
        state.nodes_read = state.nodes_read + len(names) if names else sys.maxsize
        self._charge(self._work_left + 1)

    def _has_begun(self, kept: KeptGroup) -> bool:
        return len(still_to_make(self._view, kept.moves)) < len(kept.moves)

    def _finish_begun_groups(self) -> None:
        """The scheduler gives a node to whichever pod it tries first, so a group may pass to another Pending pod."""
        orphans, untouched = [], set()
        for uid, kept in self._earlier.groups.items():
            if not self._has_begun(kept):
                untouched.add(uid)
            elif uid not in self._served:
                need = self._pending.get(uid) or self._strategy.departure(self._view, uid)
                if not (need and self._resume(need, kept)):
                    orphans.append(kept)
        for kept in orphans:
            uids = sorted((uid for uid in self._pending if uid not in self._served), key=untouched.__contains__)
            if not any(self._resume(self._pending[uid], kept) for uid in islice(uids, _HEIRS_TRIED)):
                self._begun.add(kept.node)
                for ranking in self._cache.rankings.values():
                    ranking.pop(kept.node, None)

    def _serve_leavers(self, leavers: list[str]) -> None:
        """Makes room for those that have none now. If several count on the same room, the rest get their turn later."""
        view, settled, with_room = self._view, self._cache.settled, []
        for uid in leavers:
            if uid in self._served or uid in settled:
                continue
            if self._work_left < view.effort.room_work / 2 and uid not in self._earlier.groups:
                self._state.is_unfinished = True  # the other half is for Pending pods
                continue
            self._charge(15)
            need = self._strategy.departure(view, uid)
            if need is None or self._is_held_up([need.pod]):  # nothing moves for a pod that could not follow
                settled.add(uid)
            elif node := self._search(need, self._movers[0]).roomy_node(self._reserved):
                settled.add(uid)
                with_room.append((need.newcomer, node))
            elif self._owners_served.isdisjoint(need.conflicting_owners):
                self._serve(need)
        for pod, node in with_room:
            self._reserved = self._reserved.book(pod, node)

    def _search(self, need: Need, mover: type[Mover]) -> CandidateSearch:
        return CandidateSearch(mover(self._context, need))

    def _serve(self, need: Need) -> None:
        """Gives the pod room that is free, or the group that it had, or a new one, if it can."""
        effort, kept = self._view.effort, self._earlier.groups.get(need.pod.uid)
        if not kept:
            is_full = self._ready_moves >= effort.ready_groups or self._planned_moves >= effort.planned_moves
            if need.pod.uid in self._cache.settled or is_full:
                return
            if self._work_left < 0:
                self._state.is_unfinished = True
                return
        kind, search = Kind.of(self._reserved.layout, need), self._search(need, self._movers[0])
        if (kind.filters, kind.requests) not in self._cache.indexed:
            self._cache.indexed.add((kind.filters, kind.requests))
            self._charge(len(self._view.cluster.nodes) // 2)
        node = search.free_node(self._reserved)
        self._charge(5 + search.mover.work)
        if node:
            self._reserved = self._reserved.book(need.newcomer, node)
            self._note_room(need, node)
        elif not (kept and not self._has_begun(kept) and self._resume(need, kept)):
            self._find_group(need, kind)

    def _note_room(self, need: Need, node: str) -> None:
        """For a pod that is booked on a node which takes it without further moves."""
        self._note_served(need)
        self._context.rivals.pop(need.pod.uid, None)
        if not need.violation:
            self._reserved = self._reserved.close(node)
            self._results += reports.has_room(self._view, self._cause, need.pod, node)

    def _note_served(self, need: Need) -> None:
        self._served.add(need.pod.uid)
        self._context.unserved.discard(need.pod.uid)

    def _find_group(self, need: Need, kind: Kind) -> None:
        uid, cache = need.pod.uid, self._cache
        if kind in self._held_up_kinds:  # the best choice for a like pod is held up, so the next best would be too
            self._verdicts.pop(uid, None)
            return
        alike, wanted = self._failures[kind._replace(requests=())], dict(kind.requests)
        for smaller, failure in alike.items():
            if covers(wanted, dict(smaller.requests)):
                self._verdicts[uid] = failure
                cache.settled.update([uid] if smaller in cache.failures else ())
                return
        try:
            if self._search_for_group(need, kind):
                return
            has_ended = True
        except OutOfWork:
            has_ended, self._state.is_unfinished = False, True
        obstacle = cache.obstacles.get(kind)
        # Forecasts for every node of a large cluster take minutes, so a victim's refusal is reported meanwhile.
        if has_ended or (obstacle and obstacle.refusal):
            self._verdicts[uid] = alike[kind] = Failure(uid, obstacle, after_others=bool(self._state.groups))
        if has_ended:
            cache.failures[kind] = alike[kind]
            cache.settled.add(uid)

    def _search_for_group(self, need: Need, kind: Kind) -> bool:
        """Adds the cheapest group for the pod to the plan, if there is one. It may raise OutOfWork."""
        cache = self._cache
        if Filters(self._reserved.layout, need.newcomer).blanket_refusal:
            return False
        for mover_type in self._movers:
            search = self._search(need, mover_type)
            mover, ranking = search.mover, cache.rankings.setdefault((kind, mover_type), {})
            allowance = mover_type.allowance(self._view, self._spent[mover_type])
            try:
                chain = search.cheapest(self._reserved, ranking, self._begun, allowance)
            finally:
                self._spent[mover_type] += mover.work
                cache.note(kind, mover)
            if chain:
                cache.obstacles.pop(kind, None)
                self._add(need, chain, self._keep(mover_type, chain))
                return True
            if need.violation or kind not in cache.unsteered:
                break
        return False

    def _keep(self, mover: type[Mover], chain: Chain) -> KeptGroup:
        pods = [self._view.cluster.pods[move.uid] for move in still_to_make(self._view, chain.moves)]
        return KeptGroup(mover, chain.node, chain.moves, len(pods), self._is_held_up(pods), self._view.now)

    def _resume(self, need: Need, earlier: KeptGroup) -> bool:
        """Adds an earlier group to the plan, unless it no longer works, or is held up and another may do better."""
        if not (chain := self._search(need, earlier.mover).check(self._reserved, earlier.node, earlier.moves)):
            return False
        kept = self._keep(earlier.mover, chain)
        if kept.is_held_up and not earlier.is_held_up:
            return False
        if kept.is_held_up and (self._earlier.cache.is_cheap or self._view.has_reached(earlier.since + CACHE_SECONDS)):
            return False
        is_unchanged = (kept.remaining, kept.is_held_up) == (earlier.remaining, earlier.is_held_up)
        self._add(need, chain, kept._replace(since=earlier.since) if is_unchanged else kept)
        return True

    def _is_held_up(self, pods: list[Pod]) -> bool:
        """Whether one of the pods waits for something other than the moves that are under way."""
        return exceeds_limits(self._view.policy, pods) or any(is_held_back(self._view, pod) for pod in pods)

    def _add(self, need: Need, chain: Chain, kept: KeptGroup) -> None:
        """Adds the chain's group, and keeps later groups off the nodes that it clears and fills."""
        view, group = self._view, self._group(need, chain, kept)
        if kept.is_held_up:
            self._held_up_kinds.add(Kind.of(self._reserved.layout, need))
        else:
            self._count_moves(group, kept)
        reserved = chain.reserved.book(need.newcomer, chain.node)
        reserved = reserved.close(chain.node, *(move.source for move in chain.moves))
        self._reserved = reserved.expect(move.target for move in still_to_make(view, chain.moves))
        self._note_served(need)
        self._owners_served |= need.conflicting_owners if need.violation else {need.pod.owner_uid}
        self._state.groups[need.pod.uid] = kept
        self._results += [group] if group.steps else []
        if not need.violation:
            self._results += reports.gets_room(view, need.pod, group)

    def _count_moves(self, group: Group, kept: KeptGroup) -> None:
        """Counts towards the number of moves at which the plan is long enough."""
        view = self._view
        self._state.is_moving = True
        if not kept.mover.side_by_side:
            self._ready_moves += 1
            return
        if not view.effort.follows_changes:
            return
        self._planned_moves += len(group.steps)
        ready = sum(not (step.after or blocker(view, step.violation.pod)) for step in group.steps)
        if ready and not view.has_reached(max(kept.since, group.settles_at) + _IDLE_SECONDS):
            self._ready_moves += ready

    def _group(self, need: Need, chain: Chain, kept: KeptGroup) -> Group:
        view, steps = self._view, []
        for move in still_to_make(view, chain.moves):
            before = chain._replace(moves=chain.moves[: chain.moves.index(move)])
            after = tuple(pod.uid for pod in before.pods_leaving(move.target))
            successor_of = "" if move.source == chain.node else move.beneficiary
            violation = self._strategy.violation_for(need, view.cluster.pods[move.uid], successor_of)
            steps.append(Step(violation, move.target, move.room, move.steer, after))
        steps.sort(key=lambda step: -view.refused.get(step.violation.pod.uid, 0))  # so that no other goes in vain
        settles_at = self._strategy.settles_at(view, need)
        return Group(
            tuple(steps),
            -math.inf if self._has_begun(kept) else settles_at,
            queued=not (kept.mover.side_by_side or self._could_go_first(need, kept)),
            atomic=True,
            hold=not need.violation,
            pending_uid="" if need.violation else need.pod.uid,
            node=chain.node,
        )

    def _could_go_first(self, need: Need, kept: KeptGroup) -> bool:
        """Whether the group works without the earlier ones, which the evictor may skip, and follows no sibling's."""
        if need.pod.owner_uid in self._owners_served:
            return False
        if not self._state.groups:
            return True
        return bool(self._search(need, kept.mover).check(self._start, kept.node, kept.moves))

    def _report_unserved(self, need: Need) -> None:
        view, failure = self._view, self._verdicts.get(need.pod.uid)
        if failure:
            self._state.verdicts[need.pod.uid] = failure
        if len(self._results) >= _MOST_REPORTS and not view.effort.reports_all:
            return
        if not failure:
            self._results.append(reports.waits_its_turn(view, self._strategy, need))
            return
        self._results.append(reports.still_pending(view, need.pod, failure))
        if failure.pending_uid == need.pod.uid and failure.obstacle:
            victim, refusal = failure.obstacle
            if refusal and victim.uid in view.cluster.pods:
                self.stuck_victims.append((need, Skipped(self._strategy.violation_for(need, victim), refusal)))
