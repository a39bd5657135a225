"""The forms in which a policy arrives."""

import json

import pytest
import yaml

from unseat.policy.load import parse_document
from unseat_lab.manifests import manifest, policy

POLICY = policy({"RemoveFailedPods": {}})
TEXT = yaml.safe_dump(POLICY, sort_keys=False)
OLD = "apiVersion: descheduler/v1alpha1\nkind: DeschedulerPolicy\nstrategies: {}\n"
ACCOUNT = manifest("v1", "ServiceAccount", "descheduler")
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def config_map(text):
    return manifest("v1", "ConfigMap", "descheduler", data={"notes": "See the DeschedulerPolicy.", "policy.yaml": text})


ACCEPTED = {
    "yaml": TEXT,
    "json": json.dumps(POLICY, indent="\t"),
    "no kind": TEXT.replace("kind: DeschedulerPolicy\n", ""),
    "empty documents": f"---\n# Source: empty\n---\n{TEXT}---\n",
    "bom and crlf": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "exactly 1 MiB": TEXT.ljust(2**20, "#"),
    "ConfigMap": config_map(TEXT),
    "json in a ConfigMap": json.dumps(config_map(json.dumps(POLICY))),
    "rendered chart": yaml.safe_dump_all([ACCOUNT, config_map("profiles: ["), config_map(TEXT), None]),
    "List": {"apiVersion": "v1", "kind": "List", "items": [ACCOUNT, config_map(TEXT)]},
    "ConfigMapList": {"kind": "ConfigMapList", "items": [{"data": {"policy.yaml": TEXT}}]},
}
REFUSED = {
    "empty": ("", "it holds no policy; expected apiVersion: descheduler/v1alpha2"),
    "prose": ("hello", "expected keys with values, found 'hello'"),
    "another kind": (ACCOUNT, "it holds no policy, only ServiceAccount"),
    "another ConfigMap": (config_map("a: b"), "it holds no policy, only ConfigMap"),
    "Helm values": ("kind: CronJob\ndeschedulerPolicy: {}", "render them with `helm template`"),
    "two": (f"{TEXT}---\n{TEXT}", "it holds 2 policies, at policy.yaml:1, policy.yaml:"),
    "v1alpha1": (OLD, "this is a v1alpha1 policy"),
    "v1alpha1 by its keys": ("strategies: {}", "this is a v1alpha1 policy"),
    "v1alpha1 in a ConfigMap": (config_map(OLD), "policy.yaml[policy.yaml]: this is a v1alpha1 policy"),
    "no version": ("profiles: []", "apiVersion: is missing; write apiVersion: descheduler/v1alpha2"),
    "wrong version": (TEXT.replace("v1alpha2", "v1"), "apiVersion: is 'descheduler/v1'"),
    "wrong kind": (TEXT.replace("DeschedulerPolicy", "Policy"), "kind: is 'Policy'; write kind: DeschedulerPolicy"),
    "mistake in a ConfigMap": (config_map("unseat: 1\n" + TEXT), "policy.yaml[policy.yaml]:1: unseat: expected keys"),
    "syntax in a ConfigMap": (config_map("a: *b\n" + TEXT), "policy.yaml[policy.yaml]: line 1: not valid YAML"),
    "bad merge": (TEXT + "<<: 3", "not valid YAML: expected a mapping"),
    "tab": (TEXT + "unseat:\n\tburst: 1", "indent with spaces, not tabs"),
    "no-break space": ("kind:\u00a0DeschedulerPolicy\nprofiles: []", "replace the no-break spaces"),
    "fence": (f"```yaml\n{TEXT}```", "take away the Markdown fence"),
    "template": (TEXT + "{{- if .Values.a }}\nb: c", "this looks like a template"),
    "bare cron": (TEXT + "cron: */5 * * * *", "put quotes around a value that starts with *"),
    "latin-1": (f"# caf\u00e9 noir\n{TEXT}".encode("latin-1"), "save it as UTF-8"),
    "over 1 MiB": (TEXT.ljust(2**20 + 1, "#"), "a policy may be 1 MiB at most"),
    "aliases": (TEXT + ALIASES, "its YAML aliases expand past 1 MiB"),
    "aliases in a ConfigMap": (config_map(TEXT + ALIASES), "its YAML aliases expand past 1 MiB"),
    "alias to itself": (TEXT + "a: &a [*a]", "its YAML aliases expand past 1 MiB"),
    "deep": ("[" * 101 + "]" * 101, "nested more than 100 levels deep"),
}


@pytest.mark.parametrize("form", ACCEPTED)
def test_accepted(validate, form):
    result = validate(ACCEPTED[form])
    assert (result.code, result.out, result.err) == (0, "policy.yaml is valid, and enables RemoveFailedPods\n", "")


@pytest.mark.parametrize("form", REFUSED)
def test_refused(validate, form):
    content, message = REFUSED[form]
    result = validate(content)
    [line] = result.err.splitlines()
    assert result.code == 2
    assert line.startswith("error: policy.yaml")
    assert message in line


@pytest.mark.parametrize(("path", "problem"), [("absent.yaml", "No such file or directory"), (".", "Is a directory")])
def test_unreadable(unseat, path, problem):
    result = unseat("validate", path)
    assert (result.code, result.err) == (2, f"error: {path}: {problem}\n")


@pytest.mark.parametrize("name", ["\U0001f600", "caf\u00e9 \\\U0001f600\U0001f680", r"\ud83d\ude00"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_surrogate_escapes_are_one_character_only_in_double_quotes(name, encoding):
    named = POLICY | {"profiles": [POLICY["profiles"][0] | {"name": name}]}
    as_json = json.dumps(named, indent="\t")
    quoted_in_yaml = "# \U0001f680\n" + TEXT.replace(
        f"name: {POLICY['profiles'][0]['name']}", f"name: {json.dumps(name)}"
    )
    for text in (as_json, json.dumps(config_map(as_json)), yaml.safe_dump(named), quoted_in_yaml):
        assert parse_document(text.encode(encoding), "policy", pytest.fail).profiles[0].name == name
