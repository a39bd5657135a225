"""Compares a replay's verdicts with the recorded ones.

A replay approximates the evictor: it has no back-offs or refusals, and moves that compete may go in another order. So
it can differ from the record under the very same policy. `like_for_like` keeps that from passing for a policy's effect.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Reason

if TYPE_CHECKING:
    from unseat_sim.replay import Replay

_REACH = {"spare": 1, "wait": 2, "evict": 3}


def is_attempt(decision: Decision) -> bool:
    """Whether the policy let the pod go. It may have stayed, as when a webhook denies that or a surge is undone."""
    if decision.verdict != "wait":
        return decision.verdict == "evict"
    # Only a move's own decisions name an owner, unlike those about the wait after a denial.
    return decision.owner is not None and decision.reason in (Reason.SURGING, Reason.DENIED, Reason.BACKGROUND)


def _reach(decision: Decision | None) -> int:
    """A violation that never outlasts its settling is as good as none."""
    if decision is None or decision.reason == Reason.SETTLING:
        return 0
    return _REACH["evict" if is_attempt(decision) else decision.verdict]


def note_furthest(furthest: dict[str, Decision], decision: Decision) -> None:
    """Keeps the first verdict on each pod that got as far as any. An eviction says more than the attempt before it."""
    kept = furthest.get(decision.uid)
    if kept is None or (_reach(decision), decision.verdict == "evict") > (_reach(kept), kept.verdict == "evict"):
        furthest[decision.uid] = decision


class Comparison(NamedTuple):
    recorded: Decision | None
    replayed: Decision | None

    @property
    def subject(self) -> Decision:
        decision = self.replayed or self.recorded
        assert decision
        return decision

    @property
    def differs(self) -> bool:
        return _reach(self.recorded) != _reach(self.replayed)


def compare(replay: "Replay", recorded: Iterable[Decision]) -> list[Comparison]:
    """For each pod that either side objected to. A verdict is recorded once, so it stands until the next."""
    standing: dict[str, Decision] = {}
    furthest: dict[str, Decision] = {}
    for decision in recorded:
        is_verdict = decision.verdict in _REACH
        if decision.time < replay.since:
            standing.pop(decision.uid, None)
            if is_verdict and (decision.dry_run or not is_attempt(decision)):
                standing[decision.uid] = decision
        elif is_verdict and decision.time <= replay.now:
            note_furthest(furthest, decision)
    for uid in standing.keys() & (replay.pods_at_start or ()):
        note_furthest(furthest, standing[uid])
    pairs = (Comparison(furthest.get(uid), replay.furthest.get(uid)) for uid in furthest.keys() | replay.furthest)
    return sorted(pairs, key=lambda each: (each.subject.pod, each.subject.time, each.subject.uid))


class Result(NamedTuple):
    pairs: list[Comparison]
    left_out: list[Comparison]  # they differ from the record in the same way under the recorded policy
    other_policies: set[str]  # the hashes of those that were running, for which no replay was at hand


def like_for_like(replay: "Replay", recorded: Sequence[Decision], control: "Replay | None" = None) -> Result:
    """`control` is a replay of the recorded policy over the same history."""
    # Decisions tell less than heartbeats, since a policy that objects to nothing leaves none.
    policies = sorted(replay.recorded_policies or ((each.time, each.policy) for each in recorded if each.policy))

    def running(pair: Comparison) -> str:
        """The hash of the policy under which the pod was judged, or would have been."""
        if pair.recorded or not policies:
            return pair.recorded.policy if pair.recorded else ""
        return policies[max(bisect_right(policies, pair.subject.time, key=lambda each: each[0]) - 1, 0)][1]

    result = Result([], [], set())
    for pair in compare(replay, recorded):
        if not pair.differs:
            result.pairs.append(pair)
        elif (policy := running(pair)) == replay.policy.hash:  # then the record is what this policy does
            result.pairs.extend([Comparison(pair.recorded, pair.recorded)] if pair.recorded else [])
        elif control and policy in (control.policy.hash, ""):
            same = _reach(control.furthest.get(pair.subject.uid)) == _reach(pair.replayed)
            (result.left_out if same else result.pairs).append(pair)
        else:
            result.pairs.append(pair)
            result.other_policies.add(policy)
    return result
