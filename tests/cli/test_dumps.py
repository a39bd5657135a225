"""Several snapshots at once, `kubectl cluster-info dump`, and support bundles."""

import gzip
import json
from pathlib import Path

import pytest
import yaml

from tests.cli.test_snapshots import ITEMS, VERDICTS, chunks, from_the_api, listed  # noqa: F401

LOG = (
    b'{"kind": "Node", "metadata": {"name": "from-a-log"}}\n}{ ]\n---\n\xff\x00\x1b[0m\n'
    b"==== END logs for container other of pod shop/web-1 ====\n"
    b"==== START logs for container nested of pod shop/web-1 ====\nno newline at the end"
)
LOGS = b"".join(
    b"==== START logs for container %s of pod shop/web-1 ====\n%s"
    b"==== END logs for container %s of pod shop/web-1 ====\n" % (name, text, name)
    for name, text in ((b"init", b""), (b"main", LOG))
)
IN_A_DUMP = {"Node": "nodes", "Deployment": "shop/deployments", "ReplicaSet": "shop/replicasets", "Pod": "shop/pods"}
IN_A_BUNDLE = {
    "Node": "nodes",
    "Namespace": "namespaces",
    "Pod": "pods/shop",
    "ReplicaSet": "replicasets/shop",
    "StatefulSet": "statefulsets/shop",
    "PodDisruptionBudget": "pod-disruption-budgets/shop",
}
NO_BUDGETS = VERDICTS | {"shop/db-1": "evict"}


def of_kind(*kinds):
    return [each for each in ITEMS if each["kind"] in kinds]


def api_list(kind, form):
    text = from_the_api(kind)
    return (text if form == "json" else "---\n" + yaml.safe_dump(json.loads(text))).encode()


def one_file(form):
    """The logs follow each namespace's pods, and another namespace follows them."""
    lists = [api_list(kind, form) for kind in ("Node", "Pod", "ReplicaSet", "Pod")]
    return lists[0] + lists[1] + LOGS + lists[2] + lists[3] + LOGS


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def read(unseat, examples):
    def read(*paths, command=("plan",)):
        flags = (f"--snapshot={path}" for path in paths)
        return unseat(*command, "--policy-config-file", examples / "policy.yaml", *flags, "-o", "json")

    return read


@pytest.mark.parametrize("command", [("plan",), ("simulate",), ("explain", "node/node-1")])
def test_every_snapshot_is_read_and_an_object_counts_once(read, command):
    now = (*command, "--now=2026-06-01T12:00:00Z")
    recreated = [each | {"metadata": each["metadata"] | {"uid": f"old-{n}"}} for n, each in enumerate(of_kind("Pod"))]
    rest = put("rest", yaml.safe_dump_all(each for each in ITEMS if each["kind"] != "Node"))
    parts = put("older", listed(*recreated)), put("nodes", from_the_api("Node")), rest, rest, put("none", listed())
    whole, result = read(put("all", listed(*ITEMS)), command=now), read(*parts, command=now)
    assert (result.code, result.out, result.err) == (0, whole.out, whole.err)
    assert "shop/cache-1" in result.out


@pytest.mark.parametrize(
    "content",
    [
        one_file("json"),
        one_file("yaml"),
        one_file("json") + b"Cluster info dumped to standard output\n",
        one_file("json").decode(errors="replace").replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["json", "yaml", "older kubectl", "PowerShell"],
)
def test_a_dump_in_one_file_with_logs(read, content, chunks):  # noqa: F811
    result = read(put("dump", content))
    assert (result.code, result.verdicts) == (0, NO_BUDGETS)
    budgets, owners, namespaces = result.err.splitlines()
    assert "has no PodDisruptionBudgets" in budgets and "lacks the StatefulSets" in owners
    assert "has the pods of shop;" in namespaces and "--all-namespaces" in namespaces
    assert "no node from-a-log" in read("dump", command=("explain", "node/from-a-log")).err


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_dump_in_a_folder_and_what_completes_it(read, form):
    for kind, name in IN_A_DUMP.items():
        put(f"dump/{name}.{form}", api_list(kind, form))
    for unused in ("shop/web-1/logs.txt", f"shop/events.{form}", f"._nodes.{form}"):
        put(f"dump/{unused}", LOGS)
    assert read("dump").verdicts == NO_BUDGETS
    always_there = {"kind": "Namespace", "metadata": {"name": "kube-node-lease"}}
    completed = read("dump", put("more", listed(always_there, *of_kind("PodDisruptionBudget", "StatefulSet"))))
    assert (completed.verdicts, completed.err) == (VERDICTS, "")


@pytest.mark.parametrize("given", ["top/bundle/cluster-resources", "top/bundle", "top"])
@pytest.mark.parametrize(
    "shape", [lambda found: found, lambda found: found["items"], lambda found: {"items": found["items"]}]
)
def test_a_support_bundle(read, given, shape):
    files = {name: shape(json.loads(from_the_api(kind))) for kind, name in IN_A_BUNDLE.items()} | {
        "pods/idle": {"metadata": {}, "items": None},
        "services/idle": None,
        "auth-cani-list/pods": [{"verbs": ["get"]}],
        "custom-resources/nodes.longhorn.io/shop": [{"metadata": {"name": "node-1"}}],
        "pods/logs/shop/web-1/main": "a log",
        "groups": [{"name": "apps"}],
        "events-errors": ["of no use here"],
        "nodes-errors": None,
        "pods-errors": {"secret": "pods is forbidden"},
    }
    for name, content in files.items():
        put(f"top/bundle/cluster-resources/{name}.json", json.dumps(content))
    put("top/bundle/version.yaml", "kind: SupportBundle")
    result = read(given)
    assert (result.code, result.verdicts) == (0, VERDICTS)
    lacking, namespaces = result.err.splitlines()
    assert lacking.endswith("pods-errors.json: the bundle lacks some or all objects of the kind Pod: pods is forbidden")
    assert "other namespaces" in namespaces


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad", one_file("json")[:-80], "bad: it ends within a container's log"),
        ("bad", one_file("json") + b"{,}", f"bad: line {len(one_file('json').split(bytes([10])))}: not valid JSON"),
        ("bad", gzip.compress(b"{}"), "bad: it is compressed; unpack it"),
        ("bad", "", "bad: it holds no pods, nodes or other objects"),
        ("bad/notes.txt", "", "bad: the folder holds no JSON or YAML files"),
        ("bad/shop/pods.json", '{"items": [', "bad/shop/pods.json: the JSON ends too soon"),
        ("other", "", "bad: No such file or directory"),
    ],
    ids=range(7),
)
def test_one_bad_input_stops_the_command(read, name, content, message):
    put(name, content)
    result = read(put("good", listed(*ITEMS)), "bad")
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith(f"error: {message}")


def test_the_limit_holds_for_the_sum(read, monkeypatch):
    text = listed(*ITEMS)
    monkeypatch.setattr("unseat_cli.readers.dump_text.MAX_BYTES", 2 * len(text) - 1)
    assert read(put("a/nodes.json", text), "a").code == 0
    assert read("a", put("b", text)).err == "error: b: a snapshot may be 4 GiB at most, and 2 files count together\n"
    with open("b") as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert read("a", "-").err == "error: standard input: a snapshot may be 4 GiB at most\n"
