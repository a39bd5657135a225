"""Local storage as Cluster Autoscaler judges it, for ConsolidateNodes, which does that part of its work."""

from unseat.base.wellknown import SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT
from unseat.model import Pod
from unseat.policy.plugins import ConsolidateNodes
from unseat.policy.rules import Rule
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules import annotations


def follows_autoscaler(rule: Rule | None) -> bool:
    return rule is not None and isinstance(rule.args, ConsolidateNodes)


def volumes_to_keep(pod: Pod) -> tuple[str, ...] | None:
    """The local volumes that no annotation gives up. None for an older watcher's pod, whose volumes are unknown."""
    if not pod.template.local_storage or annotations.word(pod.annotations.get(SAFE_TO_EVICT, "")) == "true":
        return ()
    if pod.template.local_volumes is None:
        return None
    given_up = {name.strip() for name in pod.annotations.get(SAFE_LOCAL_VOLUMES, "").split(",")}
    return tuple(name for name in pod.template.local_volumes if name not in given_up)


def local_storage_refusal(rule: Rule, pod: Pod) -> Refusal | None:
    """The protection PodsWithLocalStorage. Under other strategies any emptyDir or hostPath counts, as upstream."""
    if not pod.template.local_storage:
        return None
    if rule.drain:  # as for kubectl, a hostPath does not count, since its data is not deleted
        return Refusal(Reason.LOCAL_STORAGE, "it has an emptyDir volume") if pod.template.empty_dir else None
    if not follows_autoscaler(rule) or (names := volumes_to_keep(pod)) is None:
        return Refusal(Reason.LOCAL_STORAGE, "it has an emptyDir or hostPath volume")
    if not names:
        return None
    volumes = f"volume{'s' * (len(names) > 1)} {', '.join(names)}"
    return Refusal(Reason.LOCAL_STORAGE, f"{SAFE_LOCAL_VOLUMES} does not name its local {volumes}")
