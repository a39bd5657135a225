"""What a pod needs of a node's software and processor, as far as the cluster shows it.

Where the nodes are all alike in a respect, the answer is empty, so that pods keep sharing their filters.
"""

from unseat.base.wellknown import ARCH, OS
from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.scheduling.layout import Layout


def platform(node: Node | None, key: str) -> str | None:
    """The node's label `OS` or `ARCH`, or else the beta label that came before it."""
    return node.labels.get(key) or node.labels.get(f"beta.{key}") if node else None


def _nodes_by(cluster: Cluster, key: str) -> dict[str, list[str]]:
    return cluster.node_indexes.get(("platform", key), lambda node: platform(node, key)).groups


def has_several_platforms(cluster: Cluster) -> bool:
    """Whether the nodes differ in their operating system or their architecture."""
    return len(_nodes_by(cluster, OS)) > 1 or len(_nodes_by(cluster, ARCH)) > 1


def needed_os(cluster: Cluster, pod: Pod) -> str:
    """The only operating system on which the pod runs, or "" if it needs no check."""
    systems, rules = _nodes_by(cluster, OS), pod.template.rules
    if stated := pod.template.os:
        return stated if systems.keys() - {stated} else ""
    if len(systems) < 2:
        return ""
    selectors = (rules.selector, *(term.labels for term in rules.terms or ()))
    named = [any(each.key == OS and each.operator == "In" for each in one.requirements) for one in selectors]
    if named[0] or (rules.terms and all(named[1:])):
        return ""  # the scheduler sees to it, and the pod may name several
    if pod.phase == "Running" and (own := platform(cluster.nodes.get(pod.node), OS)):
        return own
    # It has run nowhere yet. Pods for Windows are kept off Linux nodes by some rule, and seldom the other way round.
    return "linux" if any(rules.admits(cluster.nodes[name]) for name in systems.get("linux", ())) else ""


def failed_architectures(layout: Layout, pod: Pod) -> tuple[str, ...]:
    """Those on which pods of its owner fail and none works, although some work on another."""
    cluster, owner = layout.cluster, pod.owner_uid
    if owner not in cluster.failing.groups or len(_nodes_by(cluster, ARCH)) < 2:
        return ()

    def find() -> tuple[str, ...]:
        working = {platform(cluster.nodes.get(each.node), ARCH) for each in cluster.owned_by[owner] if each.works}
        failed = {platform(cluster.nodes.get(each.node), ARCH) for each in cluster.failing[owner]} - working
        return tuple(sorted(filter(None, failed))) if working else ()

    return layout.shared(("failed architectures", owner), find)


def needed_features(cluster: Cluster, pod: Pod) -> tuple[str, ...]:
    """Those that its node must declare. If no node declares one, the cluster is too old to ask for it."""
    if not pod.template.features:
        return ()
    declared = cluster.node_indexes.get("features", lambda node: node.features).groups
    return tuple(name for name in pod.template.features if any(name in each for each in declared))
