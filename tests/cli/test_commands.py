"""What `plan` prints, and the flags of every command."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

from unseat_lab.manifests import policy

TAINTS = "RemovePodsViolatingNodeTaints"


def test_the_example_as_json(plan):
    result = plan()
    evicted, *others = json.loads(result.out)["decisions"]
    assert (result.code, result.err) == (0, "")
    assert evicted == {
        "pod": "shop/web-1",
        "node": "node-1",
        "workload": "Deployment/web",
        "profile": "default",
        "strategy": TAINTS,
        "verdict": "evict",
        "reason": "cordon",
        "detail": "node node-1 is cordoned",
        "target": "node-3",
    }
    assert [(each["pod"], each["verdict"], each["reason"], each["target"]) for each in others] == [
        ("shop/db-1", "wait", "pdb", "node-3"),
        ("shop/cache-1", "spare", "min-replicas", None),
    ]


def test_the_example_as_a_table(plan):
    summary, decisions, _, bars, _ = plan(flags=()).out.strip().split("\n\n")
    rows = decisions.splitlines()
    assert {row.split()[0] for row in bars.splitlines() if not row.startswith(" ")} == {"NODE", "node-1", "node-3"}
    assert [row.split()[:5] for row in rows] == [
        ["VERDICT", "POD", "NODE", "TARGET", "STRATEGY"],
        ["evict", "shop/web-1", "node-1", "node-3", TAINTS],
        ["wait", "shop/db-1", "node-1", "node-3", TAINTS],
        ["spare", "shop/cache-1", "node-1", "-", TAINTS],
    ]
    assert {row.index("node node-1 is cordoned") for row in rows[1:]} == {rows[0].index("DETAIL")}
    assert summary == "Of 5 pods on 3 nodes: 1 to evict now, 1 waiting, 1 spared."


def test_nothing_to_do(plan):
    assert plan(policy=policy({}), flags=()).out == "No strategy objects to any of 5 pods on 3 nodes.\n"
    assert json.loads(plan(policy=policy({})).out) == {"decisions": []}


@pytest.mark.parametrize(("now", "verdict"), [("2026-06-01T22:30:00Z", "evict"), ("2026-06-01T22:30:00+02:00", "wait")])
def test_now(plan, now, verdict):
    nightly = policy({TAINTS: {}}, unseat={"windows": [{"cron": "0 22 * * *", "duration": "1h"}]})
    assert plan(policy=nightly, flags=("-o", "json", "--now", now)).verdicts["shop/web-1"] == verdict


def test_descheduling_interval(plan):
    result = plan(policy=policy({TAINTS: {}}, maxNoOfPodsToEvictTotal=0), flags=("--descheduling-interval", "90s"))
    assert "maxNoOfPodsToEvictTotal, 0 in 1m30s" in result.out


def test_a_missing_priority_class(plan):
    result = plan(policy=policy({"DefaultEvictor": {"priorityThreshold": {"name": "gold"}}, TAINTS: {}}))
    assert result.code == 2
    assert "policy.yaml: priorityThreshold.name: the cluster has no PriorityClass 'gold'" in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "usage: unseat"),
        ("run", "required: --policy-config-file"),
        ("plan --policy-config-file p --snapshot s --kubeconfig k", "not allowed with argument --snapshot"),
        ("plan --policy-config-file p --snapshot=", "--snapshot: the file name is empty"),
        ("run --policy-config-file=", "--policy-config-file: the file name is empty"),
        ("run --kubeconfig=", "--kubeconfig: the file name is empty"),
        ("plan --now 2026-06-01T12:00:00", "is not a time with a zone"),
        ("plan --now 0001-01-01T00:00:00Z", "is not between the years"),
        ("plan -o yaml", "invalid choice"),
        ("evictor --descheduling-interval 0", "it must be above 0"),
        ("run --descheduling-interval 5", "'5' is not a duration"),
        ("run --http-address 8080", "'8080' is not HOST:PORT"),
        ("run --http-address :65536", "is not HOST:PORT"),
        ("run --cluster prod.eu", "lower-case letters, digits and inner hyphens"),
        ("run --nats-url http://me:hunter2@bus.invalid", "write it like nats://HOST:4222"),
        ("watcher", "required: --nats-url"),
        ("planner --policy-config-file p --nats-url bus.invalid --kubeconfig k", "unrecognized arguments"),
    ],
)
def test_wrong_flags(unseat, line, message):
    result = unseat(*line.split())
    assert result.code == 2
    assert message in result.err
    assert "hunter2" not in result.err


def test_service_flags(unseat, monkeypatch):
    seen = []
    monkeypatch.setattr("unseat_cli.commands.services.start.run", seen.append)
    flags = "--nats-url a.invalid:4222,tls://b.invalid --http-address [::1]:8080 --dry-run"
    assert unseat("evictor", "--policy-config-file", "p", *flags.split()).code == 0
    [args] = seen
    assert (args.nats_url, args.http_address) == ("nats://a.invalid:4222,tls://b.invalid", ("::1", 8080))
    assert (args.cluster, args.descheduling_interval, args.dry_run) == ("default", 300, True)


def test_version(unseat):
    assert unseat("--version").out == f"unseat {version('unseat')}\n"


@pytest.mark.parametrize(
    "line", ["validate policy.yaml", "plan --policy-config-file policy.yaml --snapshot cluster.yaml"]
)
def test_offline_commands_import_no_network_library(examples, line):
    script = "import sys; from unseat_cli.main import main; code = main(); print(*sys.modules); sys.exit(code)"
    command = [sys.executable, "-c", script, *line.split()]
    modules = subprocess.run(command, cwd=examples, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    assert "unseat.policy.load" in modules
    assert {"kubernetes", "nats", "aiohttp", "anyio", "prometheus_client"}.isdisjoint(modules.split())


def test_a_piped_policy_is_validated_and_output_survives_an_encoding_that_lacks_its_characters(examples):
    def run(line, given=b""):
        command, env = [sys.executable, "-m", "unseat_cli", *line.split()], os.environ | {"PYTHONIOENCODING": "ascii"}
        return subprocess.run(command, input=given, cwd=examples, env=env, capture_output=True, check=True).stdout

    assert b"is valid" in run("validate -", (examples / "policy.yaml").read_bytes())
    assert b"1 to evict now" in run("plan --policy-config-file policy.yaml --snapshot cluster.yaml")


def test_the_policies_in_the_manual_are_valid(validate, examples):
    blocks = re.findall(r"```yaml\n(apiVersion.*?)```", (examples.parent / "docs/policy.md").read_text(), re.DOTALL)
    assert {(result.code, result.err) for result in map(validate, blocks)} == {(0, "")}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs Linux's /dev/full")
def test_a_full_disk_is_a_clear_error(examples):
    command = [sys.executable, "-m", "unseat_cli", "validate", examples / "policy.yaml"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "error: the output is incomplete: No space left on device\n")
