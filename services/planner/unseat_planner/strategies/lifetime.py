"""PodLifeTime."""

from unseat.base.units import format_duration
from unseat.model import Condition, Node, Pod
from unseat.policy.plugins import ConditionFilter, PodLifeTime
from unseat.protocol.reasons import Reason
from unseat_planner.strategies.base import Strategy, Violation
from unseat_planner.strategies.status import containers, exit_code, reasons
from unseat_planner.view.view import View


class Lifetime(Strategy[PodLifeTime]):
    """Evicts pods that match all of the configured age, states, exit codes and conditions."""

    arguments = PodLifeTime
    excess_label = "past their lifetime"

    def violation(self, view: View, pod: Pod, node: Node) -> Violation | None:
        args, facts = self.args, []
        kinds = args.owner_kinds
        if (kinds.include or kinds.exclude) and not kinds.allows(*view.owner_kinds(pod)):
            return None
        if args.states:
            states = containers(pod, args.including_init_containers, args.including_ephemeral_containers)
            if not (matching := ({pod.phase} | reasons(pod, states)).intersection(args.states)):
                return None
            facts.append(f"is in the state {min(matching)}")
        if args.exit_codes:
            if (code := exit_code(containers(pod, args.including_init_containers), args.exit_codes)) is None:
                return None
            facts.append(f"has a container that exited with {code}")
        if args.conditions:
            met = [each for each in pod.conditions if any(_meets(view, each, wanted) for wanted in args.conditions)]
            if not met:
                return None
            facts.append(f"has the condition {met[0].type}={met[0].status}")
        if args.max_pod_life_time_seconds is not None:
            # The age is taken in whole seconds, and must exceed the limit.
            if not view.has_reached(pod.created + args.max_pod_life_time_seconds + 1):
                return None
            facts.append(f"is older than the limit of {format_duration(args.max_pod_life_time_seconds)}")
        return Violation(pod, Reason.LIFETIME, f"it {' and '.join(facts)}", order=pod.created)


def _meets(view: View, condition: Condition, wanted: ConditionFilter) -> bool:
    """Whether a pod's condition matches the filter, and has done for long enough."""
    if not (
        wanted.type in ("", condition.type)
        and wanted.status in ("", condition.status)
        and wanted.reason in ("", condition.reason)
    ):
        return False
    age = wanted.min_time_since_last_transition_seconds
    return age is None or (condition.since is not None and view.has_reached(condition.since + age))
