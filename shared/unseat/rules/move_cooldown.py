"""`moveCooldown`: a pod that unseat has placed, as the replacement of any move, stays a while for a cluster's wish."""

from unseat.base.units import format_duration, format_time
from unseat.model import Pod
from unseat.policy.plugins import LowNodeUtilization
from unseat.policy.rules import Rule
from unseat.policy.settings import Settings
from unseat.protocol.reasons import Reason, Refusal


def cooldown_ends(settings: Settings, placed: Pod) -> float:
    """It runs from the pod's creation, so that every service arrives at the same time and only UIDs are kept."""
    return placed.created + settings.move_cooldown


def cooldown_refusal(settings: Settings, rule: Rule, placed: Pod, now: float) -> Refusal | None:
    """Why the rule may not yet move a pod that unseat has placed."""
    is_cluster_wish = rule.empties_nodes or isinstance(rule.args, LowNodeUtilization)
    if not (is_cluster_wish and settings.move_cooldown) or now >= (until := cooldown_ends(settings, placed)):
        return None
    return cooldown_wait(settings, f"unseat has just placed it on node {placed.node}", until)


def cooldown_wait(settings: Settings, what_happened: str, until: float) -> Refusal:
    length = format_duration(settings.move_cooldown)
    detail = f"{what_happened}, and moveCooldown, {length}, lasts until {format_time(until)}"
    return Refusal(Reason.MOVE_COOLDOWN, detail, until)
