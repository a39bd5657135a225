"""Counts distinct pods by what became of them."""

from collections import Counter
from collections.abc import Mapping

from unseat.protocol.messages import Decision
from unseat_cli.output.terminal import count

_STANDINGS = ("evicted", "wouldEvict", "waited", "spared")  # a pod counts under the first that it reached
_WORDS = {
    "evicted": "evicted",
    "wouldEvict": "to evict in a dry run",
    "waited": "only waited",
    "spared": "spared",
    "evictedByOthers": "evicted by others",
}


def standing(decision: Decision) -> str | None:
    if decision.verdict == "evict":
        return "wouldEvict" if decision.dry_run else "evicted"
    return {"wait": "waited", "spare": "spared"}.get(decision.verdict)


def _rank(decision: Decision) -> int:
    reached = standing(decision)
    return _STANDINGS.index(reached) if reached else len(_STANDINGS)


class Tally:
    """Takes decisions in the order of the stream."""

    def __init__(self) -> None:
        self.furthest: dict[str, Decision] = {}
        self._outcomes: dict[str, str] = {}

    def add(self, decision: Decision) -> None:
        uid = decision.uid
        if standing(decision) == "evicted" and standing(self.furthest.get(uid, decision)) != "evicted":
            self._outcomes.pop(uid, None)  # that was of an earlier move, which was denied or undone
        elif decision.verdict in ("moved", "futile"):
            evicted = uid in self.furthest and standing(self.furthest[uid]) == "evicted"
            if not (evicted and self._outcomes.get(uid) == "futile"):
                self._outcomes[uid] = decision.verdict
        self.furthest[uid] = min(decision, self.furthest.get(uid, decision), key=_rank)

    def counts_of(self, uid: str) -> list[str]:
        """The names of the counts to which the pod adds one."""
        decision = self.furthest[uid]
        surged = "surged" if decision.surged and standing(decision) == "evicted" else None
        return [name for name in ("pods", standing(decision), self._outcomes.get(uid), surged) if name]

    def totals(self) -> Counter[str]:
        return Counter(name for uid in self.furthest for name in self.counts_of(uid))


def totals_sentence(totals: Mapping[str, int]) -> str:
    """As in `12 pods: 9 evicted (2 by surge), 3 spared. Outcomes: 8 moved, 1 futile.`"""
    words = _WORDS | ({"evicted": f"evicted ({totals['surged']} by surge)"} if totals.get("surged") else {})
    parts = ", ".join(f"{totals[name]} {words[name]}" for name in words if totals.get(name))
    outcomes = ", ".join(f"{totals[name]} {name}" for name in ("moved", "futile") if totals.get(name))
    return f"{count(totals['pods'], 'pod')}{parts and ': '}{parts}." + (f" Outcomes: {outcomes}." if outcomes else "")
