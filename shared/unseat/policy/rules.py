"""The policy as the services use it: a flat list of enabled strategies."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from zlib import crc32

import msgspec

from unseat.errors import InputError
from unseat.model import Pod
from unseat.policy.document import METRICS_SOURCES, Document
from unseat.policy.plugins import BALANCE, DefaultEvictor, PodFilter, RemovePodsViolatingNodeTaints, Utilization
from unseat.selectors import Selector


@dataclass(frozen=True, eq=False)
class Rule:
    """One strategy of one profile."""

    profile: str
    args: PodFilter
    evictor: DefaultEvictor
    nodes: Selector
    digest: int  # of what only a planner checks, so that the evictor can tell if theirs is another policy

    @property
    def strategy(self) -> str:
        return type(self.args).__name__

    @property
    def balances(self) -> bool:
        return isinstance(self.args, BALANCE)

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
        return self.args.label_selector.selector()

    def covers(self, pod: Pod) -> bool:
        """The strategy's own `namespaces` and `labelSelector`."""
        return self.args.namespaces.allows(pod.namespace) and self._labels.matches(pod.labels)


class Policy:
    def __init__(self, document: Document, origin: str = "policy") -> None:
        if missing := unbuilt(document):
            raise InputError("\n".join(f"{origin}: {name} is not built yet; take it out to go on" for name in missing))
        self.document = document
        self.settings = settings = document.unseat
        planning = (
            settings.settle,
            settings.balance_settle,
            settings.transient_taint_settle,
            settings.scheduler_scoring,
        )
        self.digest = _digest(document.profiles, document.node_selector, planning)
        self.hash = sha256(msgspec.json.encode(document, order="sorted")).hexdigest()[:12]
        rules = []
        names = [profile.name for profile in document.profiles]
        for index, profile in enumerate(document.profiles):
            # Profile names need not be unique, but causes must be.
            name = f"{profile.name}#{index + 1}" if profile.name in names[:index] else profile.name
            evictor = profile.args("DefaultEvictor") or DefaultEvictor()
            for strategy in dict.fromkeys(profile.plugins.deschedule.enabled + profile.plugins.balance.enabled):
                args = profile.args(strategy)
                assert isinstance(args, PodFilter) and isinstance(evictor, DefaultEvictor)
                digest = _digest(args, evictor.node_fit, evictor.node_selector, planning)
                rules.append(Rule(name, args, evictor, document.node_selector, digest))
        self.rules = sorted(rules, key=lambda rule: rule.balances)


def _digest(*parts: object) -> int:
    return crc32(msgspec.json.encode(parts, order="sorted"))


def unbuilt(document: Document) -> list[str]:
    """What a valid policy asks for that this version cannot do."""
    missing = [
        name
        for profile in document.profiles
        for name in profile.plugins.balance.enabled
        if isinstance(profile.args(name), Utilization)
    ]
    if document.metrics_collector.enabled:
        missing.append("metricsCollector")
    sources = (provider.source for provider in document.metrics_providers)
    missing += (f"metricsProviders: {source}" for source in sources if source in METRICS_SOURCES)
    if document.unseat.hold_nodes:
        missing.append("unseat.holdNodes")
    return list(dict.fromkeys(missing))
