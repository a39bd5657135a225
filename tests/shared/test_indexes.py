"""Indexes and running sums give what a scan gives."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from tests.support import build
from tests.support.world import World
from unseat.base.selectors import Selector, parse_selector
from unseat.cluster.selector_index import SelectorSet
from unseat.cluster.state import Usage
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout

CLAUSES = ("a=1", "a=2", "b in (1,2)", "b notin (1)", "c", "!a", "c!=2", "b=")


def test_a_set_of_selectors_finds_those_that_match():
    random, selectors, present = Random(0), SelectorSet(), set()
    for _ in range(1000):
        selector = parse_selector(",".join(random.sample(CLAUSES, random.randrange(3))))
        (selectors.remove if selector in present else selectors.add)(selector)
        present ^= {selector}
        labels = {key: random.choice(("", "1", "2")) for key in random.sample("abc", random.randrange(4))}
        assert selectors.matching(labels) == {each for each in present if each.matches(labels)}


def test_a_pod_is_not_tested_against_every_budget(monkeypatch):
    world = World("a1")
    (pod,) = world.deploy("app7", "a1")
    for index in range(50):
        world.budget(f"app{index}", 1)
    tested, matches = [], Selector.matches
    monkeypatch.setattr(Selector, "matches", lambda *args: tested.append(args) or matches(*args))
    assert ([each.name for each in world.cluster.budgets_of(pod)], len(tested)) == (["app7"], 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_layout_that_is_derived_from_others_equals_a_new_one(seed):
    random, names = Random(seed), [f"a{index}" for index in range(30)]
    world = World(*names)
    pods = world.deploy("web", " ".join(names[:20]), affinity=build.repels("web"))
    pods += world.deploy("api", " ".join(names), cpu="700m")
    cluster, (term,) = world.cluster, pods[0].template.terms
    layouts = [Layout(cluster)]
    for _ in range(300):
        pod, earlier = random.choice(pods), random.choice(layouts[-4:])
        booked = earlier.book(replace(pod, uid=f"{pod.uid}+", node=random.choice(names)))
        layouts.append(layout := random.choice((booked, booked, earlier.leave(pod), earlier.leave(pod, at_once=True))))
        present = [each for each in (*pods, *layout.booked) if each.uid not in layout.gone]
        for name in names:
            here = [each for each in present if each.node == name]
            assert (layout.usage(name).scored_cpu, len(layout.present_on(name))) == (
                Usage.of(here).scored_cpu,
                len(here),
            )
        repelling = Counter(each.node for each in present if each.template.terms)
        assert layout.domains_selected_by(term) == dict(layout.terms_selecting(pods[0])).get(term, {}) == repelling
        assert layout.siblings_per_node(pod) == Counter(each.node for each in layout.siblings(pod))
        new = Layout(cluster, layout.leaving, layout.gone, layout.booked)
        assert forecast(layout, pod, "LeastAllocated").classes == forecast(new, pod, "LeastAllocated").classes
    assert layouts[-1].has_many_moves
