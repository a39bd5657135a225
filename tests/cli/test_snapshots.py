"""The forms in which a cluster arrives."""

import json
import tracemalloc
from pathlib import Path

import pytest
import yaml

from unseat_cli.readers.dump import read_dump

LIST = yaml.safe_load((Path(__file__).parents[2] / "examples/cluster.yaml").read_bytes())
ITEMS = LIST["items"]
JSON, YAML = json.dumps(LIST, indent=4), yaml.safe_dump(LIST)
VERDICTS = {"shop/web-1": "evict", "shop/db-1": "wait", "shop/cache-1": "spare"}
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


def listed(*items):
    return json.dumps({"kind": "List", "items": items})


def from_the_api(kind):
    items = [{key: each[key] for key in each.keys() - {"kind", "apiVersion"}} for each in ITEMS if each["kind"] == kind]
    return json.dumps({"kind": f"{kind}List", "items": items}, indent=2) + "\n"


def with_nulls(item):
    spec = {"tolerations": [None], "resources": None, "schedulerName": None, "unschedulable": None, "template": None}
    meta = {"creationTimestamp": None, "generation": None, "annotations": {"note": None}, "uid": None}
    return {"status": None, **item, "metadata": meta | item["metadata"], "spec": spec | item.get("spec", {})}


ACCEPTED = {
    "json List": JSON,
    "yaml List": YAML,
    "yaml documents": yaml.safe_dump_all([None, *ITEMS, None]),
    "json documents": "\n---\n".join(map(json.dumps, ITEMS)),
    "json and yaml documents": json.dumps(ITEMS[0]) + "\n---\n" + yaml.safe_dump_all(ITEMS[1:]),
    "API lists with sorted keys": "".join(
        json.dumps(json.loads(from_the_api(kind)), sort_keys=True) for kind in {each["kind"] for each in ITEMS}
    ),
    "an emoji": listed(*ITEMS, {"kind": "Event", "n": -1.5e10, "note": "\U0001f600"}) + '{"kind": "\U0001f600"}',
    "json array": json.dumps(ITEMS),
    "yaml sequence": yaml.safe_dump(ITEMS),
    "json lines": "".join(json.dumps(each) + "\r\n" for each in ITEMS),
    "appended API lists": "".join(map(from_the_api, {each["kind"] for each in ITEMS})),
    "objects listed twice": listed(*ITEMS, *ITEMS),
    "json nulls": listed(*map(with_nulls, ITEMS)),
    "yaml nulls": yaml.safe_dump_all(map(with_nulls, ITEMS)),
    "numbers as floats": JSON.replace('"replicas": 2', '"replicas": 2.0'),
    "other kinds": listed(*ITEMS, {"kind": "ConfigMap", "spec": 1}, {"kind": "PodList", "items": None}),
    "a custom Node": listed(*ITEMS, {"apiVersion": "example.com/v1", "kind": "Node", "metadata": {"name": "node-1"}}),
    **{
        f"{name} in {encoding} with crlf": text.replace("\n", "\r\n").encode(encoding)
        for name, text in (("json", JSON), ("yaml", YAML))
        for encoding in ("utf-8", "utf-8-sig", "utf-16")
    },
}
REFUSED = {
    "empty": ("", "make one with `kubectl get "),
    "empty List": (listed(), "it holds no pods, nodes or other objects"),
    "kubectl's table": ("NAME READY\nweb-1 1/1\n", "make one with `kubectl get "),
    "yaml cut short": (YAML[: YAML.rindex("\n- ")], "the file was probably cut short"),
    "cut short": (JSON[:500], "the file was probably cut short"),
    "bad json": (listed() + '\n{\n"kind": "Pod",\n}', "line 4: not valid JSON: trailing comma"),
    "bad json far down": (JSON[:-1] + ",}", f"line {len(JSON.splitlines())}: not valid JSON: trailing comma"),
    "bad yaml after json": (f"{listed()}\n---\nitems:\n\t- a", "line 4: not valid YAML"),
    "an undefined alias": ("a: &a [*a]", "line 1: not valid YAML: the alias *a is undefined"),
    "bad yaml": ("items:\n\t- a", "line 2: not valid YAML"),
    "appended yaml": (YAML + YAML, "apiVersion is given twice; put --- between documents"),
    "latin-1": (f"# caf\u00e9\n{YAML}".encode("latin-1"), "byte 5 is not utf-8 text; save it as UTF-8"),
    "aliases": (ALIASES, "its YAML aliases expand past 100 times its size"),
    "deep yaml": ("[" * 101 + "]" * 101, "nested more than 100 levels deep"),
    "deep json": ('{"a":' * 100_000, "recursion"),
}


@pytest.fixture(params=[3, 2**18], ids=["in small chunks", "in one chunk"])
def chunks(request, monkeypatch):
    monkeypatch.setattr("unseat_cli.readers.dump_text.CHUNK_BYTES", request.param)


@pytest.mark.parametrize("form", ACCEPTED)
def test_accepted(plan, form, chunks):
    result = plan(ACCEPTED[form])
    assert (result.code, result.err) == (0, "")
    assert result.out == plan().out


@pytest.mark.parametrize("form", REFUSED)
def test_refused(plan, form, chunks):
    content, message = REFUSED[form]
    result = plan(content)
    assert (result.code, result.out) == (2, "")
    assert result.err.splitlines()[-1].startswith("error: snapshot: ")
    assert message in result.err


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_memory_follows_the_objects_that_are_kept(tmp_path, dump, monkeypatch):
    monkeypatch.setattr("unseat_cli.readers.dump_text.CHUNK_BYTES", 2**12)
    ignored = [{"kind": "ConfigMap", "data": {"text": "x" * 4000 + "\U0001f600"}} for _ in range(250)]
    path = tmp_path / "snapshot"
    path.write_text(dump({"items": ITEMS + ignored, "kind": "List"}))
    tracemalloc.start()
    objects = read_dump([str(path)], pytest.fail, pytest.fail).objects
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(objects) == len(ITEMS)
    assert peak < path.stat().st_size / 3


def test_running_out_of_memory_is_a_clear_error(plan, monkeypatch):
    monkeypatch.setattr("unseat_cli.readers.cluster.Cluster", lambda objects: bytearray(2**62))
    result = plan()
    assert (result.code, result.out) == (1, "")
    assert result.err.startswith("error: out of memory; raise the limit")


def test_standard_input(unseat, write, examples, monkeypatch):
    with open(write("piped", JSON.encode("utf-16"))) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        result = unseat("plan", "--policy-config-file", examples / "policy.yaml", "--snapshot", "-", "-o", "json")
    assert result.verdicts == VERDICTS


def test_a_file_over_4_gib_is_refused(unseat, examples):
    with open("sparse", "wb") as file:
        file.truncate(4 * 2**30 + 1)
    result = unseat("plan", "--policy-config-file", examples / "policy.yaml", "--snapshot", "sparse")
    Path("sparse").unlink()
    assert (result.code, result.err) == (2, "error: sparse: a snapshot may be 4 GiB at most\n")


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_malformed_objects_are_named_counted_and_skipped(plan, dump):
    broken = [
        {"kind": "Pod", "metadata": {"name": "odd", "namespace": "shop"}, "spec": {"priority": "high"}},
        {"kind": "Node", "metadata": {"name": "big"}, "status": {"allocatable": {"cpu": "many"}}},
        {"kind": "Pod", "metadata": {"namespace": "shop"}},
        {"metadata": {"name": "kindless"}},
        None,
    ]
    result = plan(dump({"kind": "List", "items": broken + ITEMS}))
    assert (result.code, result.verdicts) == (0, VERDICTS)
    assert [line.removeprefix("warning: skipped ") for line in result.err.splitlines()] == [
        "Pod shop/odd: Expected `int | null`, got `str` - at `$.spec.priority` (document 1, item 1)",
        "Node big: 'many' is not a quantity of cpu (document 1, item 2)",
        "Pod without a name: metadata.name is missing (document 1, item 3)",
        "document 1, item 4: it has no kind",
        "document 1, item 5: not a Kubernetes object: Expected `object`, got `null`",
        "5 malformed objects in all",
    ]


def test_pods_without_their_node_are_pointed_out(plan):
    result = plan(listed(*ITEMS[1:]))
    assert (result.verdicts, result.err) == ({}, "warning: not judged: 3 pods on nodes that were not listed\n")


def test_yaml_scalars_stay_as_typed(tmp_path):
    path = tmp_path / "node.yaml"
    path.write_text("base: &base {a: 1.10}\nkind: Node\nmetadata: {name: 007, labels: {<<: *base, b: no, c: !!bool d}}")
    [node] = read_dump([str(path)], pytest.fail, pytest.fail).objects
    assert (node.name, node.labels) == ("007", {"a": "1.10", "b": "no", "c": "d"})
