"""What strategies and solvers see of the cluster at one moment."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import islice

from unseat import terms
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.spread import spread_rules
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import (
    Health,
    counts_as_ready_until,
    health,
    workload_of,
)
from unseat.disruption import stranding_refusal
from unseat.messages import Cause, Move
from unseat.model import Pod
from unseat.policy.rules import Policy, Rule
from unseat.policy.windows import next_change, window_refusal
from unseat.protections import protection
from unseat.reasons import Reason, Refusal
from unseat.scheduling.forecast import Forecast, forecast, forecast_replacement, forecast_surge
from unseat.scheduling.layout import Layout
from unseat.scheduling.preemption import may_preempt, preemption_refusal
from unseat.scheduling.waiting import with_waiting_pods
from unseat.selectors import EVERYTHING
from unseat.surge import SurgeRules
from unseat.surge.exclusions import repels_itself
from unseat_planner.view import dependencies
from unseat_planner.view.effort import FORECAST_WORK, SERVICE, Effort
from unseat_planner.view.recent import RECENT_SECONDS, RecentMoves
from unseat_planner.view.recording import EvaluationRecorder

NODES_NAMED = 8
_IMPROVABLE = "improvable"  # the timer of a scope in which some move would help


class View(EvaluationRecorder):
    """The cluster, the open moves and the time, for one reconcile.

    Its methods add what they read to `record`, so that the scope is evaluated again when that changes.
    """

    def __init__(
        self,
        policy: Policy,
        cluster: Cluster,
        moves: Mapping[str, Move],
        refused: Mapping[str, float],
        now: float,
        effort: Effort = SERVICE,
        recent: RecentMoves | None = None,
        unsteered: Mapping[str, float] | None = None,
    ) -> None:
        """`refused` is the engine's, lapsed entries included."""
        super().__init__(now, effort)
        self._recent, self.refused, self.unsteered = recent or RecentMoves(), refused, unsteered or {}
        self.policy, self.cluster, self.moves = policy, cluster, moves
        self.surge_rules = SurgeRules(cluster, policy, moves, now)
        self._replicas_read: dict[str, tuple[dependencies.Replicas, ...]] = {}  # by UID; it is asked for very often

    @cached_property
    def layout(self) -> Layout:
        """The cluster as it will be once the open moves are done."""
        return Layout.with_moves(self.cluster, self.moves.values())

    def balance_settles_at(self) -> float:
        """When balancing may start. Ask only while a move is possible, so that a new node is not filled at once."""
        return self.settles_at(_IMPROVABLE, self.policy.settings.balance_settle)

    def keep_balance_timer(self) -> None:
        """Keeps the timer of `balance_settles_at` running, although no move is planned now."""
        self.keep_timers([_IMPROVABLE])

    def moves_of(self, cause: Cause) -> list[tuple[Move, float]]:
        """The cause's open and recent moves, each with when it ended, which is infinity for an open one."""
        recent = [
            each for each in self._recent if each[0].cause == cause and not self.has_reached(each[1] + RECENT_SECONDS)
        ]
        return recent + [(move, math.inf) for move in self.open_moves(cause)]

    def sources_of(self, cause: Cause) -> set[str]:
        """The nodes that the cause's open and recent moves have left."""
        return {*self._recent_nodes(self._recent.sources, cause), *(each.pod.node for each in self.open_moves(cause))}

    def targets_of(self, cause: Cause) -> set[str]:
        """The nodes that the cause's open and recent moves go to, unless they were futile."""
        heading = (move.landed or move.target or "" for move in self.open_moves(cause) if not move.futile)
        return {*self._recent_nodes(self._recent.targets, cause), *heading}

    def open_moves(self, cause: Cause) -> list[Move]:
        self.depend_on(dependencies.POD_PLACEMENT)
        return [move for move in self.moves.values() if move.cause == cause and move.displaces]

    def has_terminating_victim(self, cause: Cause) -> bool:
        """Whether the pod of one of the cause's recent moves is still there."""
        self.depend_on(dependencies.POD_PLACEMENT)
        recent = filter(None, map(self._recent.get, self.cluster.terminating))
        return any(move.cause == cause and not self.has_reached(ended + RECENT_SECONDS) for move, ended in recent)

    def _recent_nodes(self, tallies: Mapping[Cause, Iterable[str]], cause: Cause) -> Iterable[str]:
        if cause in tallies:
            self.requeue_at(self._recent.next_expiry)
        return tallies.get(cause, ())

    def nodes_by(self, node_property: dependencies.NodeProperty, per_node: bool) -> NodeIndex:
        """The nodes, grouped by a property. See NodeValues for `per_node`."""
        self.depend_on(dependencies.NodeValues(node_property, per_node))
        return self.cluster.node_indexes.get(node_property, node_property.value)

    def depend_on_replicas(self, pod: Pod) -> None:
        if not (read := self._replicas_read.get(pod.uid)):
            uids = pod.owner_uid, workload_of(self.cluster, pod).uid
            read = self._replicas_read[pod.uid] = tuple(map(dependencies.Replicas, uids))
        self.record.dependencies.update(read)

    def owner_kinds(self, pod: Pod) -> tuple[str, ...]:
        """The kinds of the pod's owners and, for a ReplicaSet's pod, of its controller, such as Deployment."""
        if pod.owner_kind != "ReplicaSet":
            return pod.owner_kinds
        self.depend_on(dependencies.Replicas(pod.owner_uid))
        return (*pod.owner_kinds, workload_of(self.cluster, pod).kind)

    def is_owned_by(self, pod: Pod, kinds: Collection[str]) -> bool:
        return bool(kinds) and any(kind in kinds for kind in self.owner_kinds(pod))

    def health(self, pod: Pod) -> Health:
        """The replica counts of the pod's workload, without the pods that are being moved."""
        self.depend_on_replicas(pod)
        state = self.layout.remember(
            ("health", pod.owner_uid), lambda: health(self.cluster, pod, self.layout.leaving, self.now)
        )
        self.requeue_at(state.changes_at)
        return state

    def refused_until(self, pod: Pod) -> float:
        """Until when the pod is passed over because its eviction failed, or 0. Sorts the latest failure last."""
        until = self.refused.get(pod.uid, 0)
        return 0 if not until or self.has_reached(until) else until

    @cached_property
    def denied(self) -> frozenset[str]:
        """The UIDs of pods that count as gone for their open move, but may stay, since a webhook denied it."""
        moves = (move for move in self.moves.values() if move.state == "denied" and not move.background)
        pods = (self.cluster.pods.get(move.pod.uid) for move in moves)
        return frozenset(pod.uid for pod in pods if pod and pod.active)

    def vacated(self, layout: Layout) -> Layout:
        """What a Pending pod meets once the pods that are on their way out have gone, but for those `keeping_room`."""
        later = layout.vacated()
        if not (keeping := self.keeping_room):
            return later
        return Layout(self.cluster, later.leaving, later.gone - keeping, later.booked, later.held)

    @property
    def keeping_room(self) -> frozenset[str]:
        """The UIDs of pods that should be on their way out, but whose room nothing may count on."""
        stuck = self.stuck_terminating
        return self.denied.union(stuck) if stuck else self.denied

    @property
    def stuck_terminating(self) -> Mapping[str, Pod]:
        """By UID, the pods that still hold room well after their grace period."""

        def find() -> dict[str, Pod]:
            self.depend_on(dependencies.POD_PLACEMENT)
            timeout, pods = self.policy.settings.move_timeout, self.cluster.terminating.items()
            return {uid: pod for uid, pod in pods if pod.node and self.has_reached(pod.stuck_at(timeout))}

        return self.cached("stuck terminating", find)

    def may_not_stop(self, pod: Pod) -> bool:
        """Whether a pod of the same owner or node is stuck terminating, so that this one may well get stuck too."""

        def find() -> set[str]:
            return {key for each in self.stuck_terminating.values() for key in (each.owner_uid, each.node)}

        return not self.cached("owners and nodes of stuck pods", find).isdisjoint((pod.owner_uid, pod.node))

    def protection(self, rule: Rule, pod: Pod) -> Refusal | None:
        """Why the rule may never evict the pod as it is now, or None."""
        self.depend_on(
            dependencies.PROTECTIONS, dependencies.NodeObject(pod.node), dependencies.NamespaceObject(pod.namespace)
        )
        if self.policy.settings.surge or (pod.claims and "PodsWithPVC" in rule.protections):
            self.depend_on(dependencies.NamespaceContents(pod.namespace))
        if "PodsWithoutPDB" in rule.protections:
            self.depend_on(dependencies.Budgets(pod.namespace))

        def replicas() -> int:
            self.depend_on_replicas(pod)
            return self.layout.remember(("replicas", pod.owner_uid), lambda: self._replicas(pod.owner_uid))

        refusal = protection(self.cluster, rule, pod, self.now, lambda: replicas() + self.surges(pod))
        if refusal and refusal.reason is Reason.MIN_REPLICAS and replicas() + 1 == rule.evictor.min_replicas:
            return (
                Refusal(refusal.reason, refusal.detail + self.surge_rules.why_not(pod))
                if self._needs_surge(pod)
                else refusal
            )
        self.requeue_at(refusal.until if refusal else terms.next_window_change(self.cluster, pod, self.now))
        return refusal or self.surge_rules.unreadable(pod) or self._last_pod(pod) or self._stranding(pod)

    def _last_pod(self, pod: Pod) -> Refusal | None:
        if self.policy.settings.last_pod == "spare" and self._is_last(pod) and self._needs_surge(pod):
            return self.surge_rules.last_pod_refusal(pod)
        return None

    def _is_last(self, pod: Pod) -> bool:
        self.depend_on_replicas(pod)
        if (pod.template.priority or 0) < 0:  # a Service decides whether it is a placeholder
            self.depend_on(dependencies.NamespaceContents(pod.namespace))
        self.requeue_at(counts_as_ready_until(pod))
        return self.surge_rules.is_last(pod)

    def is_open(self, rule: Rule) -> bool:
        """Whether the rule's profile may evict at this time of day."""
        if not rule.windows:
            return True

        def look() -> bool:
            self.requeue_at(next_change(rule.windows, self.now))
            return not window_refusal(rule.windows, self.now)

        return self.cached(("open", rule), look)

    def surges(self, pod: Pod) -> bool:
        """Whether the pod would move by a surge, and so run beside its replacement for a while."""
        return self.policy.settings.surge and self._needs_surge(pod) and self.surge_rules.applies(pod)

    def _needs_surge(self, pod: Pod) -> bool:
        """If it does, this also depends on all that decides whether it can."""
        self.depend_on(dependencies.Budgets(pod.namespace), dependencies.NamespaceContents(pod.namespace))
        if self.cluster.budgets_of(pod):
            self.depend_on(dependencies.POD_PLACEMENT)
        if not (self._is_last(pod) or self.surge_rules.is_needed(pod)):
            return False
        self.depend_on(dependencies.NamespaceObject(pod.namespace))
        if self.cluster.quotas_in[pod.namespace]:
            self.depend_on(dependencies.POD_PLACEMENT)
        if repels_itself(self.cluster, pod):
            self.depend_on_landing(pod)
        return True

    def _stranding(self, pod: Pod) -> Refusal | None:
        """Refuses a pod that a volume ties to a node which would not take its replacement."""
        if not pod.claims:
            return None
        self.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
        self.depend_on_replicas(pod)
        return stranding_refusal(self.cluster, pod)

    def _replicas(self, owner: str) -> int:
        """Counts the owner's pods for `minReplicas`, including replacements still to be created for our moves."""
        leaving = self.layout.leaving
        coming = sum(
            move.pod.owner_uid == owner and move.needs_room and not move.replacement for move in self.moves.values()
        )
        return coming + sum(pod.active and pod.uid not in leaving for pod in self.cluster.owned_by[owner])

    @cached_property
    def being_emptied(self) -> frozenset[str]:
        """The nodes that open moves are clearing."""
        moves = (move for move in self.moves.values() if move.reason in (Reason.UNDERUSED, Reason.MAKE_ROOM))
        return frozenset(move.group or move.pod.node for move in moves)

    @cached_property
    def steered_replacements(self) -> frozenset[str]:
        """The UIDs of the replacements of open steered moves."""
        return frozenset(move.replacement for move in self.moves.values() if move.steering)

    def origin(self, pod: Pod) -> str:
        """The node of the pod that this one replaces, for a booked pod or a recent move. Otherwise its own node."""
        if uid := pod.replaces:
            return (self.moves[uid].pod if uid in self.moves else self.cluster.pods.get(uid, pod)).node
        node, ended = self._origins.get(pod.uid) or self._recent.origins.get(pod.uid, (pod.node, math.inf))
        return pod.node if self.has_reached(ended + RECENT_SECONDS) else node

    @cached_property
    def _origins(self) -> dict[str, tuple[str, float]]:
        return {move.replacement: (move.pod.node, math.inf) for move in self.moves.values()}

    def depend_on_landing(self, pod: Pod) -> None:
        """Depends on all that decides where the pod's replacement can go."""
        self.depend_on(
            dependencies.POD_PLACEMENT, dependencies.NodeValues(dependencies.SelectedNodes(pod.template.rules), True)
        )
        self.depend_on(
            *(dependencies.NodeValues(rule.domains, True) for rule in spread_rules(pod.namespace, pod.template))
        )
        self.depend_on_replicas(pod)

    def forecast(self, layout: Layout, pod: Pod) -> Forecast:
        """Where the scheduler would put the pod's replacement."""
        self.depend_on_landing(pod)
        self.work += FORECAST_WORK
        scoring, grace = self.policy.settings.scheduler_scoring, self.policy.document.grace_period_seconds
        if self.surges(pod):
            return layout.remember(("surge", pod.uid), lambda: forecast_surge(layout, pod, scoring))
        return layout.remember(("forecast", pod.uid), lambda: forecast_replacement(layout, pod, scoring, grace))

    def may_preempt(self, pod: Pod) -> bool:
        """Whether `preemption` has anything to judge."""
        self.depend_on(dependencies.PROTECTIONS)
        self.depend_on_replicas(pod)
        return may_preempt(self.layout, pod)

    def preemption(self, layout: Layout, pod: Pod) -> Refusal | None:
        """Refuses a move whose replacement would preempt another pod."""
        if not self.may_preempt(pod):
            return None
        self.depend_on_landing(pod)
        surges, grace = self.surges(pod), self.policy.document.grace_period_seconds
        return layout.remember(("preemption", pod.uid), lambda: preemption_refusal(layout, pod, surges, grace))

    def forecast_pending(self, layout: Layout, pod: Pod) -> Forecast:
        """Where the scheduler would put a pod that has no node."""
        return forecast(layout, pod, self.policy.settings.scheduler_scoring)

    def could_return(self, layout: Layout, pod: Pod) -> bool:
        """Whether its own node would take its replacement, once it has gone."""
        vacated = forecast_replacement(layout, pod, self.policy.settings.scheduler_scoring, grace_seconds=0)
        return any(site.node.name == pod.node for site in vacated.sites)

    def other_nodes(self, rule: Rule, pod: Pod, forecast: Forecast) -> list[str]:
        """A few of the nodes, other than its own, that would take the pod's replacement; the best first."""
        selector = rule.evictor.node_selector if rule.evictor.node_fit else EVERYTHING
        names = (name for site in forecast.sites if site.accepting for name in site.names if name != pod.node)
        return list(islice((name for name in names if selector.matches(self.cluster.nodes[name].labels)), NODES_NAMED))

    def layout_with_pending(self) -> Layout:
        """`layout` with room booked for unscheduled pods, which the scheduler places before any new replacement."""
        self.depend_on(dependencies.POD_PLACEMENT)
        return self.cached("layout with pending", self._book_pending)

    def _book_pending(self) -> Layout:
        return with_waiting_pods(self.layout, self.moves, self.policy.settings.scheduler_scoring, self.vacated)
