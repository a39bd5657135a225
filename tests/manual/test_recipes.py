"""Each recipe gains what its page says, on the sample cluster that the page names."""

import json
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.deploy.chart import CHART, Rendered, helm
from tests.support.command import run_command, with_defaults
from tests.support.manual import PAGES, ROOT, blocks, is_excerpt
from tests.support.terminal import on_terminal, widest

HOUR = 3600
SAMPLES = {}  # by policy file: the command's words, and the output that the page shows
for _, block in blocks("docs/recipes.md", "console"):
    command, _, sample = block.partition("\n")
    words = shlex.split(command.removeprefix("$ unseat "))
    if words[0] == "simulate":
        SAMPLES[words[2]] = words, sample


@pytest.fixture(autouse=True)
def in_examples(monkeypatch):
    monkeypatch.chdir(ROOT / "examples")


@pytest.fixture
def simulate(capsys):
    """Runs a recipe's command, which must cause no outage and leave no pod Pending."""

    def run(policy, *flags):
        words = " ".join(SAMPLES[policy][0]).replace("--now ", "--now=").split()
        now = [word for word in words if word.startswith("--now")]
        flags = with_defaults(flags, *now, "-o=json")
        result = run_command(capsys, *(word for word in words if word not in now), "--fail-on=outage,pending", *flags)
        assert (result.code, result.err) == (0, "")
        return result.json

    return run


@pytest.mark.parametrize(
    ("page", "block"),
    [(page, text) for page in PAGES for _, text in blocks(page, "console")],
)
def test_the_sample_output_is_real_and_fits_80_columns(capsys, monkeypatch, page, block):
    command, _, sample = block.partition("\n")
    monkeypatch.chdir(ROOT / "examples" if page.name == "recipes.md" else ROOT)
    on_terminal(monkeypatch)
    result = run_command(capsys, *shlex.split(command.removeprefix("$ unseat ")))
    assert (result.code, result.err) == (0, "")
    assert is_excerpt(sample, result.out), result.out
    assert widest(result.out) <= 80


@pytest.mark.parametrize("policy", SAMPLES)
def test_the_chart_takes_the_policy_as_the_page_passes_it(policy):
    [install] = (text for _, text in blocks("docs/recipes.md", "sh") if "helm upgrade" in text)
    wrap = install.partition(" > values.yaml")[0].replace("advised.yaml", policy)
    values = yaml.safe_load(subprocess.run(["sh", "-c", wrap], capture_output=True, check=True).stdout)
    wanted = yaml.safe_load((ROOT / "examples" / policy).read_text())
    flags = [f"--set=steering.enabled={json.dumps(wanted['unseat'].get('steering', False))}", "--set=dryRun=false"]
    rendered = Rendered(helm("template", "unseat", CHART, *flags, values=values))
    installed = yaml.safe_load(rendered.one("ConfigMap", "policy")["data"]["policy.yaml"])
    installed["unseat"].pop("unsteeredNamespaces", None)
    assert installed == wanted


def test_packing_frees_five_of_eight_nodes(simulate):
    assert len(simulate("pack.yaml")["freed"]["nodes"]) == 5


def test_packing_with_holds_is_slower_and_needs_an_autoscaler(simulate):
    holds = "--set=steering=false", "--set=holdNodes=true"
    held = simulate("pack.yaml", *holds)
    assert len(held["freed"]["nodes"]) == 5
    assert held["seconds"] > simulate("pack.yaml")["seconds"]
    assert len(simulate("pack.yaml", *holds, "--remove-empty-nodes=false")["freed"]["nodes"]) == 1


@pytest.mark.parametrize("autoscaler", ["true", "false"])
def test_packing_at_night_waits_for_the_evening_and_the_morning_undoes_nothing(simulate, autoscaler):
    outcome = simulate("pack-at-night.yaml", f"--remove-empty-nodes={autoscaler}")
    assert len(outcome["freed"]["nodes"]) == 5
    assert all(8 * HOUR <= move["at"] < 16 * HOUR for move in outcome["moves"])
    assert outcome["atRest"] and "window" not in [each["reason"] for each in outcome["stays"]]


def test_a_wave_is_drained_and_the_only_pod_surges(simulate):
    outcome = simulate("upgrade.yaml")
    assert outcome["freed"]["nodes"] == ["n1", "n2", "n3", "n4"]
    assert [move["pod"] for move in outcome["moves"] if move["surged"]] == ["shop/admin-1"]


def test_the_same_wave_does_not_start_under_the_default_brake(simulate):
    assert simulate("upgrade.yaml", "--set=brakes={}")["evictions"] == 0


def test_a_third_of_each_workload_returns_to_the_zone(simulate):
    moves = simulate("recover-zone.yaml")["moves"]
    assert Counter((move["workload"], move["to"][0]) for move in moves) == {
        ("Deployment/web", "c"): 4,
        ("Deployment/cart", "c"): 2,
    }


def test_three_whole_gpu_nodes_are_freed(simulate):
    freed = simulate("free-gpus.yaml")["freed"]
    assert (len(freed["nodes"]), freed["gpus"]) == (3, 24)


def test_a_team_is_left_alone_until_its_hours_unless_cordons_override_them(simulate):
    def hours(*flags):
        return {move["pod"]: move["at"] // HOUR for move in simulate("team-hours.yaml", *flags)["moves"]}

    assert hours() == {"shop/web-5": 0, "payments/ledger-1": 8}
    assert hours("--set=cordonOverridesTeamWindows=true") == {"shop/web-5": 0, "payments/ledger-1": 0}


def test_the_team_recipe_has_no_outage_unless_the_policy_allows_one(capsys):
    command = *SAMPLES["team-hours.yaml"][0], "--cordon=n2", "--fail-on=outage"
    assert run_command(capsys, *command).code == run_command(capsys, *command, "--set=surge=true").code == 0
    assert run_command(capsys, *command, "--set=lastPod=evict").code == 3


def test_packing_that_begins_by_day_goes_on_when_a_teams_window_opens(simulate):
    by_night, by_day = simulate("pack.yaml"), simulate("pack.yaml", "--now=2026-06-02T12:00:00Z")
    assert len(by_day["moves"]) == len(by_night["moves"]) == 10
    assert by_day["moves"][0]["at"] < HOUR < 8 * HOUR <= by_day["moves"][-1]["at"]


def test_lowering_the_bill_leaves_room_for_the_loss_of_a_node(simulate):
    outcome = simulate("lower-the-bill.yaml", "--lose-node=n7", "--lose-afterwards")
    assert outcome["cost"]["after"] == pytest.approx(outcome["cost"]["before"] * 3 / 8, rel=0.01)


def test_returning_to_spot_keeps_one_node_on_demand(simulate):
    moves = simulate("back-to-spot.yaml")["moves"]
    assert len({move["from"] for move in moves}) == 3
    assert all(move["from"].startswith("demand") and move["to"].startswith("spot") for move in moves)


@pytest.mark.parametrize(("minimum", "filled"), [(3, {"spot-1", "spot-2", "spot-3"}), (0, set())])
def test_empty_spot_nodes_are_filled_if_their_groups_minimum_keeps_them(capsys, tmp_path, minimum, filled):
    snapshot, policy = (
        yaml.safe_load(Path(name).read_text()) for name in ("snapshots/spot-is-back.yaml", "back-to-spot.yaml")
    )
    snapshot["items"].append({**snapshot["items"][1], "metadata": {"name": "demand-5"}})
    for item in snapshot["items"]:
        if item.get("spec", {}).get("nodeName", "").startswith("spot"):
            item["spec"]["nodeName"] = "demand-5"
    policy["unseat"]["pools"][0]["minNodes"] = minimum
    for name, document in (("snapshot", snapshot), ("policy", policy)):
        (tmp_path / name).write_text(json.dumps(document))

    files = f"--snapshot={tmp_path / 'snapshot'}", f"--policy-config-file={tmp_path / 'policy'}"
    moves = run_command(capsys, "simulate", *files, "-o=json").json["moves"]
    assert {move["to"] for move in moves if move["to"].startswith("spot")} == filled
