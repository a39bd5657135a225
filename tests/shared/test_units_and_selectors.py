import pytest

from unseat.base.selectors import Requirement, Selector, parse_selector
from unseat.base.units import format_duration, format_time, parse_duration, parse_quantity


@pytest.mark.parametrize(
    ("resource", "quantities", "amount"),
    [
        ("cpu", ["100m", "0.1", ".1", 0.1, "1e-1", "100000u"], 100),
        ("cpu", ["2", "+2.", 2, "2000000000n"], 2000),
        ("cpu", ["0.1m", "1n"], 1),
        ("memory", ["1.5Gi", "1536Mi", "1572864Ki"], 1_610_612_736),
        ("memory", ["129M", "129e6", "129E6", "129000k", "128999999001m"], 129_000_000),
        ("memory", ["1E"], 10**18),
        ("memory", ["9Ei", "1e99"], 2**63 - 1),
    ],
)
def test_quantities(resource, quantities, amount):
    assert {parse_quantity(resource, each) for each in quantities} == {amount}


@pytest.mark.parametrize("text", ["", "1GB", "1K", "1 Gi", "Mi", "1,5", "1e999"])
def test_wrong_quantities(text):
    with pytest.raises(ValueError, match="is not a quantity of memory"):
        parse_quantity("memory", text)


@pytest.mark.parametrize(
    ("text", "seconds", "shown"),
    [
        ("0", 0, "0s"),
        ("90s", 90, "1m30s"),
        ("1.5h", 5400, "1h30m"),
        ("48h1s", 172801, "48h1s"),
        ("250ms", 0.25, "0.25s"),
    ],
)
def test_durations(text, seconds, shown):
    assert (parse_duration(text), format_duration(seconds)) == (seconds, shown)


@pytest.mark.parametrize("text", ["", "10", "1d", "1h 30m", "1H", "9999999h", pytest.param("1" * 250_000, id="long")])
def test_wrong_durations(text):
    with pytest.raises(ValueError, match="a duration"):
        parse_duration(text)


@pytest.mark.parametrize(("moment", "shown"), [(86400.9, "1970-01-02T00:00:00Z"), (1e12, "9999-12-31T00:00:00Z")])
def test_times(moment, shown):
    assert format_time(moment) == shown


@pytest.mark.parametrize(
    ("matches", "texts"),
    [
        (True, ["", "pool=web", "pool == web", "pool", "!spot", "spot!=yes", "spot notin (a)", "blank=", "cores>7"]),
        (True, ["pool in (db, web),!spot", "cores<9, pool in (web), example.com/tier notin (a,b)"]),
        (False, ["pool=db", "pool!=web", "!pool", "spot", "spot=", "cores>8", "pool>1", "pool=web,spot"]),
    ],
)
def test_selector_strings(matches, texts):
    labels = {"pool": "web", "cores": "8", "blank": ""}
    assert {text: parse_selector(text).matches(labels) for text in texts} == dict.fromkeys(texts, matches)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pool=web,", "'' is not a selector"),
        ("pool: web", "is not a selector"),
        ("pool in (a,b", "is not a selector"),
        ("pool=a=b", "is not a selector"),
        ("Example.com/a=b", "is not a label key"),
        ("pool=" + "a" * 64, "is not a label value"),
        ("cores>many", "must compare with a whole number"),
    ],
)
def test_wrong_selector_strings(text, message):
    with pytest.raises(ValueError, match=message):
        parse_selector(text)


def test_selectors_written_differently_are_equal():
    built = Selector.of({"a": "1"}, Requirement("b", "In", ("x", "y")))
    assert parse_selector("b in (y,x),a==1,a in (1)") == built
    assert str(built) == "a=1,b in (x,y)"
