"""What goes wrong on the wire. Each seed has a few kinds of mishap, which end with the storm."""

from collections import Counter
from random import Random

_RARE = ("lose a delivery", "repeat a delivery", "lose a request", "lose an acknowledgement", "lose a message")
_CALLS = ("throttle {}", "lose {}", "delay {}", "lose the reply to {}", "delay the reply to {}")
MISHAPS = (
    dict.fromkeys(_RARE, 0.01)
    | dict.fromkeys(("repeat a message", "delay a read", "delay a write"), 0.03)
    | {each.format("an API call"): 0.08 for each in _CALLS}
    | {each.format("an eviction"): 0.5 for each in _CALLS}
)
POINTS = (
    "opened move written",
    "opened move announced",
    "pod read",
    "eviction sent",
    "pod evicted",
    "evicted move written",
    "hold written",
)
SURGE_POINTS = ("releasing move written", "release sent", "pod released", "surging move announced", "pod given back")
STEERING_POINTS = ("pod gated", "pod nominated")


class Weather:
    def __init__(self, seed, tell):
        self.random, self._tell = Random(f"weather {seed}"), tell
        self.chances = {name: MISHAPS[name] for name in self.random.sample(list(MISHAPS), self.random.randint(0, 5))}
        self.struck = Counter()
        self.traps = []  # each a point in the evictor's work, and what happens when it gets there
        self._lags = {}

    def clear(self):
        self.chances, self.traps = {}, []

    def strikes(self, mishap):
        if mishap not in self.chances or self.random.random() >= self.chances[mishap]:
            return False
        self.struck[mishap] += 1
        self._tell(mishap)
        return True

    def delay(self, what, process):
        """Some processes are always slower than others."""
        if self.strikes(f"delay a {what}"):
            return self.random.choice((0.5, 3, 8, 20)) * self.random.random()
        if (what, process) not in self._lags:
            self._lags[what, process] = self.random.choice((0.002, 0.002, 0.02, 0.3 if what == "read" else 0.05))
        return self._lags[what, process] * self.random.random()

    def reach(self, point, process):
        if trap := next((each for each in self.traps if each[0] == point), None):
            self.traps.remove(trap)
            self.struck[f"a fault when {point}"] += 1
            trap[1](process)
