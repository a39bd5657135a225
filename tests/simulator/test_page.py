"""`-o html`, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.simulator.snapshots import EXAMPLE, EXAMPLES, app, nodes
from tests.support.build import TAINTS, UNPACED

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
    return page.locator(".moves tbody tr:visible td:nth-child(4)").all_text_contents()


def test_the_page_gives_the_same_answer_as_the_other_formats(unseat, show):
    page, outcome = show(unseat(*EXAMPLE, "-o=html")), unseat(*EXAMPLE, "-o=json").json
    assert page.inner_text("h1") == unseat(*EXAMPLE).out.splitlines()[0]
    changes = [f"{each['before']} \u2192 {each['after']}" for each in outcome["excess"]]
    assert page.locator(".excess strong").all_inner_texts() == changes
    pods = page.locator(".moves tbody td:nth-child(4)").all_text_contents()
    assert pods == [move["pod"].split("/")[1] for move in outcome["moves"]]
    assert page.locator("details[open] .before rect").count() == 20
    freed = page.locator("details[open] .freed title").all_text_contents()
    assert sorted(freed) == [f"{name}: freed" for name in outcome["freed"]["nodes"]]
    costs = [f"{outcome['cost'][key]:.2f} USD" for key in ("before", "withoutUnseat", "after")]
    assert page.locator(".cost td:nth-child(2)").all_inner_texts() == costs
    assert "These are estimates" in page.inner_text(".cost")


def test_the_page_names_the_pods_that_a_loss_afterwards_leaves_pending(simulate, show):
    items = nodes("a1 b1") + app("db", "a1 b1", "StatefulSet", cpu="3")
    page = show(simulate(items, {TAINTS: {}}, "--lose-node=b1", "--lose-afterwards", "-o=html"))
    assert "default/db-1 stays Pending" in page.inner_text(".loss")


def test_the_moves_filter_by_namespace_workload_and_node(simulate, show):
    items = nodes("a1 a10 b1") + app("web", "a1 a10") + app("api", "a1") + app("db", "a10", namespace="data")
    page = show(simulate(items, {TAINTS: {}}, "--cordon=a1,a10", "-o=html"))
    for choice, pods in [
        ({"namespace": "data"}, ["db-0"]),
        ({"workload": "Deployment/web"}, ["web-0", "web-1"]),
        ({"node": "a1"}, ["api-0", "web-0"]),
        ({"node": "a10", "namespace": "default"}, ["web-1"]),
        ({"node": "b1"}, ["api-0", "db-0", "web-0", "web-1"]),
    ]:
        for name in ("namespace", "workload", "node"):
            page.select_option(f"[name={name}]", choice.get(name, ""))
        assert sorted(visible_pods(page)) == pods
        assert page.inner_text("output") == f"{len(pods)} of 4 match"


def test_a_long_table_is_shown_in_parts(simulate, show):
    items = nodes("a1 b1") + app("web", "a1 " * 30)
    page = show(simulate(items, {TAINTS: {}}, "--cordon=a1", "-o=html", settings=UNPACED))
    assert len(visible_pods(page)) == 25
    page.click("text=Show more")
    assert len(visible_pods(page)) == 30


def test_among_a_thousand_nodes_the_freed_ones_stand_together(simulate, show):
    names = [f"a{index}" for index in range(1000)]
    items = nodes(" ".join(names)) + [each for name in names[::2] for each in app(f"on-{name}", name)]
    page = show(simulate(items, {TAINTS: {}}, "--cordon=a0,a500,a998", "-o=html"))
    bars = page.locator("details[open] .after title").all_text_contents()
    assert (len(bars), bars[-3:]) == (1000, ["a0: freed", "a500: freed", "a998: freed"])


def test_names_stay_text(simulate, show):
    node = "a" + HOSTILE.replace(" ", "/")
    items = (
        nodes(f"{node} b1")
        + app(HOSTILE, node)
        + app(f"bare{HOSTILE}", node, None)
        + app(f"big{HOSTILE}", "-", cpu="9")
    )
    page = show(simulate(items, {TAINTS: {}}, "--cordon", node, "-o=html"))
    page.select_option("[name=workload]", f"Deployment/{HOSTILE}")
    page.select_option("[name=node]", node)
    assert visible_pods(page) == [f"{HOSTILE}-0"]
    assert f"bare{HOSTILE}" in page.inner_text(".stays")
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)


@pytest.mark.parametrize("flags", [(), ("--against", EXAMPLES / "policy.yaml")])
def test_it_fits_a_phone_and_follows_the_colour_scheme(unseat, show, flags):
    result, backgrounds = unseat(*EXAMPLE, "-o=html", *flags), set()
    for scheme in ("light", "dark"):
        page = show(result, width=360, color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
