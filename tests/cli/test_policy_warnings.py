"""Warnings about the parts of a policy that can do nothing in a cluster."""

import json
import re

import pytest

from tests.support.build import TAINTS
from unseat.cluster.state import Cluster
from unseat.model import Namespace, Node, Pod
from unseat.policy.load import parse_document
from unseat.policy.rules import Policy
from unseat.rules.policy_warnings import policy_warnings
from unseat_lab.manifests import policy

OBJECTS = [
    *(Node(name, name, labels={"pool": "workers"}, allocatable={"cpu": 4000, "pods": 110}) for name in "ab"),
    *(Namespace(name, name, labels={"tier": "gold"}) for name in ("kube-system", "team-a", "idle")),
    Pod("1", "web", "kube-system", node="a", labels={"app": "web"}),
    Pod("2", "stuck", "team-a", phase="Pending"),
]
FAILED, LIFETIME, HIGH = "RemoveFailedPods", "PodLifeTime", "HighNodeUtilization"


def warnings(plugin, args, objects=OBJECTS, **top):
    text = json.dumps(policy({"RemoveDuplicates": {}, FAILED: {}, plugin: args}, **top))
    return policy_warnings(Policy(parse_document(text, "policy", pytest.fail)), Cluster(objects))


@pytest.mark.parametrize(
    ("plugin", "args", "message"),
    [
        ("DefaultEvictor", {"nodeSelector": "gpu", "nodeFit": True}, "matches no node (none has the label gpu)"),
        ("DefaultEvictor", {"nodeSelector": "pool=workers"}, "has no effect without nodeFit"),
        ("DefaultEvictor", {"namespaceLabelSelector": {"matchLabels": {"tier": "glod"}}}, "matches no namespace"),
        ("DefaultEvictor", {"labelSelector": {"matchLabels": {"app": "wbe"}}}, "'app=wbe' matches no pod"),
        (FAILED, {"labelSelector": {"matchLabels": {"app": "wbe"}}}, "'app=wbe' matches no pod"),
        (FAILED, {"namespaces": {"include": ["idle", "shop"]}}, "no namespace 'shop' was found"),
        (FAILED, {"namespaces": {"exclude": ["kube-sytem"]}}, "did you mean kube-system?"),
        (HIGH, {"thresholds": {"CPU": 20}}, "no node has the resource 'CPU', so it counts as 0%; they have cpu, pods"),
        (HIGH, {"thresholds": {"cpu": 20}, "numberOfNodes": 2}, "selects no more than 2 nodes"),
        (LIFETIME, {"states": ["Pending"]}, "some Pending pods are unscheduled"),
        (LIFETIME, {"conditions": [{"type": "PodScheduled"}]}, "some Pending pods are unscheduled"),
        (LIFETIME, {"conditions": [{"type": "PodScheduled", "status": "False"}]}, "never applies"),
        (LIFETIME, {"conditions": [{"reason": "Unschedulable"}]}, "never applies"),
    ],
)
def test_warned_once(plugin, args, message):
    [warning] = warnings(plugin, args)
    assert warning.startswith(f"profile 'main': {plugin}.")
    assert message in warning


@pytest.mark.parametrize(
    ("plugin", "args"),
    [
        ("DefaultEvictor", {"nodeSelector": "pool=workers", "nodeFit": True}),
        ("DefaultEvictor", {"namespaceLabelSelector": {"matchLabels": {"tier": "gold"}}}),
        (FAILED, {"labelSelector": {"matchLabels": {"app": "web"}}, "namespaces": {"include": ["idle"]}}),
        (FAILED, {"namespaces": {"exclude": ["kube-public", "team-b", "istio-system"]}}),
        ("RemovePodsViolatingNodeTaints", {"includedTaints": ["maintenance"]}),
        (HIGH, {"thresholds": {"cpu": 20, "pods": 20}, "numberOfNodes": 1}),
        (LIFETIME, {"maxPodLifeTimeSeconds": 60}),
        (LIFETIME, {"states": ["Pending"], "namespaces": {"exclude": ["team-a"]}}),
    ],
)
def test_ordinary_policies_get_none(plugin, args):
    assert warnings(plugin, args, nodeSelector="pool=workers") == []


def test_a_snapshot_without_namespaces_cannot_show_that_one_is_missing():
    objects = [each for each in OBJECTS if not isinstance(each, Namespace)]
    assert warnings(FAILED, {"namespaces": {"include": ["idle", "team-a"]}}, objects) == []


def test_the_top_level_selector():
    assert warnings(HIGH, {"thresholds": {"cpu": 20}}, nodeSelector="pool=wrokers") == [
        "nodeSelector: 'pool=wrokers' matches no node (the label pool is 'workers'), so nothing is evicted"
    ]


def test_plan_prints_them(plan):
    result = plan(policy=policy({FAILED: {}}, nodeSelector="absent"))
    assert (result.code, result.verdicts) == (0, {})
    assert result.err.startswith("warning: policy.yaml: nodeSelector: 'absent' matches no node")


@pytest.mark.parametrize(
    ("plugins", "settings", "expected"),
    [
        ({TAINTS: {}}, {}, ["lastPod", "runOncePods"]),
        ({TAINTS: {}}, {"lastPod": "spare"}, ["runOncePods"]),
        ({TAINTS: {}}, {"lastPod": "evict", "runOncePods": "wait"}, []),
        ({TAINTS: {}, "DefaultEvictor": {"minReplicas": 2}}, {}, ["runOncePods"]),
        ({HIGH: {"thresholds": {"cpu": 20}}}, {"surge": True}, ["lastPod"]),
        ({LIFETIME: {"maxPodLifeTimeSeconds": 60}}, {}, ["lastPod"]),
        ({LIFETIME: {"states": ["Succeeded"]}, FAILED: {}}, {}, []),
    ],
)
def test_validate_names_the_defaults_that_do_less_than_upstream(unseat, write, plugins, settings, expected):
    result = unseat("validate", write("policy.yaml", policy(plugins, unseat=settings)))
    assert (result.code, re.findall(r"unseat\.(\w+) is", result.err)) == (0, expected)


@pytest.mark.parametrize(
    ("of_high", "of_policy", "code", "warnings"),
    [
        (None, None, 0, 1),
        ("0 5 * * *", None, 0, 1),
        ("0 6 * * *", None, 0, 0),
        ("0 5 * * *", "0 6 * * *", 0, 0),
        ("at night", None, 2, 0),
    ],
)
def test_two_strategies_that_pack_at_the_same_time(unseat, write, of_high, of_policy, code, warnings):
    def windows(cron):
        return {"windows": [{"cron": cron, "duration": "8h"}] if cron else []}

    settings = windows(of_policy) | {"profiles": {"main": windows("0 22 * * *"), "high": windows(of_high)}}
    document = policy({"ConsolidateNodes": {}}, unseat=settings)
    document["profiles"].append(policy({HIGH: {"thresholds": {"cpu": 20}}})["profiles"][0] | {"name": "high"})
    result = unseat("validate", write("policy.yaml", document))
    assert (result.code, result.err.count(f"profiles[1]: {HIGH} ignores prices and spot")) == (code, warnings)
