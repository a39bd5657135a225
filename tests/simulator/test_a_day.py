"""A run that waits for windows, and what a terminal shows of a run."""

import json

from tests.simulator.snapshots import EXAMPLES, app, nodes
from tests.support.build import HIGH, LOW, TAINTS
from tests.support.terminal import on_terminal, widest

DRAIN = [*nodes("a1", unschedulable=True), *nodes("b1"), *app("web", "a1 a1 a1 a1")]
NIGHTS = {"windows": [{"cron": "0 22 * * *", "duration": "2m", "timeZone": "Europe/Berlin"}]}
SLOW = ("--start-time=70s", "--horizon=72h")  # two pods move in each window


def test_a_run_goes_on_through_closed_windows_and_says_when_pods_moved(simulate):
    outcome = simulate(DRAIN, {TAINTS: {}}, *SLOW, settings=NIGHTS).json
    assert (outcome["start"], outcome["atRest"]) == ("2026-06-01T12:00:00Z", True)
    assert [(each["profile"], round(each["start"] / 3600), each["evictions"]) for each in outcome["periods"]] == [
        ("main", 8, 2),
        ("main", 32, 2),
    ]
    assert {each["profile"] for each in outcome["moves"]} == {"main"}


def test_the_times_are_shown_in_the_windows_time_zone(simulate):
    text, page = (simulate(DRAIN, {TAINTS: {}}, *SLOW, each, settings=NIGHTS).out for each in ("-otable", "-ohtml"))
    assert (
        "From Mon 2026-06-01 14:00, in Europe/Berlin time:\n"
        "PROFILE  FIRST      LAST       EVICTIONS  NODES IN USE\n"
        "main     Mon 22:00  Mon 22:01  2          2\n"
        "main     Tue 22:00  Tue 22:01  2          1\n"
    ) in text
    assert "<td>main</td><td>Tue 22:00</td><td>Tue 22:01</td><td>2</td><td>1</td>" in page
    assert "PROFILE" not in simulate(DRAIN, {TAINTS: {}}, "-otable").out


def test_a_cluster_with_nothing_to_do_is_at_rest_though_a_window_is_closed(simulate):
    for horizon in ("1h", "24h"):
        outcome = simulate([*nodes("a1 b1"), *app("web", "a1 b1")], {TAINTS: {}}, "--horizon", horizon, settings=NIGHTS)
        assert (outcome.json["atRest"], outcome.json["seconds"]) == (True, 0)


def test_a_terminal_gets_the_totals_first_and_wide_adds_every_move(unseat, monkeypatch):
    flags = "--snapshot", EXAMPLES / "shop.yaml", "--now=2026-06-01T12:00:00Z"
    moves = unseat(*flags, "-o=json").json["moves"]
    on_terminal(monkeypatch)
    summary, wide = unseat(*flags).out, unseat(*flags, "-o=wide").out
    assert summary.index("Evictions") < summary.index("STRATEGY") and summary.count("\n") <= 24
    assert wide.startswith(summary) and widest(wide) <= 80
    assert moves and all(each["pod"] in wide for each in moves)


def test_one_policy_balances_by_day_and_packs_by_night(unseat, tmp_path):
    def profile(name, strategy, **args):
        config = [{"name": strategy, "args": args}]
        return {"name": name, "pluginConfig": config, "plugins": {"balance": {"enabled": [strategy]}}}

    def from_hour(hour):
        return {"windows": [{"cron": f"0 {hour} * * *", "duration": "8h", "timeZone": "Europe/Berlin"}]}

    policy = {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": [
            profile("day", LOW, thresholds={"cpu": 10}, targetThresholds={"cpu": 40}),
            profile("night", HIGH, thresholds={"cpu": 60}),
        ],
        "unseat": {"steering": True, "profiles": {"day": from_hour(8), "night": from_hour(22)}},
    }
    cluster = [*nodes("a1 a2 a3 a4"), *app("web", "a1 a2 " * 4, cpu="800m")]
    for name, content in (("policy", policy), ("cluster", cluster)):
        (tmp_path / name).write_text(json.dumps(content))
    files = "--policy-config-file", tmp_path / "policy", "--snapshot", tmp_path / "cluster"

    out = unseat(*files, "--now=2026-06-01T14:00:00+02:00", "--remove-empty-nodes=false").out

    rows = out[out.index("From Mon") :].split("\n\n")[0]
    assert [row.split()[0] for row in rows.split("\n")[2:]] == ["day", "night", "day"]
    assert f"```\n{rows}\n```" in (EXAMPLES.parent / "docs/simulate.md").read_text(), rows
