"""The part of an evictor's status that follows from its state."""

from collections import Counter

from unseat.messages import EvictorStatus
from unseat_evictor.checks.brakes import brakes
from unseat_evictor.moves.groups import hold_expiries
from unseat_evictor.moves.surges import our_released_pods
from unseat_evictor.state.context import Context
from unseat_evictor.state.planners import Planners


def status_of(context: Context, planners: Planners, waiting: Counter[str], planned: bool) -> EvictorStatus:
    """`waiting` counts pods by reason, and `planned` says that nothing more happens without a change."""
    details: dict[str, str] = {each.reason: each.detail for each in brakes(context)}
    released = [pod.released.since for pod in our_released_pods(context) if pod.released]
    return EvictorStatus(
        time=context.now,
        evictor="",
        policy=context.config.policy.hash,
        paused=context.paused or context.settings.paused,
        brakes=tuple(details),
        brake_details=details,
        steering=context.steering.describe() if context.settings.steering else "",
        steering_failed=context.steering.failed,
        planners=planners.describe(context.now),
        planned=planned,
        waiting=dict(waiting),
        moves=len(context.records.moves.rows),
        released=len(released),
        oldest_release=max(0, context.now - min(released, default=context.now)),
        clearing=tuple(sorted(context.records.groups.rows)),
        held=tuple(sorted(name for name, until in hold_expiries(context).items() if context.now < until)),
    )
