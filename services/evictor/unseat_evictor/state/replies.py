"""What a reply of the Eviction API means."""

from dataclasses import dataclass
from typing import Literal

from unseat.messages import Verdict
from unseat.reasons import Reason

_LONG = 300
EVACUATION = "Eviction triggered evacuation"  # KubeVirt's answer when it moves the pod itself


@dataclass(frozen=True)
class Cooldown:
    """The pod stays. Nothing within `extent` is tried for `seconds`, or until the pod's budgets change."""

    reason: Reason
    detail: str
    seconds: float
    extent: Literal["pod", "budget", "namespace", "all"] = "pod"
    verdict: Verdict = "wait"


Result = Literal["evicted", "vanished", "unsure", "denied"] | Cooldown


def interpret(code: int, message: str, causes: list[str], retry_after: str) -> Result:
    if code in (200, 201):
        return "evicted"
    if code == 429 and EVACUATION in message:
        return "denied"
    if "admission webhook" in message and "denied the request" in message:  # it may choose any code
        return "denied"
    if code == 404:
        return "vanished"
    if code == 429 and "DisruptionBudget" in causes:
        return Cooldown(Reason.PDB_REFUSED, "the API server found its PodDisruptionBudget used up", _LONG, "budget")
    if code == 429:
        return Cooldown(
            Reason.THROTTLED,
            "the API server asks us to slow down",
            int(retry_after) if retry_after.isdigit() else 1,
            "all",
        )
    if code == 500 and "more than one PodDisruptionBudget" in message:
        return Cooldown(Reason.SEVERAL_PDBS, "more than one PodDisruptionBudget covers it", _LONG, verdict="spare")
    if code == 403 and "NamespaceTerminating" in causes:
        return Cooldown(Reason.NAMESPACE_TERMINATING, "its namespace is being deleted", _LONG, "namespace", "spare")
    if code == 403 and "DisruptedPods" in message:
        return Cooldown(
            Reason.PDB_REFUSED, "its PodDisruptionBudget lists too many unconfirmed evictions", _LONG, "budget"
        )
    if code == 401 or (code == 403 and "cannot create" in message):
        return Cooldown(Reason.FORBIDDEN, f"RBAC must allow create on pods/eviction: {message}", 10, "namespace")
    if code == 409 or (
        code >= 500 and "failed calling webhook" not in message
    ):  # a changed UID, or a failure halfway: only the pod can tell
        return "unsure"
    return Cooldown(Reason.REFUSED, f"the API server refused ({code}): {message}", _LONG)
