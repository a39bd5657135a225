"""Links between the manual's pages lead to a file, and to a heading in it."""

import re

import pytest

from tests.support.manual import PAGES, ROOT


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_source_and_the_chart_name_only_pages_that_exist():
    folders = "benchmarks", "cli", "deploy", "examples", "services", "shared", "simulator"
    files = (path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in (".py", ".yaml", ".txt"))
    named = {link for path in files for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())}
    assert named and [link for link in named if not resolves(ROOT / "README.md", link)] == []


def test_the_readme_leads_to_every_page():
    readme, *pages = PAGES
    assert {f"docs/{page.name}" for page in pages} <= set(links(readme))
