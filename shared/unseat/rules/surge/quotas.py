"""Whether a namespace's ResourceQuotas admit one more pod.

Usage is added up from the pods, since a quota's status does not tell which of them are about to go.
"""

from collections import Counter
from collections.abc import Iterable

from unseat.model import Pod, ResourceQuota


def _in_scope(quota: ResourceQuota, pod: Pod) -> bool:
    template = pod.template
    scopes = {"BestEffort" if template.qos == "BestEffort" else "NotBestEffort": ""}
    if template.restart_policy == "Always":  # activeDeadlineSeconds is not read, and only pods that end have it
        scopes["NotTerminating"] = ""
    if template.priority_class:
        scopes["PriorityClass"] = template.priority_class
    return quota.scopes.matches(scopes)


def usage(quota: ResourceQuota, pods: Iterable[Pod]) -> Counter[str]:
    """What these pods take of the quota."""
    used: Counter[str] = Counter()
    for pod in pods:
        if not _in_scope(quota, pod):
            continue
        used["count/pods"] += 1
        if not pod.finished:
            used["pods"] += 1
            used.update({f"requests.{name}": amount for name, amount in pod.template.demand.requests})
            used.update({f"limits.{name}": amount for name, amount in pod.template.limits})
    return used


def lacking(quota: ResourceQuota, used: Counter[str], pod: Pod) -> str | None:
    """The first resource of which the quota has too little left for the pod."""
    wanted = usage(quota, [pod])
    return next((name for name, most in sorted(quota.hard.items()) if wanted[name] > max(0, most - used[name])), None)
