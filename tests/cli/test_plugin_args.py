"""Each plugin's arguments: what is accepted, what is refused, and what earns a warning."""

import pytest
import yaml

from unseat.policy.load import parse_document
from unseat.policy.plugins import PLUGINS
from unseat_lab.manifests import policy

EVICTOR, LIFETIME, FAILED, DUPLICATES = "DefaultEvictor", "PodLifeTime", "RemoveFailedPods", "RemoveDuplicates"
TAINTS, RESTARTS = "RemovePodsViolatingNodeTaints", "RemovePodsHavingTooManyRestarts"
AFFINITY, ANTI_AFFINITY = "RemovePodsViolatingNodeAffinity", "RemovePodsViolatingInterPodAntiAffinity"
SPREAD, LOW, HIGH = "RemovePodsViolatingTopologySpreadConstraint", "LowNodeUtilization", "HighNodeUtilization"
BOUNDS = "thresholds: {cpu: 20}, targetThresholds: {cpu: 60}"
ARGS = "profiles[0].pluginConfig[0].args"

EVERY_ARGUMENT = {
    "ConsolidateNodes": "minSavingsPerEviction: 0.05, spot: never, evictableNamespaces: {exclude: [a]}",
    EVICTOR: """nodeSelector: pool=web, nodeFit: true, minReplicas: 2, minPodAge: 1h30m, noEvictionPolicy: Mandatory,
        labelSelector: {matchLabels: {tier: web}}, priorityThreshold: {value: -5},
        namespaceLabelSelector: {matchExpressions: [{key: team, operator: Exists}]},
        podProtections: {defaultDisabled: [DaemonSetPods], extraEnabled: [PodsWithPVC],
                         config: {PodsWithPVC: {protectedStorageClasses: [{name: fast}]}}}""",
    TAINTS: "includePreferNoSchedule: true, excludedTaints: [gpu, pool=spot], namespaces: {include: [shop]}",
    LIFETIME: """maxPodLifeTimeSeconds: 0, states: [Pending, OOMKilled], exitCodes: [137], ownerKinds: {exclude: [Job]},
        conditions: [{type: Ready, status: 'False', reason: Stuck, minTimeSinceLastTransitionSeconds: 60}],
        includingInitContainers: true, includingEphemeralContainers: true""",
    FAILED: """minPodLifetimeSeconds: 5, excludeOwnerKinds: [Job], reasons: [Anything], exitCodes: [-1],
        includingInitContainers: true""",
    RESTARTS: "podRestartThreshold: 1, states: [Running, CrashLoopBackOff], includingInitContainers: true",
    AFFINITY: "nodeAffinityType: [preferredDuringSchedulingIgnoredDuringExecution]",
    ANTI_AFFINITY: "apiVersion: descheduler/v1alpha2, kind: Args, namespaces: {exclude: [kube-system]}",
    DUPLICATES: "excludeOwnerKinds: [Job], labelSelector: {matchLabels: {tier: ''}}",
    SPREAD: "constraints: [DoNotSchedule, ScheduleAnyway], topologyBalanceNodeFit: false",
    LOW: """thresholds: {cpu: 30.5}, targetThresholds: {cpu: 10}, useDeviationThresholds: true, numberOfNodes: 1,
        evictionLimits: {node: 3}, evictableNamespaces: {exclude: [shop]}, metricsUtilization: {metricsServer: true}""",
    HIGH: "thresholds: {pods: 100, example.com/gpu: 0}, evictionModes: [OnlyThresholdingResources]",
    "MakeRoomForPendingPods": "namespaces: {exclude: [kube-system]}, labelSelector: {matchLabels: {tier: batch}}",
}


def configured(plugin, args):
    return policy({plugin: yaml.safe_load(f"{{{args}}}")}, metricsCollector={"enabled": True})


def read(plugin, args):
    return parse_document(yaml.safe_dump(configured(plugin, args)), "policy", pytest.fail).profiles[0].args(plugin)


def test_real_usage_without_its_provider_gets_a_warning(validate):
    result = validate(configured(LOW, EVERY_ARGUMENT[LOW]) | {"metricsCollector": {}})
    assert result.code == 0
    assert "LowNodeUtilization evicts nothing until metricsProviders has KubernetesMetrics" in result.err


@pytest.mark.parametrize("plugin", PLUGINS)
def test_every_argument_is_accepted_without_a_warning(plugin):
    assert type(read(plugin, EVERY_ARGUMENT[plugin])) is PLUGINS[plugin]


@pytest.mark.parametrize(
    ("plugin", "args", "field", "value"),
    [
        (EVICTOR, "minPodAge: 1h30m", "min_pod_age", 5400),
        (EVICTOR, "minReplicas: null", "min_replicas", 0),
        (EVICTOR, "minReplicas: 3.0", "min_replicas", 3),
        (FAILED, "", "min_pod_lifetime_seconds", 3600),
        (FAILED, "minPodLifetimeSeconds: 0", "min_pod_lifetime_seconds", 0),
        (FAILED, "reasons: null", "reasons", []),
        (TAINTS, "", "included_taints", None),
        (SPREAD, "", "topology_balance_node_fit", True),
        (HIGH, "thresholds: {cpu: 12.5, pods: 7}", "thresholds", {"cpu": 12.5, "pods": 7}),
    ],
)
def test_values_and_defaults(plugin, args, field, value):
    assert getattr(read(plugin, args), field) == value


@pytest.mark.parametrize(
    ("args", "flipped"),
    [
        ("", None),
        ("evictFailedBarePods: true", "FailedBarePods"),
        ("evictSystemCriticalPods: true", "SystemCriticalPods"),
        ("evictLocalStoragePods: true", "PodsWithLocalStorage"),
        ("evictDaemonSetPods: true", "DaemonSetPods"),
        ("ignorePvcPods: true", "PodsWithPVC"),
        ("ignorePodsWithoutPDB: true", "PodsWithoutPDB"),
        ("ignorePvcPods: false, podProtections: {defaultDisabled: [DaemonSetPods]}", "DaemonSetPods"),
        ("podProtections: {extraEnabled: [PodsWithResourceClaims]}", "PodsWithResourceClaims"),
    ],
)
def test_each_setting_flips_one_protection(args, flipped):
    defaults = {"FailedBarePods", "SystemCriticalPods", "PodsWithLocalStorage", "DaemonSetPods"}
    assert read(EVICTOR, args).protections() ^ defaults == {flipped} - {None}


# fmt: off
REFUSED = [
    (EVICTOR, "nodefit: true", ".nodefit: unknown key; did you mean nodeFit?"),
    (EVICTOR, "nodeFitt: null", ".nodeFitt: unknown key; did you mean nodeFit?"),
    (EVICTOR, "nodeFit: 'true'", ".nodeFit: expected true or false, found 'true'; take the quotes away"),
    (EVICTOR, "minReplicas: '2'", ".minReplicas: expected a whole number, found '2'; take the quotes away"),
    (EVICTOR, "minReplicas: 2.5", ".minReplicas: expected a whole number, found '2.5'"),
    (EVICTOR, "minReplicas: -1", ".minReplicas: -1 is out of range; it must be at least 0"),
    (EVICTOR, "minPodAge: 2d", ".minPodAge: '2d' is not a duration; write one like 90s"),
    (EVICTOR, "nodeSelector: {pool: web}", ".nodeSelector: expected a selector string such as"),
    (EVICTOR, "noEvictionPolicy: mandatory", ".noEvictionPolicy: 'mandatory' is not allowed here; did you mean"),
    (EVICTOR, "priorityThreshold: {name: high, value: 5}", ".priorityThreshold: name and value cannot both be set"),
    (EVICTOR, "priorityThreshold: {value: 2000000001}", ".priorityThreshold.value: 2000000001 is out of range"),
    (EVICTOR, "ignorePvcPods: true, podProtections: {defaultDisabled: [DaemonSetPods]}",
     ".podProtections: cannot be combined with the older evict* and ignore* flags; list PodsWithPVC here"),
    (EVICTOR, "podProtections: {extraEnabled: [PodsWithPVC, PodsWithPVC]}",
     ".podProtections.extraEnabled: PodsWithPVC is listed twice"),
    (EVICTOR, "podProtections: {extraEnabled: [DaemonSetPods]}",
     ".podProtections.extraEnabled[0]: 'DaemonSetPods' is not allowed here; use one of PodsWithPVC"),
    (EVICTOR, "podProtections: {defaultDisabled: [PodsWithPVC]}", ".podProtections.defaultDisabled[0]: 'PodsWithPVC'"),
    (EVICTOR, "podProtections: {extraEnabled: [PodsWithPVC], config: {PodsWithPVC: {protectedStorageClasses: [{}]}}}",
     ".podProtections.config.PodsWithPVC.protectedStorageClasses: a storage class needs a name"),
    (EVICTOR, "namespaceLabelSelector: {matchLabels: {'a b': c}}",
     ".namespaceLabelSelector.matchLabels: 'a b' is not a label key"),
    (EVICTOR, "namespaces: {}", ".namespaces: unknown key; it belongs under args of a strategy"),
    (DUPLICATES, "nodeFit: true", ".nodeFit: unknown key; it belongs under args of DefaultEvictor"),
    (DUPLICATES, "maxNoOfPodsToEvictTotal: 1", ".maxNoOfPodsToEvictTotal: unknown key; it belongs at the top level"),
    (DUPLICATES, "include: [a]", ".include: unknown key; it belongs further in, at namespaces.include"),
    (DUPLICATES, "namespaces: [a]", ".namespaces: expected keys with values, found a list; write include: [...]"),
    (DUPLICATES, "excludeOwnerKinds: Job", ".excludeOwnerKinds: expected a list, found 'Job'; write [Job]"),
    (DUPLICATES, "labelSelector: a=b", ".labelSelector: expected keys with values, found 'a=b'; write matchLabels"),
    (DUPLICATES, "labelSelector: {app: web}", ".labelSelector.app: unknown key; a label belongs under matchLabels"),
    (DUPLICATES, "labelSelector: {matchLabels: {a: null}}", ".labelSelector.matchLabels.a: expected text"),
    (DUPLICATES, "labelSelector: {matchLabels: {a: b/c}}", ".labelSelector.matchLabels: 'b/c' is not a label value"),
    (ANTI_AFFINITY, "labelSelector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}",
     ".labelSelector.matchExpressions[0].operator: 'Gt' is not one of In, NotIn"),
    (ANTI_AFFINITY, "labelSelector: {matchExpressions: [{key: a, operator: In}]}",
     ".labelSelector.matchExpressions[0].values: In takes at least one value"),
    (ANTI_AFFINITY, "labelSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}",
     ".labelSelector.matchExpressions[0].values: Exists takes no values"),
    (LIFETIME, "", ": set at least one of maxPodLifeTimeSeconds, states"),
    (LIFETIME, "maxPodLifeTimeSeconds: 24h", ".maxPodLifeTimeSeconds: expected a whole number, found '24h'; give it"),
    (LIFETIME, "states: [Runing]", ".states[0]: 'Runing' is not allowed here; did you mean Running?"),
    (LIFETIME, "podStatusPhases: [Running]", ".podStatusPhases: unknown key; it was replaced by states"),
    (LIFETIME, "conditions: [{}]", ".conditions[0]: an empty entry matches every condition"),
    (LIFETIME, "conditions: [{status: true}]", ".conditions[0].status: expected text, found 'true'; put it in quotes"),
    (LIFETIME, "exitCodes: [1], ownerKinds: {include: [A], exclude: [B]}", ".ownerKinds: include and exclude cannot"),
    (FAILED, "exitCodes: [2147483648]", ".exitCodes[0]: 2147483648 is out of range; it must be at most 2147483647"),
    (FAILED, "minPodLifeTimeSeconds: 1", ".minPodLifeTimeSeconds: unknown key; did you mean minPodLifetimeSeconds?"),
    (RESTARTS, "", ".podRestartThreshold: is missing"),
    (RESTARTS, "podRestartThreshold: 0", ".podRestartThreshold: 0 is out of range; it must be at least 1"),
    (RESTARTS, "podRestartThreshold: 3, states: [Failed]", ".states[0]: 'Failed' is not allowed here; use one of"),
    (AFFINITY, "nodeAffinityType: []", ".nodeAffinityType: is missing; list requiredDuring"),
    (TAINTS, "includedTaints: [a], excludedTaints: [b]", ": includedTaints and excludedTaints cannot both be set"),
    (SPREAD, "constraints: [Soft]", ".constraints[0]: 'Soft' is not allowed here; use one of DoNotSchedule"),
    (SPREAD, "includeSoftConstraints: true", ".includeSoftConstraints: unknown key; it was replaced by constraints"),
    (HIGH, "", ".thresholds: is missing"),
    (HIGH, "thresholds: {cpu: 101}", ".thresholds.cpu: 101 is out of range; it must be at most 100"),
    (HIGH, "thresholds: {cpu: 20%}", ".thresholds.cpu: expected a number, found '20%'; leave out the % sign"),
    (HIGH, "thresholds: {cpu: .nan}", ".thresholds.cpu: expected a number"),
    (HIGH, "thresholds: {cpu: 20}, evictionModes: [All]", ".evictionModes[0]: 'All' is not allowed here"),
    (HIGH, BOUNDS, ".targetThresholds: unknown key; it belongs under args of LowNodeUtilization"),
    (LOW, "thresholds: {cpu: 20}, targetThresholds: {pods: 60}", ".targetThresholds: must name the same resources"),
    (LOW, "thresholds: {cpu: 70}, targetThresholds: {cpu: 60}", ".thresholds.cpu: 70 is above its target, 60"),
    (LOW, BOUNDS + ", evictableNamespaces: {include: [a]}", ".evictableNamespaces.include: only exclude"),
    (LOW, BOUNDS + ", namespaces: {}", ".namespaces: unknown key; did you mean evictableNamespaces?"),
    (LOW, BOUNDS + ", metricsUtilization: {source: KubernetesMetrics, metricsServer: true}",
     ".metricsUtilization.source: KubernetesMetrics cannot be combined"),
    (LOW, BOUNDS + ", metricsUtilization: {source: Prometheus}", ".metricsUtilization.prometheus.query: is missing"),
    *((plugin, "namespaces: {include: [a], exclude: [b]}", ".namespaces: include and exclude cannot both be set")
      for plugin in (TAINTS, LIFETIME, FAILED, RESTARTS, AFFINITY, ANTI_AFFINITY, DUPLICATES, SPREAD)),
]
WARNED = [
    (EVICTOR, "minReplicas: 1", ".minReplicas: 1 does nothing"),
    (EVICTOR, "evictSystemCriticalPods: true, priorityThreshold: {value: 5}", ".priorityThreshold: has no effect"),
    (EVICTOR, "podProtections: {config: {PodsWithPVC: {protectedStorageClasses: [{name: a}]}}}",
     ".podProtections.config.PodsWithPVC: has no effect unless extraEnabled"),
    (TAINTS, "includedTaints: []", ".includedTaints: an empty list includes no taint"),
    (TAINTS, "excludedTaints: ['gpu:NoSchedule']", ".excludedTaints: 'gpu:NoSchedule' matches no taint"),
    (AFFINITY, "nodeAffinityType: [required]", ".nodeAffinityType: 'required' has no effect"),
    (DUPLICATES, "namespaces: {exclude: [shop, 'kube-*']}", ".namespaces.exclude[1]: 'kube-*' matches nothing"),
    (DUPLICATES, "namespaces: {include: ['a,b']}", ".namespaces.include[0]: 'a,b' matches nothing"),
]
# fmt: on


@pytest.mark.parametrize(("plugin", "args", "message"), REFUSED)
def test_refused(validate, plugin, args, message):
    result = validate(configured(plugin, args))
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("error: policy.yaml:")
    assert ARGS + message in result.err


@pytest.mark.parametrize(("plugin", "args", "message"), WARNED)
def test_warned(validate, plugin, args, message):
    result = validate(configured(plugin, args))
    [line] = result.err.splitlines()
    assert result.code == 0
    assert line.startswith("warning: policy.yaml:")
    assert ARGS + message in line


@pytest.mark.parametrize(("resource", "code"), [("MetricResource", 0), ("cpu", 2)])
def test_a_prometheus_query_has_one_resource(validate, resource, code):
    source = "metricsUtilization: {source: Prometheus, prometheus: {query: up}}"
    result = validate(configured(LOW, f"{BOUNDS.replace('cpu', resource)}, {source}"))
    assert result.code == code
    assert ("must name MetricResource alone" in result.err) == bool(code)
