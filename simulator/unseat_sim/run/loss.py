"""Loses nodes at the end of a simulation, and finds out whether their pods get others."""

from collections.abc import Collection

from unseat.policy.rules import Policy
from unseat.rules.cordons import occupies_node
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.run import figures
from unseat_sim.run.outcome import Loss
from unseat_sim.run.recorder import Recorder


def lose(model: Kubernetes, policy: Policy, names: Collection[str], seconds: float) -> Loss:
    """Kubernetes answers alone, for at most `seconds`: unseat moves nothing, and no node is added or removed."""
    cluster = model.cluster
    model.disconnect()
    recorder, replaced = Recorder(model, policy), set[str]()
    model.controllers.on_replace.append(lambda pod, _: replaced.add(pod.uid))
    nodes = sorted(name for name in names if name in cluster.nodes)
    pods = [pod for name in nodes for pod in cluster.on_node[name] if occupies_node(pod) and not pod.terminating]
    waiting_before = {pod.uid for pod in (*cluster.on_node[""], *model.controllers.uncreated())}
    for name in nodes:
        model.remove_node(name)
    model.run_until(model.now + seconds)
    replaced.update(pod.uid for pod in model.controllers.uncreated())
    return Loss(
        nodes=nodes,
        already_removed=sorted(set(names).difference(nodes)),
        pods=len(pods),
        pending=[each for each in figures.pending(model, waiting_before) if each.new],
        not_replaced=sorted(pod.path for pod in pods if pod.uid not in replaced),
        outages=recorder.outages(),
    )
