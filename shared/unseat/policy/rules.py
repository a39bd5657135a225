"""The policy as the services use it: a flat list of enabled strategies."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

import msgspec

from unseat.base.selectors import EVERYTHING, Selector
from unseat.model import Pod
from unseat.policy.document import Document
from unseat.policy.plugins import (
    BALANCE,
    ConsolidateNodes,
    DefaultEvictor,
    HighNodeUtilization,
    LowNodeUtilization,
    MakeRoomForPendingPods,
    NodeBalancing,
    PodFilter,
    PodLifeTime,
    RemoveFailedPods,
    RemovePodsHavingTooManyRestarts,
    RemovePodsViolatingNodeTaints,
)
from unseat.policy.settings import ProfileSettings
from unseat.policy.windows import Window


@dataclass(frozen=True)
class Drain:
    """What the flags of `unseat drain` ask for."""

    nodes: frozenset[str]
    force: bool = False  # pods with no owner go, and so do those that run once
    deletes_empty_dirs: bool = False
    allows_outage: bool = False
    grace_seconds: int | None = None


@dataclass(frozen=True, eq=False)
class Rule:
    """One strategy of one profile."""

    profile: str
    args: PodFilter | NodeBalancing
    evictor: DefaultEvictor
    nodes: Selector
    windows: tuple[Window, ...] = ()  # its profile's
    cordon_overrides_team_windows: bool = False
    waits_for_run_once_pods: bool = True
    drain: Drain | None = None

    @property
    def strategy(self) -> str:
        return type(self.args).__name__

    @property
    def balances(self) -> bool:
        return isinstance(self.args, BALANCE)

    @property
    def makes_room(self) -> bool:
        """Whether its moves are for the sake of another pod, which needs their room."""
        return isinstance(self.args, MakeRoomForPendingPods)

    @property
    def empties_nodes(self) -> bool:
        """It empties nodes, so that an autoscaler can remove them."""
        return isinstance(self.args, HighNodeUtilization | ConsolidateNodes)

    @cached_property
    def cleans_up(self) -> bool:
        """It objects to the pod itself, and not to where it runs."""
        return isinstance(self.args, PodLifeTime | RemoveFailedPods | RemovePodsHavingTooManyRestarts)

    @cached_property
    def protections(self) -> frozenset[str]:
        return self.evictor.protections()

    @cached_property
    def evictor_labels(self) -> Selector:
        return self.evictor.label_selector.selector()

    @cached_property
    def namespace_labels(self) -> Selector:
        return self.evictor.namespace_label_selector.selector()

    @cached_property
    def included_taints(self) -> list[str]:
        return (self.args.included_taints or []) if isinstance(self.args, RemovePodsViolatingNodeTaints) else []

    @cached_property
    def _labels(self) -> Selector:
        return self.args.label_selector.selector() if isinstance(self.args, PodFilter) else EVERYTHING

    def covers(self, pod: Pod) -> bool:
        """The strategy's own namespaces and `labelSelector`."""
        namespaces = self.args.namespaces if isinstance(self.args, PodFilter) else self.args.evictable_namespaces
        return namespaces.allows(pod.namespace) and self._labels.matches(pod.labels)

    @cached_property
    def limit_per_node(self) -> int | None:
        """The strategy's own. A query tells nothing of a pod's size, so there the default is one."""
        if not isinstance(self.args, LowNodeUtilization):
            return None
        stated = self.args.eviction_limits.node
        return 1 if stated is None and self.args.metrics_utilization.source == "Prometheus" else stated


class Policy:
    def __init__(self, document: Document, origin: str = "policy", drain: Drain | None = None) -> None:
        """`drain` holds what `unseat drain` asks for and no policy file can say."""
        self.document, self.origin, self.drain = document, origin, drain
        self.settings = settings = document.unseat
        self.hash = sha256(msgspec.json.encode(document, order="sorted")).hexdigest()[:12]
        rules = []
        names = [profile.name for profile in document.profiles]
        for index, profile in enumerate(document.profiles):
            # Profile names need not be unique, but causes must be.
            name = f"{profile.name}#{index + 1}" if profile.name in names[:index] else profile.name
            evictor = profile.args("DefaultEvictor") or DefaultEvictor()
            windows = tuple(settings.profiles.get(profile.name, ProfileSettings()).windows)
            for strategy in dict.fromkeys(profile.plugins.deschedule.enabled + profile.plugins.balance.enabled):
                args = profile.args(strategy)
                assert isinstance(args, PodFilter | NodeBalancing) and isinstance(evictor, DefaultEvictor)
                overrides = settings.cordon_overrides_team_windows and isinstance(args, RemovePodsViolatingNodeTaints)
                waits = settings.run_once_pods == "wait"
                rules.append(Rule(name, args, evictor, document.node_selector, windows, overrides, waits, drain))
        self.rules = sorted(rules, key=lambda rule: rule.balances)
        self._by_name = {(rule.profile, rule.strategy): rule for rule in rules}
        self.min_replicas = {rule.evictor.min_replicas for rule in rules} - {0}  # the values that are set

    def rule(self, profile: str, strategy: str) -> Rule | None:
        return self._by_name.get((profile, strategy))
