"""What the scheduler would do with a replacement or a Pending pod."""

from functools import partial
from itertools import islice

from unseat.base.selectors import EVERYTHING
from unseat.cluster.workloads import named_node, needs_a_node
from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.protocol.reasons import Refusal
from unseat.scheduling.filters import Filters, NodeFilters
from unseat.scheduling.forecast import Forecast, forecast, forecast_replacement, forecast_surge
from unseat.scheduling.layout import Layout
from unseat.scheduling.preemption import may_preempt, preemption_refusal
from unseat.scheduling.waiting import with_waiting_pods
from unseat_planner.view import dependencies
from unseat_planner.view.effort import FORECAST_WORK
from unseat_planner.view.protections import would_surge
from unseat_planner.view.terminating import vacated
from unseat_planner.view.view import View

NODES_NAMED = 8  # a finding lists so many nodes, which is enough that one will still have room


def replacement_forecast(view: View, layout: Layout, pod: Pod) -> Forecast:
    """Where the scheduler would put the pod's replacement."""
    view.depend_on_landing(pod)
    view.work += FORECAST_WORK
    scoring, grace = view.policy.settings.scheduler_scoring, view.policy.document.grace_period_seconds
    if would_surge(view, pod):
        return layout.remember(("surge", pod.uid), lambda: forecast_surge(layout, pod, scoring))
    return layout.remember(("forecast", pod.uid), lambda: forecast_replacement(layout, pod, scoring, grace))


def pending_forecast(view: View, layout: Layout, pod: Pod) -> Forecast:
    """Where the scheduler would put a pod that has no node."""
    return forecast(layout, pod, view.policy.settings.scheduler_scoring)


def could_return(view: View, layout: Layout, pod: Pod) -> bool:
    """Whether its own node would take its replacement, once it has gone."""
    cluster = view.cluster
    if cluster.placeholders or named_node(cluster, pod):  # then the filters do not decide alone
        vacated = forecast_replacement(layout, pod, view.policy.settings.scheduler_scoring, grace_seconds=0)
        return any(each.node.name == pod.node for each in vacated.classes)
    filters, node = Filters.of_replacement(layout.leave(pod, at_once=True), pod), cluster.nodes[pod.node]
    return not (filters.scheduler_refusal(node) or filters.of_node.start_failure(cluster, node))


def other_nodes(view: View, rule: Rule, pod: Pod, forecast: Forecast) -> list[str]:
    """A few of the nodes, other than its own, that would take the pod's replacement; the best first."""
    selector = rule.evictor.node_selector if rule.evictor.node_fit else EVERYTHING
    names = (name for each in forecast.classes if each.accepting for name in each.names if name != pod.node)
    return list(islice((name for name in names if selector.matches(view.cluster.nodes[name].labels)), NODES_NAMED))


def might_not_start(view: View, pod: Pod) -> bool:
    """Whether there is a node that the scheduler may allow, and on which the pod's replacement would not run."""
    if not needs_a_node(pod):
        return False
    view.depend_on(dependencies.START_FAILURES)
    view.depend_on_replicas(pod)
    template = pod.template
    if pod.claims or template.ephemeral_volumes or template.inline_drivers or template.os:
        view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
    filters = NodeFilters.of(view.layout, pod)
    return view.layout.shared(("may fail to start", filters), lambda: filters.may_fail_to_start(view.cluster))


def might_preempt(view: View, pod: Pod) -> bool:
    """Whether `preemption_by` has anything to judge."""
    view.depend_on(dependencies.PROTECTIONS)
    view.depend_on_replicas(pod)
    return may_preempt(view.layout, pod)


def preemption_by(view: View, layout: Layout, pod: Pod) -> Refusal | None:
    """Refuses a move whose replacement would preempt another pod."""
    if not might_preempt(view, pod):
        return None
    view.depend_on_landing(pod)
    surges, grace = would_surge(view, pod), view.policy.document.grace_period_seconds
    return layout.remember(("preemption", pod.uid), lambda: preemption_refusal(layout, pod, surges, grace))


def layout_with_pending(view: View) -> Layout:
    """`layout` with room booked for unscheduled pods, which the scheduler places before any new replacement."""
    view.depend_on(dependencies.POD_PLACEMENT)
    return view.cached("layout with pending", partial(_book_pending, view))


def _book_pending(view: View) -> Layout:
    return with_waiting_pods(view.layout, view.moves, view.policy.settings.scheduler_scoring, partial(vacated, view))
