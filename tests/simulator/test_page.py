"""`-o html`, in headless Chromium."""

import json
import shutil

import pytest
import yaml
from playwright.sync_api import sync_playwright

from tests.simulator.snapshots import EXAMPLE, EXAMPLES, app, nodes
from tests.support.build import DUPLICATES, HIGH, HIGH_CPU, TAINTS, UNPACED, policy_file
from tests.support.command import run_command

HOSTILE = """</script></title></td><img src=x onerror="window.hacked=1">&amp;{{7*7}}'\u00e9"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "these tests need Chromium on PATH; on Debian, apt-get install chromium"
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page. It must load nothing else, and log no error."""
    requests, errors, file = [], [], tmp_path / "page.html"

    def open_page(result, width=1200, **options):
        assert result.code == 0, result.err
        file.write_text(result.out, "ascii")
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(file.as_uri())
        return page

    yield open_page
    assert (set(requests), errors) == ({file.as_uri()}, [])


def visible_pods(page):
    return page.locator(".moves tbody tr:visible td:nth-child(2) span").all_text_contents()


def choose(page, **choice):
    """Sets the whole filter, and returns its answer."""
    for name in ("namespace", "workload", "node"):
        page.select_option(f"[name={name}]", choice.get(name, ""))
    return page.inner_text(".answer")


def is_in_view(page, selector):
    """Nothing has to be scrolled sideways, and no text is cut off."""
    test = "e => e.getBoundingClientRect().right <= innerWidth && e.scrollWidth <= e.clientWidth + 1"
    return page.locator(selector).evaluate_all(f"all => all.length > 0 && all.every({test})")


def test_the_page_gives_the_same_answer_as_the_other_formats(unseat, show):
    page, outcome = show(unseat(*EXAMPLE, "-o=html")), unseat(*EXAMPLE, "-o=json").json
    assert page.inner_text("h1") == unseat(*EXAMPLE).out.splitlines()[0]
    changes = [f"{each['before']} \u2192 {each['after']}" for each in outcome["excess"]]
    assert page.locator(".excess strong").all_inner_texts() == changes
    pods = page.locator(".moves tbody td:nth-child(2) span").all_text_contents()
    assert pods == [move["pod"] for move in outcome["moves"]]
    assert page.locator("details[open] .before rect").count() == 20
    freed = page.locator("details[open] .freed title").all_text_contents()
    assert sorted(freed) == [f"{name}: freed" for name in outcome["freed"]["nodes"]]
    assert page.locator(".freed-nodes li:visible").all_inner_texts() == outcome["freed"]["nodes"]
    fullest = max(outcome["nodes"], key=lambda node: max(node["after"].values(), default=0))
    assert page.inner_text(".fullest-nodes li").startswith(f"{fullest['name']}: {int(fullest['after']['cpu'])}% CPU")
    assert page.locator(".warnings").count() == 0
    costs = [f"{outcome['cost'][key]:.2f} USD" for key in ("before", "withoutUnseat", "after")]
    assert page.locator(".cost td:nth-child(2)").all_inner_texts() == costs
    assert "These are estimates" in page.inner_text(".cost")


def test_the_page_names_the_pods_that_a_loss_afterwards_leaves_pending(simulate, show):
    items = nodes("a1 b1") + app("db", "a1 b1", "StatefulSet", cpu="3")
    page = show(simulate(items, {TAINTS: {}}, "--lose-node=b1", "--lose-afterwards", "-o=html"))
    assert "default/db-1" in page.inner_text(".listing.loss:visible")
    assert "1 pod left Pending after the loss" in choose(page, workload="default/StatefulSet/db")


def test_the_moves_filter_by_namespace_workload_and_node(simulate, show):
    items = nodes("a1 a10 b1") + app("web", "a1 a10") + app("api", "a1") + app("db", "a10", namespace="data")
    page = show(simulate(items, {TAINTS: {}}, "--cordon=a1,a10", "-o=html"))
    for choice, pods in [
        ({"namespace": "data"}, ["db-0"]),
        ({"workload": "default/Deployment/web"}, ["web-0", "web-1"]),
        ({"node": "a1"}, ["api-0", "web-0"]),
        ({"node": "a10", "namespace": "default"}, ["web-1"]),
        ({"node": "b1"}, ["api-0", "db-0", "web-0", "web-1"]),
    ]:
        choose(page, **choice)
        assert sorted(pod.split("/")[1] for pod in visible_pods(page)) == pods
        assert page.inner_text(".moves output") == f"{len(pods)} of 4 moves".removeprefix("4 of ")


def test_the_filter_answers_for_any_workload_and_survives_back(simulate, show):
    items = nodes("a1 b1") + app("solo", "a1") + app("web", "a1 b1") + app("idle", "b1") + app("bare", "a1", None)
    page = show(simulate(items + app("huge", "-", namespace="ml", cpu="9"), {TAINTS: {}}, "--cordon=a1", "-o=html"))
    assert choose(page) == "All workloads: 1 outage, 1 pod left Pending, 1 pod held back, 2 moves."
    assert choose(page, namespace="ml") == "Namespace ml: no outage, 1 pod left Pending, no pod held back, no move."
    assert "What stays" not in page.inner_text("main")
    assert choose(page, node="a1") == "All workloads on a1: 1 outage, 1 pod held back, 2 moves."
    for name, outages, moves in (("idle", 0, 0), ("solo", 1, 1), ("web", 0, 1)):
        answer = choose(page, workload=f"default/Deployment/{name}")
        assert answer.startswith(f"default/Deployment/{name}: {outages or 'no'} outage,")
        assert (page.locator(".outages tbody tr:visible").count(), len(visible_pods(page))) == (outages, moves)
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("[name=workload]") == "default/Deployment/web"
    assert (page.inner_text(".answer"), visible_pods(page)) == (answer, ["default/web-0"])
    page.select_option("[name=namespace]", "ml")
    assert page.inner_text(".answer").startswith("Namespace ml:")


def test_long_lists_of_long_names_are_counted_fit_the_width_and_print_whole(simulate, show):
    old, new = (f"ip-10-123-145-{last}.eu-central-1.compute.internal" for last in (167, 168))
    items = nodes(f"{old} {new}") + [each for n in range(108) for each in app(f"checkout-{n}", old, cpu="10m")]
    page = show(simulate(items, {TAINTS: {}}, "--cordon", old, "-o=html", "--seeds=1", settings=UNPACED))

    def rows():
        return [page.locator(f".{kind} tbody tr:visible").count() for kind in ("outages", "moves")]

    assert (page.inner_text(".outages output"), rows()) == ("108 outages", [10, 25])
    for width in (1200, 700, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert is_in_view(page, ".listing td:visible, .names li")
    page.press(".outages button", "Enter")
    assert rows() == [108, 25]
    page.set_viewport_size({"width": 700, "height": 800})
    page.emulate_media(media="print")
    assert rows() == [108, 108] and is_in_view(page, ".listing td")
    # The script hides what it can show again, so without it nothing is hidden.
    page = show(simulate(items[:62], {TAINTS: {}}, "--cordon", old, "-o=html"), java_script_enabled=False)
    assert rows() == [30, 30]


def test_what_qualifies_the_forecast_is_on_the_page(simulate, show):
    items = nodes("a1 a2 a3 b1") + app("web", "a1 a2 a3", cpu="1320m")
    page = show(
        simulate(
            items, {TAINTS: {}}, "--cordon=topology.kubernetes.io/zone=a", "--set=brakes={cordonedNodes: 3}", "-o=html"
        )
    )
    assert "free 3 of 4 nodes but take 1 empty one into use (2 fewer in use)" in page.inner_text("h1")
    assert page.locator(".cards strong").all_inner_texts()[:2] == ["3", "1"]
    assert "no PodDisruptionBudgets" in page.inner_text(".warnings")
    assert "Cordons 3 nodes (such as a1)" in page.inner_text(".what-ifs")
    assert page.inner_text(".caveat").startswith("1 of 1 node in use would end 99% full")
    assert page.inner_text(".seeds").startswith("The 3 seeds that were tried agree")
    assert page.inner_text(".taken-nodes li") == "b1"


def test_a_comparison_has_a_verdict_whole_names_and_each_policys_harm(simulate, policy, show):
    name = "production-eu-central-1-spread-replicas.json"
    items = nodes("a1 a2 b1") + app("web", "a1 a2 b1") + app("big", "a2 b1", cpu="2")
    flags = "--against", policy({DUPLICATES: {}}, name=name), "--remove-empty-nodes=false", "-o=html"
    page = show(simulate(items, {HIGH: HIGH_CPU}, *flags, settings={"steering": True}), width=360)
    assert page.inner_text("h1") == "Neither policy is better in every way."
    assert f"does not enable {DUPLICATES}, and raises the pods above" in page.inner_text(".verdict")
    assert page.locator(".comparison th").all_inner_texts() == ["", "policy.json", name]
    cells = page.locator(".comparison tr", has_text=DUPLICATES).locator("td").all_inner_texts()
    assert cells[1:] == ["0 \u2192 1\nnot enabled", "0 \u2192 0"]
    assert is_in_view(page, ".comparison th, .comparison td")


def test_among_a_thousand_nodes_the_freed_ones_stand_together(simulate, show):
    names = [f"a{index}" for index in range(1000)]
    items = nodes(" ".join(names)) + [each for name in names[::2] for each in app(f"on-{name}", name)]
    page = show(simulate(items, {TAINTS: {}}, "--cordon=a0,a500,a998", "-o=html"))
    bars = page.locator("details[open] .after title").all_text_contents()
    assert (len(bars), bars[-3:]) == (1000, ["a0: freed", "a500: freed", "a998: freed"])
    assert page.locator(".freed-nodes li").all_inner_texts() == ["a0", "a500", "a998"]


def test_names_stay_text(simulate, show):
    node = "a" + HOSTILE.replace(" ", "/")
    items = (
        nodes(f"{node} b1")
        + app(HOSTILE, node)
        + app(f"bare{HOSTILE}", node, None)
        + app(f"big{HOSTILE}", "-", cpu="9")
    )
    page = show(simulate(items, {TAINTS: {}}, "--cordon", node, "-o=html"))
    assert f"bare{HOSTILE}" in page.inner_text(".stays")
    choose(page, workload=f"default/Deployment/{HOSTILE}", node=node)
    assert visible_pods(page) == [f"default/{HOSTILE}-0"]
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)


@pytest.mark.parametrize("flags", [(), ("--against", EXAMPLES / "policy.yaml")])
def test_it_fits_a_phone_and_follows_the_colour_scheme(unseat, show, flags):
    result, backgrounds = unseat(*EXAMPLE, "-o=html", *flags), set()
    for scheme in ("light", "dark"):
        page = show(result, width=360, color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_advice_leads_the_same_page_and_its_lists_obey_the_filter(show, capsys, tmp_path):
    items = [*nodes("a1 a2 a3 a4"), *app("web", "a1 a2 a3 a4"), *app("db", "a4", kind="StatefulSet", namespace="data")]
    items += app(HOSTILE, "a3", kind="StatefulSet")
    snapshot, policy = tmp_path / "cluster.json", tmp_path / "policy.json"
    snapshot.write_text(json.dumps({"kind": "List", "items": items}))
    policy.write_text(json.dumps(policy_file({DUPLICATES: {}})))
    command = "advise", "--snapshot", snapshot, "--policy-config-file", policy
    page, advice = show(run_command(capsys, *command, "-o=html"), 390), run_command(capsys, *command, "-o=json").json
    assert "lifting a blocker would lower the bill" in page.inner_text("h1")
    assert f"{DUPLICATES} keeps 2 nodes" in page.inner_text(".dearest li")
    assert page.locator(".needs li").all_inner_texts() == [each["text"] for each in advice["needs"]]
    page.click(".advice summary")
    assert yaml.safe_load(page.inner_text(".advice pre")) == advice["policy"]
    assert page.locator(".blockers tbody tr:visible").count() == len(advice["blockers"]) == 3
    assert is_in_view(page, ".advice pre, .dearest li, .blockers td") and page.evaluate("window.hacked") is None
    assert "/" not in page.locator("[name=workload] option").all_text_contents()
    assert choose(page, namespace="data").startswith("Namespace data: 1 blocker, 1 risk in a drain, no outage")
