"""What teams can ask for by annotations, and the windows of profiles."""

import json
from datetime import datetime

import pytest

from tests.support import build
from tests.support.build import HIGH, LOW, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import START, World
from unseat.base import wellknown
from unseat.base.errors import InputError
from unseat.base.units import format_time
from unseat.base.wellknown import EVICT, STEERING, SURGE, WINDOWS
from unseat.model import CORDON_TAINT
from unseat.policy.load import parse_document
from unseat.policy.rules import Policy
from unseat.policy.windows import Window, window_refusal
from unseat_evictor.adapters.events import events_for, has_event
from unseat_lab.manifests import manifest

assert format_time(START).endswith("08:00:00Z")
NOW = '{cron: "0 8 * * *", duration: 1m}'
SOON = '{cron: "2 9 * * *", duration: 1h, timeZone: Europe/Berlin}'  # in two minutes


def annotate(world, where, notes, namespace="default"):
    """Through the decoder, which drops most annotations."""
    decoded = build.decoded(manifest("v1", "Namespace", namespace, {"annotations": notes}))
    if where == "namespace":
        world.put(decoded)
    for pod in list(world.cluster.in_namespace(namespace)) if where == "pod" else ():
        world.change(pod, annotations=decoded.annotations)


def tainted(where=None, notes=None):
    world = World("a1", "a2")
    world.deployment("web", "a1")
    world.taint("a1")
    annotate(world, where, notes or {})
    return world


def decision(world, evictor=None, **settings):
    return world.plan(policy({TAINTS: {}, "DefaultEvictor": evictor or {}}, settings))["web-0"]


@pytest.mark.parametrize(
    "notes",
    [
        {EVICT: "false"},
        {EVICT: " False "},
        {wellknown.SAFE_TO_EVICT: "false"},
        {wellknown.DO_NOT_DISRUPT: "true"},
        {wellknown.DO_NOT_EVICT: "true"},
        {wellknown.PREFER_NO_EVICTION: ""},
    ],
)
def test_a_namespace_protects_its_pods(notes):
    found = decision(tainted("namespace", notes), {"noEvictionPolicy": "Mandatory"})
    assert (found.verdict, found.reason) == ("spare", "opted-out") and "its namespace is annotated" in found.detail


def test_a_namespace_that_prefers_no_eviction_loses_pods_last():
    world = World("a1", "a2")
    for namespace in ("default", "other"):
        world.deploy(namespace, "a1 a1", namespace=namespace, cpu="600m")
    annotate(world, "namespace", {wellknown.PREFER_NO_EVICTION: ""})
    assert Simulation(world, policy({LOW: build.LOW_CPU})).run(10) == ["other-0"]


def test_a_team_can_only_narrow_what_the_policy_allows():
    world = tainted("namespace", {EVICT: "true", SURGE: "true", WINDOWS: NOW})
    assert decision(world, {"minReplicas": 2}).reason == "min-replicas"
    assert decision(world, windows=[{"cron": "0 22 * * *", "duration": "1h"}]).reason == "window"
    annotate(world, "pod", {WINDOWS: SOON})
    assert "no window of its own is open" in decision(world).detail
    assert decision(world).detail.endswith("08:02:00Z, which is 09:02 in Europe/Berlin")
    annotate(world, "pod", {EVICT: "true"})
    annotate(world, "namespace", {EVICT: "false"})
    assert decision(world).reason == "opted-out"


@pytest.mark.parametrize("where", ["namespace", "pod"])
@pytest.mark.parametrize(
    "text",
    [SOON, f"[{SOON}]", f"- {SOON}\r\n", '[{"cron":"2 8 * * *","duration":"1h"}]', "cron: 2 8 * * *\nduration: 1h"],
)
def test_a_pod_waits_for_its_teams_window(where, text):
    simulation = Simulation(tainted(where, {WINDOWS: text}), policy({TAINTS: {}}))
    assert simulation.run(119) == [] and simulation.said("wait") == [("web-0", "window")]
    assert simulation.run(2) == ["web-0"]


def test_evictions_stop_when_the_window_closes():
    world = tainted("namespace", {WINDOWS: NOW})
    simulation = Simulation(world, policy({TAINTS: {}}, {"settle": "70s"}))
    assert simulation.run(100) == [] and simulation.last_word("web-0").reason == "window"


@pytest.mark.parametrize(("cordoned", "overrides"), [(True, True), (True, False), (False, True)])
def test_the_policy_says_whether_a_cordon_overrides_a_window(cordoned, overrides):
    world = tainted("namespace", {WINDOWS: SOON})
    if cordoned:
        world.change(world.cluster.nodes["a1"], cordoned=True, taints=(CORDON_TAINT,))
    expected = "evict" if cordoned and overrides else "wait"
    assert decision(world, cordonOverridesTeamWindows=overrides).verdict == expected


def test_other_teams_pods_move_while_one_teams_window_is_closed():
    world = World("a1", "a2")
    for namespace in ("default", "other"):
        world.deploy(namespace, "a1 a1", namespace=namespace, cpu="600m")
    annotate(world, "namespace", {WINDOWS: SOON})
    assert Simulation(world, policy({LOW: build.LOW_CPU})).run(10) == ["other-0"]


@pytest.mark.parametrize("where", ["namespace", "pod"])
def test_a_team_can_opt_out_of_surge_and_steering(where):
    assert decision(tainted(where), surge=True).surged
    assert not decision(tainted(where, {SURGE: "false"}), surge=True).surged
    for value, steered in (("true", True), ("false", False)):
        world = World("a1", "a2")
        world.deploy("web", "a1 a1 a1", cpu="1")
        annotate(world, where, {STEERING: value})
        found = world.plan(policy({LOW: build.LOW_CPU}, {"steering": True}))["web-0"]
        assert (found.verdict, found.steered) == ("evict", steered)


@pytest.mark.parametrize("where", ["namespace", "pod"])
@pytest.mark.parametrize(
    ("notes", "says"),
    [
        ({WINDOWS: ""}, "names no window"),
        ({WINDOWS: "[]"}, "names no window"),
        ({WINDOWS: "22:00-06:00"}, "write one like {cron"),
        ({WINDOWS: "{cron: */5 * * * *"}, "not valid YAML"),
        ({WINDOWS: '{cron: "0 22 * * *"}'}, "duration: is missing"),
        ({WINDOWS: '{cron: "0 22 * * *", duration: 999999999h}'}, "duration"),
        ({WINDOWS: '{cron: "0 22 * * *", duration: 1h, timezone: UTC}'}, "timeZone"),
        ({WINDOWS: '{cron: "0 22 * * *", duration: 1h, timeZone: Berlin}'}, "not a time zone"),
        ({WINDOWS: '{cron: "0 22 * * *", duration: 1h, timeZone: __init__/x}'}, "not a time zone"),
        ({WINDOWS: f'{{cron: "0 22 * * *", duration: 1h, timeZone: {"a/" * 600}b}}'}, "timeZone"),
        ({WINDOWS: '{cron: "0 0 LW * */7", duration: 1h}'}, "no day that exists"),
        ({WINDOWS: f"[&a {NOW}{', *a' * 20}]"}, "more than 10 windows"),
        ({WINDOWS: "[" * 150}, "levels deep"),
        ({WINDOWS: f"[{', '.join([NOW] * 100)}]"}, "longer than"),
        ({WINDOWS: '{cron: "0 22 * * *", duration: 1h, duration: 24h}'}, "duration is given twice"),
        ({WINDOWS: f"{{windows: [{NOW}]}}"}, "leave out the key windows"),
        *(({EVICT: value}, '"false"') for value in ('"false"', "'False'", "no", "0", "never", "flase")),
        ({wellknown.SAFE_TO_EVICT: "no"}, 'may mean "false"'),
        ({SURGE: "off"}, 'neither "true" nor "false"'),
        ({"unseat/window": NOW}, "did you mean unseat/windows?"),
    ],
)
def test_an_annotation_that_cannot_be_read_protects_the_pod_and_gets_an_event(where, notes, says):
    found = decision(tainted(where, notes))
    assert (found.verdict, found.reason) == ("spare", "bad-annotation") and has_event(found, policy({}))
    (event,) = events_for(found)
    assert (event["type"], event["reason"]) == ("Warning", "UnreadableAnnotation") and says in event["note"]


@pytest.mark.parametrize("value", ["", "true", "yes", "1", "always"])
def test_other_values_of_evict_still_lift_a_pods_protections(value):
    assert decision(tainted("pod", {EVICT: value}), {"minPodAge": "87600h"}).verdict == "evict"


@pytest.mark.parametrize(
    ("cron", "zone", "began"),
    [
        ("30 2 * * *", "Europe/Berlin", "2026-10-25T00:30:00Z"),
        ("30 1 * * *", "America/New_York", "2026-11-01T05:30:00Z"),
    ],
)
def test_a_window_opens_once_when_the_clocks_go_back(cron, zone, began):
    windows, start = [Window(cron, 4 * 3600, zone)], datetime.fromisoformat(began).timestamp()
    is_open = [not window_refusal(windows, start + 60 * minute) for minute in range(-60, 420)]
    assert is_open == [False] * 60 + [True] * 240 + [False] * 180


def day_and_night(**profiles):
    day, night = (
        build.policy_file({name: args}) for name, args in ((LOW, build.LOW_CPU), (HIGH, {"thresholds": {"cpu": 40}}))
    )
    day["profiles"] = [day["profiles"][0] | {"name": "day"}, night["profiles"][0] | {"name": "night"}]
    day["unseat"] |= {"steering": True, "profiles": profiles}
    return Policy(parse_document(json.dumps(day), "test", lambda _: None))


def test_one_policy_balances_by_day_and_packs_by_night():
    world = World("a1", "a2")
    for index in range(3):
        world.deploy(f"app{index}", "a1", cpu="900m")
    hours = {"day": "0 8 * * *", "night": "0 9 * * *"}
    windows = {name: {"windows": [{"cron": cron, "duration": "1h"}]} for name, cron in hours.items()}
    simulation = Simulation(world, day_and_night(**windows))
    assert len(simulation.run(3500, step=20)) == 1 and len(world.cluster.on_node["a2"]) == 1
    assert len(simulation.run(3000, step=20)) == 2 and not world.cluster.on_node["a2"]
    assert [each.profile for each in simulation.decisions if each.verdict == "evict"] == ["day", "night"]


def test_windows_for_a_profile_that_does_not_exist_are_an_error():
    with pytest.raises(InputError, match=r"unseat.profiles.nigth: .* did you mean night"):
        day_and_night(nigth={"windows": []})
