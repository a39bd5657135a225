"""When the policy's windows open, and when each profile moved pods."""

import math
from collections.abc import Iterable, Sequence

from unseat.policy.rules import Policy
from unseat.policy.windows import Window
from unseat_sim.run.outcome import Period, PodMove

_BREAK_SECONDS = 1800  # a profile that evicts nothing for this long has begun another period


def windows_of(policy: Policy) -> list[list[Window]]:
    """Each list of windows in the policy. What a list governs may happen while any of its windows is open."""
    return [
        each for each in [policy.settings.windows, *(of.windows for of in policy.settings.profiles.values())] if each
    ]


def last_opening(policy: Policy, since: float, until: float) -> float:
    """The first time by which every list of windows has been open after `since`, if it opens before `until`."""
    openings = (min(each.opens(since) for each in windows) for windows in windows_of(policy))
    return max((each for each in openings if each < until), default=-math.inf)


def periods(moves: Iterable[PodMove], in_use: Sequence[tuple[float, int]]) -> list[Period]:
    """`in_use` has the number of nodes in use at some times, the last of which is the end of the run."""
    found, latest = list[Period](), dict[str, Period]()
    for move in moves:
        if move.profile is None:
            continue
        period = latest.get(move.profile)
        if period is None or move.at - period.end > _BREAK_SECONDS:
            period = latest[move.profile] = Period(move.profile, move.at, move.at, 0)
            found.append(period)
        period.end, period.evictions = move.at, period.evictions + 1
    for period in found:
        period.nodes_in_use = next(nodes for at, nodes in in_use if at >= period.end)
    return found
