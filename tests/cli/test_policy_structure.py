"""Top-level keys, providers, profiles and the `unseat:` block."""

from datetime import datetime

import pytest

from unseat.policy.load import parse_document
from unseat.policy.rules import Policy

HEAD = "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n"
DUPLICATES = "pluginConfig: [{name: RemoveDuplicates}], plugins: {balance: {enabled: [RemoveDuplicates]}}"


def read(text):
    return parse_document(HEAD + text, "policy", pytest.fail)


# fmt: off
REFUSED = [
    ("nodeSelector: 'pool in web'", "nodeSelector: 'pool in web' is not a selector"),
    ("maxNoOfPodsToEvictPerNode: -1", "maxNoOfPodsToEvictPerNode: -1 is out of range"),
    ("maxNoOfPodsToEvictTotal: 1:30", "maxNoOfPodsToEvictTotal: expected a whole number, found '1:30'"),
    ("maxNoOfPodsToEvictTotal: 1e30", "it must be at most 9223372036854775807"),
    ("maxNoOfPodsToEvictTotal: !!int", "maxNoOfPodsToEvictTotal: expected a whole number"),
    ("gracePeriodSeconds: 30s", "gracePeriodSeconds: expected a whole number, found '30s'; give it in seconds"),
    ("profiles: {name: a}", "profiles: expected a list, found keys with values; start each entry with '- '"),
    ("profiles: [null]", "profiles[0]: expected keys with values, found nothing; the keys here are name, plugin"),
    ("profiles: [{pluginConfig: [PodLifeTime]}]", "found 'PodLifeTime'; write name: and the plugin's name"),
    ("profiles: [{pluginConfig: [{args: {}}]}]", "pluginConfig[0].name: is missing; the plugins are DefaultEvictor"),
    ("profiles: [{pluginConfig: [{name: PodLifetime}]}]", "no plugin 'PodLifetime'; did you mean PodLifeTime?"),
    ("profiles: [{pluginConfig: [{name: PodLifeTime}]}]", "pluginConfig[0].args: set at least one of"),
    ("profiles: [{plugins: {balance: [RemoveDuplicates]}}]", "found a list; write enabled: [...]"),
    ("profiles: [{plugins: {balance: {enabled: [Duplicates]}}}]", "enabled[0]: there is no plugin 'Duplicates'; did"),
    ("profiles: [{plugins: {balance: {enabled: [RemoveDuplicates]}}}]", "add `- name: RemoveDuplicates` to"),
    ("profiles: [{plugins: {deschedule: {enabled: [RemoveDuplicates]}}}]", "belongs under plugins.balance.enabled"),
    ("profiles: [{plugins: {filter: {enabled: [PodLifeTime]}}}]", "belongs under plugins.deschedule.enabled"),
    ("metricsProviders: [{source: KubernetesMetrics}, {source: KubernetesMetrics}]", "is listed twice"),
    ("metricsProviders: [{source: KubernetesMetrics}]\nmetricsCollector: {enabled: true}", "is the older form"),
    ("metricsProviders: [{source: Prometheus}]", "metricsProviders[0].prometheus: is missing"),
    ("metricsProviders: [{source: Prometheus, prometheus: {}}]", "prometheus.url: '' is not a URL"),
    ("metricsProviders: [{source: Prometheus, prometheus: {url: 'http://['}}]", "url: 'http://[' is not a URL"),
    ("metricsProviders: [{source: Prometheus, prometheus: {url: 'https://p.test', authToken: {}}}]",
     "authToken.secretReference: needs a name and a namespace"),
    ("unseat: {settle: 10}", "unseat.settle: '10' is not a duration"),
    ("unseat: {balanceSettle: -1s}", "unseat.balanceSettle: -1s is negative"),
    ("unseat: {evictionsPerSecond: 0}", "unseat.evictionsPerSecond: must be above 0; to stop evictions, set paused"),
    ("unseat: {burst: 0}", "unseat.burst: 0 is out of range"),
    ("unseat: {maxInFlight: 0}", "unseat.maxInFlight: 0 is out of range"),
    ("unseat: {maxUnavailablePerWorkload: 0}", "unseat.maxUnavailablePerWorkload: '0' is neither"),
    ("unseat: {maxUnavailablePerWorkload: 101%}", "unseat.maxUnavailablePerWorkload: '101%' is neither"),
    ("unseat: {moveTimeout: 0s}", "unseat.moveTimeout: must be above 0"),
    ("unseat: {schedulerScoring: mostAllocated}", "did you mean MostAllocated?"),
    ("unseat: {windows: [{duration: 1h}]}", "unseat.windows[0].cron: is missing"),
    ("unseat: {windows: [{cron: 0 25 * * *, duration: 1h}]}", "cron: '0 25 * * *' is not a cron schedule"),
    ("unseat: {windows: [{cron: 0 0 2 * * *, duration: 1h}]}", "is not a cron schedule of five fields"),
    ("unseat: {windows: [{cron: 0 2 * * *}]}", "unseat.windows[0].duration: is missing"),
    ("unseat: {windows: [{cron: 0 2 * * *, duration: 1h, timeZone: Berlin}]}", "'Berlin' is not a time zone"),
    ("unseat: {windows: [{cron: 0 2 * * *, duration: 1h, timeZone: Europe}]}", "'Europe' is not a time zone"),
]
WARNED = [
    ("namespaces: {include: [a]}", "namespaces: unknown key, which is ignored; it belongs under args of a strategy in"),
    ("profiles: [{pluginConfig: [{name: DefaultEvictor, nodeFit: true}]}]",
     "profiles[0].pluginConfig[0].nodeFit: unknown key, which is ignored; it belongs under args of DefaultEvictor"),
    ("profiles: [{name: a, nodeFit: true}]", "profiles[0].nodeFit: unknown key, which is ignored; it belongs under"),
    ("profiles: [{gracePeriodSeconds: 1}]", "it belongs at the top level"),
    ("profiles: [{balance: {}}]", "it belongs further in, at plugins.balance"),
    ("profiles: [{RemoveDuplicates: {}}]", "a plugin is configured as `- name: RemoveDuplicates`"),
    ("profiles: [{plugins: {preEvictionFilter: {}}}]", "did you mean preevictionfilter?"),
    ("profiles: [{plugins: {balance: {disabled: [a]}}}]", "plugins.balance.disabled: has no effect"),
    ("profiles: [{plugins: {sort: {enabled: [a]}}}]", "plugins.sort.enabled: has no effect"),
    ("profiles: [{pluginConfig: [{name: RemoveDuplicates}]}]", "RemoveDuplicates is configured but not enabled"),
    ("profiles: [{pluginConfig: [{name: DefaultEvictor}, {name: DefaultEvictor}]}]", "the first entry is used"),
    ("maxNoOfPodsToEvictPerNodes: 1", "did you mean maxNoOfPodsToEvictPerNode?"),
    ("maxNoOfPodsToEvictTotal: 010", "010 is octal and means 8"),
    ("gracePeriodSeconds: 1\ngracePeriodSeconds: 2", "gracePeriodSeconds: is given twice, and the last value is used"),
    ("strategies: {}", "strategies: unknown key, which is ignored; it is v1alpha1's"),
    ("prometheus: {}", "it belongs at metricsProviders[].prometheus"),
    ("metricsProviders: [{source: Datadog}]", "metricsProviders[0].source: 'Datadog' has no effect"),
    ("settle: 1s", "it belongs at unseat.settle"),
    ("unseat: {pause: true}", "unseat.pause: unknown key, which is ignored; did you mean paused?"),
    ("? [a]\n: b", "(a list): unknown key"),
]
# fmt: on


@pytest.mark.parametrize(("text", "message"), REFUSED)
def test_refused(validate, text, message):
    result = validate(HEAD + text)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(("text", "message"), WARNED)
def test_warned(validate, text, message):
    result = validate(HEAD + text)
    [line] = result.err.splitlines()
    assert result.code == 0
    assert line.startswith("warning: policy.yaml:")
    assert message in line


def test_each_mistake_has_its_line(validate):
    assert validate(HEAD + "gracePeriodSeconds: soon\nunseat:\n  paused: true\n  burst: 0\n").err.splitlines() == [
        "error: policy.yaml:3: gracePeriodSeconds: expected a whole number, found 'soon'; "
        "give it in seconds, with no unit or separator",
        "error: policy.yaml:6: unseat.burst: 0 is out of range; it must be at least 1",
    ]


def test_rules_have_distinct_profiles_and_balancing_comes_last():
    failed = "pluginConfig: [{name: RemoveFailedPods}], plugins: {deschedule: {enabled: [RemoveFailedPods]}}"
    rules = Policy(read(f"profiles: [{{name: a, {DUPLICATES}}}, {{name: a, {failed}}}]")).rules
    assert [(rule.profile, rule.strategy) for rule in rules] == [("a#2", "RemoveFailedPods"), ("a", "RemoveDuplicates")]


def test_anchors_and_merges():
    document = read(f"profiles: [&first {{name: a, {DUPLICATES}}}, {{<<: *first, name: b}}]")
    assert [rule.profile for rule in Policy(document).rules] == ["a", "b"]


@pytest.mark.parametrize(
    ("key", "field", "default", "text", "value"),
    [
        ("settle", "settle", 10, "0", 0),
        ("balanceSettle", "balance_settle", 120, "1.5m", 90),
        ("transientTaintSettle", "transient_taint_settle", 300, "500ms", 0.5),
        ("evictionsPerSecond", "evictions_per_second", 5, "0.1", 0.1),
        ("burst", "burst", 10, "1", 1),
        ("maxInFlight", "max_in_flight", None, "7", 7),
        ("moveTimeout", "move_timeout", 600, "1h", 3600),
        ("schedulerScoring", "scheduler_scoring", None, "MostAllocated", "MostAllocated"),
        ("paused", "paused", False, "yes", True),
    ],
)
def test_settings(key, field, default, text, value):
    assert getattr(read("").unseat, field) == default
    assert getattr(read(f"unseat: {{{key}: {text}}}").unseat, field) == value


@pytest.mark.parametrize(
    ("share", "replicas", "pods"), [("null", 8, 2), ("25%", 11, 2), ("25%", 2, 1), ("100%", 7, 7), ("3", 40, 3)]
)
def test_unavailable_share(share, replicas, pods):
    settings = read(f"unseat: {{maxUnavailablePerWorkload: {share}}}").unseat
    assert settings.max_unavailable_per_workload.of(replicas) == pods


@pytest.mark.parametrize(
    ("cron", "zone", "now", "opens"),
    [
        ("0 22 * * *", "null", "2026-01-15T21:59:59Z", "2026-01-15T22:00Z"),
        ("0 22 * * *", "null", "2026-01-16T01:59:59Z", "2026-01-15T22:00Z"),
        ("0 22 * * *", "null", "2026-01-16T02:00:00Z", "2026-01-16T22:00Z"),
        ("0 22 * * *", "Europe/Berlin", "2026-01-15T12:00Z", "2026-01-15T21:00Z"),
        ("0 22 * * *", "Europe/Berlin", "2026-07-15T12:00Z", "2026-07-15T20:00Z"),
        ("0 6 * * MON", "Asia/Tokyo", "2026-01-17T12:00Z", "2026-01-18T21:00Z"),
        ("30 2 * * *", "America/New_York", "2026-03-08T05:00Z", "2026-03-08T07:00Z"),  # 02:30 is skipped that night
    ],
)
def test_windows(cron, zone, now, opens):
    [window] = read(f"unseat: {{windows: [{{cron: {cron}, duration: 4h, timeZone: {zone}}}]}}").unseat.windows
    assert window.opens(datetime.fromisoformat(now).timestamp()) == datetime.fromisoformat(opens).timestamp()


@pytest.mark.parametrize(("under", "code", "noun"), [(None, 0, "warnings"), ("args", 2, "errors")])
def test_many_unknown_keys_give_the_first_few_and_a_count(validate, monkeypatch, under, code, noun):
    searched = []
    monkeypatch.setattr("unseat.policy.reader.intent", lambda key, _: searched.append(key) or "a hint")
    keys = {f"key{number}": 1 for number in range(500)}
    profile = {"pluginConfig": [{"name": "DefaultEvictor", "args": keys if under else {}}]}
    result = validate({"apiVersion": "descheduler/v1alpha2", "profiles": [profile], **({} if under else keys)})
    lines = [line for line in result.err.splitlines() if "key" in line or "more" in line]
    assert (result.code, len(lines), searched) == (code, 11, [*keys][:10])
    assert f"more {noun}, 50" in lines[-1]


def test_openshifts_migration_plugin_is_told_its_counterpart(validate):
    name = "KubevirtMigrationAware"
    plugins = {point: {"enabled": [name]} for point in ("filter", "preevictionfilter")}
    profile = {"pluginConfig": [{"name": name, "args": {"migrationCooldown": "15m"}}], "plugins": plugins}
    result = validate({"apiVersion": "descheduler/v1alpha2", "profiles": [profile]})
    assert result.code == 2
    assert result.err.count("--feature-gates=EvictionsInBackground=true") == 3
