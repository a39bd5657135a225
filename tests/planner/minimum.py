"""Our evictions against the fewest possible, on clusters small enough to try every placement.

The judge shares no code with the strategies. It measures each fault by brute force, and looks for the placement nearest
to the start that is no worse than ours on any of them. It may put pods wherever they fit, which the scheduler would not
always do, so its count is a lower bound.
"""

from collections import Counter
from functools import cache
from itertools import combinations_with_replacement, product

from tests.support import build
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import HOSTNAME, ZONE


def _arrangements(pods, places):
    return [tuple(map(choice.count, range(places))) for choice in combinations_with_replacement(range(places), pods)]


def _distance(before, after):
    return sum(max(0, old - new) for old, new in zip(before, after, strict=True))


@cache
def _moves_to_even(counts):
    even = (each for each in _arrangements(sum(counts), len(counts)) if max(each) - min(each) <= 1)
    return min(_distance(counts, each) for each in even)


class Case:
    def __init__(self, seed):
        self.world = world = World(seed=seed)
        random = world.random
        self.nodes = random.choice((["a1", "b1", "c1"], ["a1", "a2", "b1", "b2"], ["a1", "a2", "b1", "c1"]))
        self.slots = [random.choice((2, 8, 8, 8)) for _ in self.nodes]
        self.spot = [random.random() < 0.4 for _ in self.nodes]
        for name, slots, spot in zip(self.nodes, self.slots, self.spot, strict=True):
            world.node(name, cpu=slots, labels={"pool": "spot" if spot else "steady"})
        self.keys = {
            "web": random.choice(((), (ZONE,), (HOSTNAME,), (ZONE, HOSTNAME))),
            "api": random.choice(((), (), (ZONE,))),
        }
        self.repelled = random.choice((None, None, "api", "web"))
        self.prefers_spot = random.random() < 0.25
        self.duplicates = random.random() < 0.5
        free = [name for name, slots in zip(self.nodes, self.slots, strict=True) for _ in range(slots)]
        for app, replicas in (("web", random.randint(3, 7)), ("api", random.randint(1, 3))):
            homes = []
            for _ in range(min(replicas, len(free) - (app == "web"))):  # crowded, as after a zone or a node was away
                homes.append(free.pop(min(random.randrange(len(free)), random.randrange(len(free)))))
            world.deploy(app, homes, cpu="1", **self._spec(app))

    def _spec(self, app):
        affinity = build.repels(self.repelled) if self.repelled else {}
        affinity |= build.prefers("pool", "spot") if self.prefers_spot else {}
        constraints = [build.spread(app, key, hard=key == ZONE) for key in self.keys[app]]
        return {"topologySpreadConstraints": constraints, "affinity": affinity if app == "api" else {}}

    def placement(self):
        return tuple(tuple(self.world.per_node(app).get(name, 0) for name in self.nodes) for app in ("web", "api"))

    def faults(self, placement):
        web, api = placement
        faults = []
        for app, counts in zip(("web", "api"), placement, strict=True):
            zones = Counter()
            for name, count in zip(self.nodes, counts, strict=True):
                zones[name[0]] += count
            faults += [_moves_to_even(tuple(zones.values()) if key == ZONE else counts) for key in self.keys[app]]
            share = -(-sum(counts) // len(counts))
            faults += [sum(max(0, count - share) for count in counts)] if self.duplicates else []
        if self.repelled:
            faults.append(sum(map(min, web, api)) if self.repelled == "web" else sum(max(0, n - 1) for n in api))
        if self.prefers_spot:
            faults.append(sum(count for count, spot in zip(api, self.spot, strict=True) if not spot))
        return faults

    def fewest(self, start, goal):
        bound = self.faults(goal)
        candidates = product(*(_arrangements(sum(counts), len(self.nodes)) for counts in start))
        return next(
            sum(map(_distance, start, each))
            for each in sorted(candidates, key=lambda each: sum(map(_distance, start, each)))
            if all(web + api <= slots for web, api, slots in zip(*each, self.slots, strict=True))
            and all(fault <= most for fault, most in zip(self.faults(each), bound, strict=True))
        )


def compare(seed):
    """Our evictions, and the fewest that would have done as well."""
    case = Case(seed)
    plugins = {build.ANTI_AFFINITY: {}, build.NODE_AFFINITY: build.BOTH_TYPES, build.SPREAD: build.BOTH_KINDS}
    plugins |= {"DefaultEvictor": {"nodeFit": True}} | ({build.DUPLICATES: {}} if case.duplicates else {})
    start = case.placement()
    evictions = len(Simulation(case.world, build.policy(plugins)).run(60))
    return evictions, case.fewest(start, case.placement())
