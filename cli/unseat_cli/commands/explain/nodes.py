"""What there is to say about a node: what it costs, why it is not drained, and what keeps it from being empty."""

from collections.abc import Iterator

from unseat.base.wellknown import PRICE
from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.rules.cordons import cordon_refusal, drain_refusal, occupies_node
from unseat.rules.pools import minimums, pool_of
from unseat.rules.prices import HOURS_PER_MONTH, format_money, is_spot, price_of
from unseat_cli.commands.explain.model import Change, Model
from unseat_cli.commands.explain.standing import standings
from unseat_cli.output.terminal import count
from unseat_sim.run.what_if import cordoned

_MOST_NAMED = 5
_PRICE_SOURCES = {
    "label": f"by its label {PRICE}",
    "policy": "by the policy's unseat.pools",
    "opencost": "by OpenCost",
    "estimate": "as estimated from its size and unseat.prices",
}
_MINIMUM_SOURCES = {"policy": "The policy's minNodes", "autoscaler": "Cluster Autoscaler"}


def about_node(cluster: Cluster, name: str, model: Model | None) -> list[str]:
    """Without a model, which takes the policy, it gives only the node's state."""
    if (node := cluster.nodes.get(name)) is None:
        return ["It is no longer in the cluster."]
    pods = sorted(filter(occupies_node, cluster.on_node[name]), key=lambda pod: pod.path)
    sentences = [*_state(node), _occupancy(len(pods), len(cluster.on_node[name]) - len(pods))]
    sentences += [_price(model, node), *_pool(model, node)] if model else []
    if pods and not model:
        sentences.append("To learn what keeps it from being emptied, ask with --policy-config-file.")
    if model and pods and not node.draining:
        sentences += _of_a_drain(model, pods) if node.cordoned else _of_an_open_node(model, node, pods)
    return sentences


def _state(node: Node) -> Iterator[str]:
    yield "It is cordoned." if node.cordoned else "It is not cordoned."
    if not node.ready:
        yield "It is not ready, and unseat evicts no pod from such a node."
    if node.draining:
        yield f"It {node.drain_sign}, which means that another controller is draining it."
    if node.held_by is not None:
        yield "unseat has put a taint on it, so that the pods that it evicts do not come back."


def _occupancy(occupying: int, others: int) -> str:
    head = f"{count(occupying, 'pod')} would have to leave for it to be empty" if occupying else "It is empty"
    return f"{head}, not counting {count(others, 'DaemonSet, static or finished pod')}." if others else f"{head}."


def _price(model: Model, node: Node) -> str:
    price, currency = price_of(model.cluster, model.policy, node), model.policy.settings.prices.currency
    hourly, monthly = (format_money(price.per_hour * hours, currency) for hours in (1, HOURS_PER_MONTH))
    it = "It is a spot node, and" if is_spot(node) else "It"
    return f"{it} costs {hourly} an hour, or {monthly} a month, {_PRICE_SOURCES[price.source]}."


def _pool(model: Model, node: Node) -> Iterator[str]:
    known = [each for each in minimums(model.cluster, model.policy, {}) if node.name in each.nodes]
    if pool := pool_of(node):
        yield f"Its pool is {pool}{'' if known else ', with no known minimum'}."
    for each in known:
        nodes = count(len(each.nodes), "node") + (f" with {each.pool}" if each.pool else "")
        yield f"{_MINIMUM_SOURCES[each.source]} keeps at least {each.size} of the {nodes}."


def _of_a_drain(model: Model, pods: list[Pod]) -> Iterator[str]:
    if refusal := drain_refusal(model.policy):
        yield f"unseat does not drain it: {refusal.detail}."
    elif staying := [pod.path for pod in pods if pod.uid not in model.verdicts.moving and not pod.terminating]:
        yield f"The drain is held up by {_some(staying)}."
    else:
        yield "No protection, budget or lack of room stands in the way of the drain."


def _of_an_open_node(model: Model, node: Node, pods: list[Pod]) -> Iterator[str]:
    if not any(rule.empties_nodes for rule in model.policy.rules):
        yield "Nothing tries to empty it, since the policy does not enable HighNodeUtilization or ConsolidateNodes."
    yield from (each.sentence(node.name) for each in standings(model))
    if node.name in (names := model.verdicts.next_nodes):
        place = f"number {names.index(node.name) + 1} of the {count(len(names), 'node')}"
        yield f"It is {place} that are next to go, so scale-ins take its pods before those of later nodes."
    if refusal := drain_refusal(model.policy):
        yield f"A cordon would not drain it: {refusal.detail}."
    elif not all(pod.uid in model.verdicts.moving for pod in pods):
        yield _if_cordoned(model, node, pods)


def _if_cordoned(model: Model, node: Node, pods: list[Pod]) -> str:
    after = model.verdicts_after([Change(f"cordoning {node.name}", objects=(cordoned(node),))])
    staying = []
    for pod in (each for each in pods if each.uid not in after.moving and not each.terminating):
        why = after.by_uid.get(pod.uid) or cordon_refusal(model.policy, node, pod)
        staying.append(f"{pod.path} ({why.reason})" if why else pod.path)
    outcome = f"leave {_some(staying)} on it" if staying else "drain it"
    return f"Tried on a model of the cluster, a cordon would {outcome}."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
