"""Which landing a pod gets. Solvers ask here, and never read whether steering is on."""

import math

from unseat.model import Pod
from unseat.policy.rules import Policy
from unseat.protocol.reasons import Rank
from unseat.rules.limits import grace_seconds
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.landing import Landing
from unseat_planner.placement.predicted import Predicted
from unseat_planner.placement.steered import Steered
from unseat_planner.placement.targets import is_steerable
from unseat_planner.strategies.base import Violation
from unseat_planner.view import dependencies
from unseat_planner.view.forecasts import might_not_start
from unseat_planner.view.view import View, kept_per_pod


def landing_for(goal: Goal, violation: Violation) -> Landing:
    """Steered if the pod can be. Housekeeping cares only that the replacement can start."""
    cares = violation.rank is not Rank.HOUSEKEEPING or might_not_start(goal.view, violation.pod)
    return Steered(goal) if cares and can_steer(goal.view, violation.pod) else Predicted(goal)


def configured_landing(policy: Policy) -> type[Landing]:
    """The landing that the policy asks for, whether or not it works now."""
    return Steered if policy.settings.steering else Predicted


def usual_landing(view: View) -> type[Landing]:
    """The landing that most pods get now."""
    return Steered if _steering_works(view) else Predicted


def can_steer(view: View, pod: Pod) -> bool:
    """Whether the evictor can send the pod's replacement to a chosen node now."""
    return view.policy.settings.steers(pod.namespace) and _can_steer(view, pod)


@kept_per_pod
def _can_steer(view: View, pod: Pod) -> bool:
    settings = view.policy.settings
    if not is_steerable(view, pod):
        return False
    # A StatefulSet makes the replacement once the pod has gone. If the move has timed out by then, it is not gated.
    too_slow = pod.owner_kind == "StatefulSet" and grace_seconds(view.policy, pod) >= settings.move_timeout
    return not too_slow and _steering_works(view, pod.template.scheduler, pod.owner_uid)


def _steering_works(view: View, scheduler: str = "default-scheduler", owner_uid: str = "") -> bool:
    """Whether steering is on, and has not lately failed for this scheduler, or for the pods of this owner."""
    if configured_landing(view.policy) is not Steered:
        return False
    view.depend_on(dependencies.STEERING)
    return view.has_reached(max(view.unsteered.get(name, -math.inf) for name in ("", scheduler, owner_uid)))
