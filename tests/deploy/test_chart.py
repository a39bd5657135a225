import re
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cronsim import CronSim

from tests.deploy.chart import CHART, HOLDS, ROOT, Refused, Rendered, helm, permissions, render
from unseat.policy.load import parse_document

LIVE = {"dryRun": False}
OUTSIDE = {"url": "tls://nats.example:4222", "existingSecret": "logins"}


def policy_of(chart):
    return parse_document(chart.policy_text(), "the chart's policy", warn=pytest.fail)


def test_it_starts_in_a_dry_run_that_could_not_evict():
    chart = render()

    assert chart.flags("evictor").dry_run
    assert chart.flags("evictor").descheduling_interval == 300
    assert list(chart.grants()) == ["watcher"]
    assert [name for name, pod in chart.pods().items() if pod["automountServiceAccountToken"]] == ["watcher"]
    [profile] = policy_of(chart).profiles
    assert len(profile.plugins.balance.enabled + profile.plugins.deschedule.enabled) == 7
    assert "PodsWithPVC" in profile.args("DefaultEvictor").protections()
    assert "PodsWithLocalStorage" not in profile.args("DefaultEvictor").protections()


@pytest.mark.parametrize(
    ("values", "dry"),
    [
        ({"cmdOptions": {"dry-run": False}}, True),
        (LIVE | {"cmdOptions": {"dry-run": True}}, True),
        (LIVE | {"cmdOptions": {"dry-run": None}}, True),
        (LIVE | {"cmdOptions": {"dry-run": "false"}}, False),
    ],
)
def test_any_wish_for_a_dry_run_wins(values, dry):
    chart = render(values | {"replicas": 2})
    assert chart.flags("evictor").dry_run == dry
    assert chart.one("Deployment", "evictor")["spec"]["replicas"] == (1 if dry else 2)


@pytest.mark.parametrize(
    ("values", "minutes", "window"),
    [
        ({"kind": "CronJob", "deschedulingInterval": "1h"}, 2, None),
        ({"kind": "Deployment", "schedule": "0 2 * * *", "deschedulingInterval": "24h"}, 1440, None),
        ({"deschedulingInterval": "1h30m"}, 90, None),
        ({"schedule": "0 2 * * *", "cmdOptions": {"descheduling-interval": "10m"}}, 10, None),
        ({"schedule": "@every 3h"}, 180, None),
        ({"schedule": "@hourly"}, 60, None),
        ({"schedule": "@weekly"}, 60, ("0 0 * * 0", "UTC")),
        ({"schedule": "0 2 ? * *", "timeZone": "Asia/Tokyo"}, 60, ("0 2 * * *", "Asia/Tokyo")),
        ({"schedule": "*/10 9-17 * * mon-fri"}, 10, ("*/10 9-17 * * mon-fri", "UTC")),
    ],
)
def test_a_schedule_or_an_interval_becomes_the_limits_window(values, minutes, window):
    chart = render(values)
    assert chart.flags("evictor").descheduling_interval == minutes * 60
    windows = [(each.cron, each.time_zone, each.duration) for each in policy_of(chart).unseat.windows]
    assert windows == ([(*window, minutes * 60)] if window else [])


@pytest.mark.parametrize(
    "schedule", ["0 2 * * *", "*/7 * * * *", "08,55 1,2 * * *", "5/20 */6 * * 1", "0-20/10,45 * * * *", "* 3 * * *"]
)
def test_a_schedule_never_grants_the_limits_more_often_than_it_runs(schedule):
    chart = render({"schedule": schedule})
    interval, windows = chart.flags("evictor").descheduling_interval, policy_of(chart).unseat.windows
    start = datetime(2026, 6, 1, tzinfo=UTC)
    end, runs = start + timedelta(days=7), CronSim(schedule, start - timedelta(seconds=1))
    due = next(count for count, run in enumerate(runs) if run >= end)

    granted, now = 0, start.timestamp()
    while (now := max(now, min((each.opens(now) for each in windows), default=now))) < end.timestamp():
        granted, now = granted + 1, now + interval  # an evictor that spends each allowance at once

    assert 0.9 * due <= granted <= due


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"dryrun": False}, "dryrun"),
        ({"dryRun": "false"}, "dryRun"),
        ({"kind": "Job"}, "kind"),
        ({"schedule": "0 0 2 * * *"}, "schedule"),
        ({"schedule": "CRON_TZ=UTC 0 2 * * *"}, "schedule"),
        ({"schedule": "60 2 * * *"}, "schedule"),
        ({"schedule": "30-10 2 * * *"}, "schedule"),
        ({"schedule": "@daily", "deschedulerPolicy": {"unseat": {"windows": [{}]}}}, "schedule and"),
        ({"deschedulingInterval": "0s"}, "deschedulingInterval"),
        (
            {"schedule": "@daily", "activeDeadlineSeconds": 3600, "cmdOptions": {"descheduling-interval": "5m"}},
            "schedule, activeDeadlineSeconds and cmdOptions.descheduling-interval",
        ),
        ({"cmdOptions": {"logging-format": "xml"}}, "logging-format"),
        ({"nats": {"retention": "7 days"}}, "retention"),
        ({"nats": {"retention": "9m59s"}}, "nats.retention must be at least 10m"),
        ({"nats": {"retentionSize": "16M"}}, "nats.retentionSize must be at least 16Mi"),
        ({"nats": {"retentionSize": "4GB"}}, "retentionSize"),
        ({"nats": {"persistence": {"size": "4200M"}}}, "nats.retentionSize must be below nats.persistence.size"),
        ({"cmdOptions": {"secure-port": 10258}}, "cmdOptions.secure-port"),
        ({"image": {"repository": "mirror.example/descheduler/descheduler"}}, "image.repository"),
        ({"image": {"tag": "v0.36.0"}}, "image.tag"),
        ({"image": {"tag": 1.10}}, "put it in quotes"),
        ({"command": ["/bin/sh"]}, "command"),
        ({"deschedulerPolicy": None}, "deschedulerPolicy"),
        ({"deschedulerPolicy": {"strategies": {"RemoveDuplicates": {}}}}, "deschedulerPolicy.strategies"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name"),
        ({"nats": {"url": "nats://nats.example"}}, "nats.existingSecret"),
        ({"nats": OUTSIDE | {"url": "nats://me:hunter2@nats.example"}}, "nats.url must hold no password"),
        ({"nats": {"streamReplicas": 3}}, "nats.streamReplicas"),
        ({"nats": OUTSIDE, "mode": "single"}, "nats.url"),
    ],
)
def test_what_cannot_work_fails_by_name(values, named):
    with pytest.raises(Refused, match=re.escape(named)) as refusal:
        render(values)
    assert "hunter2" not in str(refusal.value)


def test_a_values_file_for_upstream_works():
    profile = {
        "name": "{{ .Release.Name }}",
        "pluginConfig": [{"name": "PodLifeTime", "args": {"maxPodLifeTimeSeconds": 2_592_000}}],
        "plugins": {"deschedule": {"enabled": ["PodLifeTime"]}},
    }
    token = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    values = LIVE | {
        "suspend": True,
        "deschedulerPolicy": {"maxNoOfPodsToEvictTotal": 10, "profiles": [profile]},
        "cmdOptions": {
            "v": 3,
            "logging-format": "json",
            "feature-gates": "EvictionsInBackground=true",
            "vmodule": "a=1",
        },
        "command": ["/bin/descheduler"],
        "leaderElection": {"enabled": True},
        "successfulJobsHistoryLimit": 1,
        "podSecurityPolicy": {"create": False},
        "annotations": {},
        "livenessProbe": {"httpGet": {"port": 10258, "scheme": "HTTPS"}},
        "imagePullSecrets": None,
        "serviceAccount": {"create": False, "name": "mine"},
        "automountServiceAccountToken": False,
        "extraServiceAccountVolumes": [token],
        "resources": {"limits": {"memory": "300Mi"}},
        "tolerations": [{"operator": "Exists"}],
        "commonLabels": {"team": "platform"},
        "namespaceOverride": "tools",
    }
    chart = render(values)

    policy, flags, pods = policy_of(chart), chart.flags("evictor"), chart.pods()
    assert (policy.unseat.paused, policy.max_no_of_pods_to_evict_total) == (True, 10)
    assert [(each.name, each.args("PodLifeTime").max_pod_life_time_seconds) for each in policy.profiles] == [
        ("unseat", 2_592_000)
    ]
    assert (flags.v, flags.logging_format, flags.feature_gates) == (3, "json", [("EvictionsInBackground", True)])
    assert list(chart.grants()) == ["mine"] and not chart.all("ServiceAccount")
    assert [name for name, pod in pods.items() if token in pod["volumes"]] == ["watcher", "evictor"]
    assert not any(pod["automountServiceAccountToken"] for pod in pods.values())
    assert all(pod["tolerations"] == values["tolerations"] for pod in pods.values())
    assert pods["planner"]["containers"][0]["resources"]["limits"] == {"memory": "300Mi"}
    assert {each["metadata"]["labels"]["team"] for each in chart.objects} == {"platform"}
    assert {each["metadata"].get("namespace") for each in chart.objects} == {"tools", None}


def test_a_null_option_is_left_out_and_a_small_volume_takes_a_small_history():
    sizes = {"retention": "1d12h", "retentionSize": "0.5Gi", "persistence": {"size": "1G"}}
    flags = render({"cmdOptions": {"v": None}, "nats": sizes}).flags("watcher")
    assert (flags.v, flags.retention, flags.retention_size) == (0, 36 * 3600, 2**29)


def test_a_policy_edit_reaches_the_pods_without_replacing_them():
    logins = {"nats": {"existingSecret": "logins"}}
    before, after = render(logins), render(logins | {"deschedulerPolicy": {"maxNoOfPodsToEvictTotal": 1}})
    assert before.policy_text() != after.policy_text()
    assert before.all("Deployment", "StatefulSet") == after.all("Deployment", "StatefulSet")
    assert "subPath" not in str(after.objects)


AUTOSCALER_STATUS = ("configmaps", "cluster-autoscaler-status", "get")


@pytest.mark.parametrize(
    ("strategy", "values", "granted_in", "flag"),
    [
        ("ConsolidateNodes", {}, ["kube-system"], None),
        ("HighNodeUtilization", {"clusterAutoscaler": None}, ["kube-system"], None),
        ("ConsolidateNodes", {"clusterAutoscaler": {"namespace": "scaling"}, "mode": "single"}, ["scaling"], "scaling"),
        ("ConsolidateNodes", {"clusterAutoscaler": {"namespace": ""}}, [], None),
    ],
)
def test_a_policy_that_empties_nodes_may_read_the_autoscalers_status(strategy, values, granted_in, flag):
    profiles = [{"name": "idle"}, {"name": "pack", "plugins": {"balance": {"enabled": [strategy]}}}]
    chart = render(values | {"deschedulerPolicy": {"profiles": profiles}})
    [(account, granted)] = chart.grants().items()
    assert [each for each in granted if "configmaps" in each] == [(name, *AUTOSCALER_STATUS) for name in granted_in]
    assert chart.flags(account).cluster_autoscaler_namespace == flag


def test_the_policy_decides_what_else_is_granted():
    prometheus = {"url": "https://p", "authToken": {"secretReference": {"namespace": "metrics", "name": "reader"}}}
    providers = [{"source": "KubernetesMetrics"}, {"source": "Prometheus", "prometheus": prometheus}]
    plain = render(LIVE).grants()
    full = render(LIVE | {"deschedulerPolicy": {"metricsProviders": providers, "unseat": {"holdNodes": True}}}).grants()

    usage = {(None, f"{kind}.metrics.k8s.io", None, "list") for kind in ("nodes", "pods")}
    holds = {(None, "nodes", None, verb) for verb in ("get", "list", "patch")}
    assert full["watcher"] - plain["watcher"] == usage | {("metrics", "secrets", "reader", "get")}
    assert full["evictor"] - plain["evictor"] == full["lift-holds"] == holds
    older = render(HOLDS | {"dryRun": True, "deschedulerPolicy": {"metricsCollector": {"enabled": True}}}).grants()
    assert older == {"watcher": plain["watcher"] | usage}

    released = Rendered((ROOT / "deploy/rbac.yaml").read_text())
    unnamed = {account: {(*each[:2], None, each[3]) for each in granted} for account, granted in plain.items()}
    assert released.grants() == unnamed | {"watcher": unnamed["watcher"] | {("kube-system", *AUTOSCALER_STATUS)}}
    assert permissions(released.one("ClusterRole", "holds")) == holds
    assert permissions(released.one("ClusterRole", "usage")) == usage


def test_an_outside_nats_is_reached_with_files_from_secrets():
    tls = {"secretName": "certificates", "clientCertificate": True, "handshakeFirst": True}
    chart = render({"nats": OUTSIDE | {"auth": "creds", "tls": tls, "streamReplicas": 3}})

    assert not chart.all("StatefulSet", "Secret")
    assert chart.flags("watcher").nats_replicas == 3
    for name, pod in chart.pods().items():
        flags = chart.flags(name)
        secrets = {each["name"]: each.get("secret") for each in pod["volumes"]}
        mounted = {each["mountPath"]: secrets[each["name"]] for each in pod["containers"][0]["volumeMounts"]}
        folder, _, file = flags.nats_creds.rpartition("/")
        assert (flags.nats_url, flags.nats_user, flags.nats_tls_first) == (OUTSIDE["url"], None, True)
        assert mounted[folder] == {"secretName": "logins", "items": [{"key": name, "path": file}]}
        for path in (flags.nats_ca, flags.nats_cert, flags.nats_key):
            assert mounted[path.rpartition("/")[0]] == {"secretName": "certificates"}
    assert all(each["spec"]["egress"] == [{}] for each in chart.all("NetworkPolicy"))


def test_planners_reach_only_nats_and_dns_and_only_the_release_reaches_nats():
    chart = render(LIVE)
    policies = {name: chart.one("NetworkPolicy", name)["spec"] for name in chart.pods()}
    labels = {
        each["metadata"]["name"].removeprefix("unseat-"): each["spec"]["template"]["metadata"]["labels"]
        for each in chart.all("Deployment", "StatefulSet")
    }

    def selected(peer):
        return {name for name, own in labels.items() if peer["podSelector"]["matchLabels"].items() <= own.items()}

    assert all(selected(policy) == {name} for name, policy in policies.items())
    bus, dns = policies["planner"]["egress"]
    assert [selected(peer) for peer in bus["to"]] == [{"nats"}]
    assert {each["port"] for each in dns["ports"]} == {53, 5353}
    [door] = policies["nats"]["ingress"]
    assert (door["ports"], [selected(peer) for peer in door["from"]]) == ([{"port": 4222}], [set(labels)])


def test_the_options_for_monitoring_and_autoscaling():
    on = {"enabled": True}
    monitor = on | {"interval": "30s", "relabelings": [{"action": "labeldrop", "regex": "pod"}]}
    values = {"serviceMonitor": monitor, "prometheusRule": on, "dashboard": on, "planner": {"autoscaling": on}}
    chart = render(values)

    [watched], service = chart.all("ServiceMonitor"), chart.one("Service", "metrics")
    assert watched["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert watched["spec"]["endpoints"] == [
        {"port": service["spec"]["ports"][0]["name"], "honorLabels": True}
        | {key: monitor[key] for key in ("interval", "relabelings")}
    ]
    assert chart.one("PrometheusRule", "alerts")["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert chart.one("ConfigMap", "dashboard")["data"]["unseat.json"] == (CHART / "files/dashboard.json").read_text()
    assert chart.one("HorizontalPodAutoscaler", "planner")["spec"]["scaleTargetRef"]["name"] == "unseat-planner"
    assert "replicas" not in chart.one("Deployment", "planner")["spec"]
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values | HOLDS)


def test_an_unquoted_date_is_a_tag():
    assert render({"image": {"tag": 20261226}}).pods()["watcher"]["containers"][0]["image"] == "unseat:20261226"


def test_the_chart_names_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert render().pods()["watcher"]["containers"][0]["image"] == f"unseat:{version}"
