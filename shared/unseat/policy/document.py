"""The policy's outer structure: limits, metrics providers and profiles."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import partial
from urllib.parse import urlsplit

from msgspec import field

from unseat.base.selectors import EVERYTHING
from unseat.policy.fields import Count, Remarks, Section, SelectorString
from unseat.policy.plugins import BALANCE, DESCHEDULE, PLUGINS, Args, DefaultEvictor, LowNodeUtilization
from unseat.policy.settings import ProfileSettings, Settings
from unseat.policy.windows import Window, can_overlap

API_VERSION = "descheduler/v1alpha2"
KIND = "DeschedulerPolicy"
METRICS_SOURCES = ("KubernetesMetrics", "Prometheus")


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    return next((by_lower[match] for match in get_close_matches(word.lower(), by_lower, 1, 0.7)), None)


def _unknown_plugin(name: str) -> str:
    if name == "KubevirtMigrationAware":
        return (
            f"{name} is OpenShift's own; remove it from pluginConfig and plugins, and run with "
            "--feature-gates=EvictionsInBackground=true, which leaves a virtual machine alone while it migrates. "
            "In place of its migrationCooldown, set unseat.moveCooldown"
        )
    guess = closest(name, PLUGINS)
    hint = f"did you mean {guess}?" if guess else f"the plugins are {', '.join(PLUGINS)}"
    return f"there is no plugin {name!r}; {hint}" if name else f"is missing; {hint}"


def _unknown_profile(name: str, names: list[str]) -> str:
    hint = f"did you mean {guess}?" if (guess := closest(name, names)) else f"it has {', '.join(names) or 'none'}"
    return f"the policy has no profile of this name; {hint}"


class SecretReference(Section):
    namespace: str = ""
    name: str = ""


class AuthToken(Section):
    secret_reference: SecretReference = field(default_factory=SecretReference)

    def errors(self) -> Remarks:
        if not (self.secret_reference.name and self.secret_reference.namespace):
            yield "secretReference", "needs a name and a namespace"


class Prometheus(Section):
    url: str = ""
    auth_token: AuthToken | None = None

    def errors(self) -> Remarks:
        try:
            urlsplit(self.url)
            readable = self.url and not re.search(r"^:|%(?![0-9A-Fa-f]{2})|^[^/]*//[^/]*\s", self.url)
        except ValueError:
            readable = False
        if not readable:
            yield "url", f"{self.url!r} is not a URL; write one like https://prometheus.monitoring:9090"


class MetricsProvider(Section):
    source: str = ""
    prometheus: Prometheus | None = None

    def errors(self) -> Remarks:
        if self.source == "Prometheus" and not self.prometheus:
            yield "prometheus", "is missing, and the source Prometheus needs its url"

    def warnings(self) -> Remarks:
        if self.source not in METRICS_SOURCES:
            yield "source", f"{self.source!r} has no effect; use {' or '.join(METRICS_SOURCES)}"


class MetricsCollector(Section):
    enabled: bool = False


class PluginConfig(Section):
    name: str = ""
    args: Args = field(default_factory=Args)  # read as the subclass that `name` selects

    def errors(self) -> Remarks:
        if self.name not in PLUGINS:
            yield "name", partial(_unknown_plugin, self.name)


class PluginSet(Section):
    enabled: list[str] = []
    disabled: list[str] = []

    def warnings(self) -> Remarks:
        if self.disabled:
            yield "disabled", "has no effect; to turn a strategy off, take it out of enabled"


class Plugins(Section):
    presort: PluginSet = field(default_factory=PluginSet)
    sort: PluginSet = field(default_factory=PluginSet)
    deschedule: PluginSet = field(default_factory=PluginSet)
    balance: PluginSet = field(default_factory=PluginSet)
    filter: PluginSet = field(default_factory=PluginSet)
    preevictionfilter: PluginSet = field(default_factory=PluginSet)

    def warnings(self) -> Remarks:
        for point in ("presort", "sort"):
            if getattr(self, point).enabled:
                yield f"{point}.enabled", "has no effect; strategies go under deschedule or balance"


_POINTS = {
    "deschedule": DESCHEDULE,
    "balance": BALANCE,
    "filter": (DefaultEvictor,),
    "preevictionfilter": (DefaultEvictor,),
}


class Profile(Section):
    name: str = ""
    plugin_config: list[PluginConfig] = []
    plugins: Plugins = field(default_factory=Plugins)

    def args(self, plugin: str) -> Args | None:
        return next((config.args for config in self.plugin_config if config.name == plugin), None)

    def errors(self) -> Remarks:
        for point, allowed in _POINTS.items():
            for index, name in enumerate(getattr(self.plugins, point).enabled):
                where, args = f"plugins.{point}.enabled[{index}]", self.args(name)
                if name not in PLUGINS:
                    yield where, partial(_unknown_plugin, name)
                elif PLUGINS[name] not in allowed:
                    home = next(other for other, plugins in _POINTS.items() if PLUGINS[name] in plugins)
                    yield where, f"{name} belongs under plugins.{home}.enabled"
                elif args is None and name != "DefaultEvictor":
                    yield where, f"{name} is enabled but not configured; add `- name: {name}` to pluginConfig"
                elif (
                    isinstance(args, LowNodeUtilization)
                    and args.metrics_utilization.source == "Prometheus"
                    and list(args.thresholds) != ["MetricResource"]
                ):
                    yield where, "with the source Prometheus, its thresholds must name MetricResource alone"

    def warnings(self) -> Remarks:
        names = [config.name for config in self.plugin_config]
        first: dict[str, int] = {}
        enabled = {"DefaultEvictor", *self.plugins.deschedule.enabled, *self.plugins.balance.enabled}
        for index, name in enumerate(names):
            if first.setdefault(name, index) < index:
                yield f"pluginConfig[{index}]", f"{name} is configured twice, and the first entry is used"
            elif name in PLUGINS and name not in enabled:
                yield f"pluginConfig[{index}]", f"{name} is configured but not enabled under plugins"


class Document(Section):
    api_version: str = ""
    kind: str = KIND
    profiles: list[Profile] = []
    node_selector: SelectorString = EVERYTHING
    max_no_of_pods_to_evict_per_node: Count | None = None
    max_no_of_pods_to_evict_per_namespace: Count | None = None
    max_no_of_pods_to_evict_total: Count | None = None
    grace_period_seconds: Count | None = None
    eviction_failure_event_notification: bool = False
    metrics_collector: MetricsCollector = field(default_factory=MetricsCollector)
    metrics_providers: list[MetricsProvider] = []
    unseat: Settings = field(default_factory=Settings)

    def errors(self) -> Remarks:
        if self.api_version != API_VERSION:
            found = f"is {self.api_version!r}" if self.api_version else "is missing"
            yield "apiVersion", f"{found}; write apiVersion: {API_VERSION}"
        if self.kind != KIND:
            yield "kind", f"is {self.kind!r}; write kind: {KIND}"
        names = [profile.name for profile in self.profiles]
        for name in sorted(self.unseat.profiles.keys() - names):
            yield f"unseat.profiles.{name}", partial(_unknown_profile, name, names)
        sources = [provider.source for provider in self.metrics_providers]
        for index, source in enumerate(sources):
            if source in sources[:index]:
                yield f"metricsProviders[{index}].source", f"{source} is listed twice"
        if "KubernetesMetrics" in sources and self.metrics_collector.enabled:
            yield "metricsCollector.enabled", "is the older form of the provider KubernetesMetrics; keep one"

    def warnings(self) -> Remarks:
        yield from self._missing_metrics()
        yield from self._rival_packing()

    def _missing_metrics(self) -> Remarks:
        provided = {provider.source for provider in self.metrics_providers}
        provided |= {"KubernetesMetrics"} if self.metrics_collector.enabled else set()
        for index, profile in enumerate(self.profiles):
            args = profile.args("LowNodeUtilization")
            if isinstance(args, LowNodeUtilization) and "LowNodeUtilization" in profile.plugins.balance.enabled:
                wanted = args.metrics_utilization
                source = "Prometheus" if wanted.source == "Prometheus" else "KubernetesMetrics"
                if wanted.sampled and source not in provided and not any(wanted.errors()):
                    yield f"profiles[{index}]", f"LowNodeUtilization evicts nothing until metricsProviders has {source}"

    def _rival_packing(self) -> Remarks:
        consolidating = self._windows_of("ConsolidateNodes").values()
        for index, windows in self._windows_of("HighNodeUtilization").items():
            if any(can_overlap(self.unseat.windows, windows, each) for each in consolidating):
                yield (
                    f"profiles[{index}]",
                    "HighNodeUtilization ignores prices and spot, so it may empty the nodes that ConsolidateNodes "
                    "would keep; enable only one, or give their profiles windows that do not overlap",
                )

    def _windows_of(self, strategy: str) -> dict[int, list[Window]]:
        """By the index of each profile that enables the balancing strategy."""
        return {
            index: self.unseat.profiles.get(profile.name, ProfileSettings()).windows
            for index, profile in enumerate(self.profiles)
            if strategy in profile.plugins.balance.enabled
        }
