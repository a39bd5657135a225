"""What a reply of the Eviction API means."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal

from unseat.protocol.messages import Verdict
from unseat.protocol.reasons import Reason

LONG_COOLDOWN = 300
EVACUATION = "Eviction triggered evacuation"  # KubeVirt's answer when it moves the pod itself


class EvictionResult(StrEnum):
    """How a request to evict ended, unless the API server refused it."""

    ACCEPTED = auto()
    NOT_FOUND = auto()
    NO_REPLY = auto()  # the request may or may not have taken effect
    DENIED = auto()  # by an admission webhook, whose operator may then restart the pod itself
    NOT_SENT = auto()


@dataclass(frozen=True)
class Cooldown:
    """A refusal. No pod within `extent` is tried for `seconds`; for a budget, only until that budget changes."""

    reason: Reason
    detail: str
    seconds: float = LONG_COOLDOWN
    extent: Literal["pod", "budget", "namespace", "all"] = "pod"
    verdict: Verdict = "wait"
    pass_over: bool = False  # the refusal is likely to last, so another victim should go instead


POD_CHANGED = Cooldown(Reason.STALE, "the pod has changed since it was judged", 0.5)


def may_have_taken_effect(code: int, message: str) -> bool:
    """Whether a write that was answered with an error may have been made all the same. Webhooks come before it."""
    return code >= 500 and "admission webhook" not in message and "failed calling webhook" not in message


def interpret(code: int, message: str, causes: list[str], retry_after: str) -> EvictionResult | Cooldown:
    """`message` and `causes` come from the Status in the reply's body."""
    if code in (200, 201):
        return EvictionResult.ACCEPTED
    if code == 429 and EVACUATION in message:
        return EvictionResult.DENIED
    if "admission webhook" in message and "denied the request" in message:  # it may choose any code
        return EvictionResult.DENIED
    if code == 404 or (code == 409 and "UID in" in message):  # the precondition failed: another pod has its name
        return EvictionResult.NOT_FOUND
    if code == 429 and "DisruptionBudget" in causes:
        return Cooldown(Reason.PDB_REFUSED, "the API server found its PodDisruptionBudget used up", extent="budget")
    if code == 429:
        seconds = int(retry_after) if retry_after.isdigit() else 1
        return Cooldown(Reason.THROTTLED, "the API server asks unseat to slow down", seconds, "all")
    if code == 500 and "more than one PodDisruptionBudget" in message:
        detail = "more than one PodDisruptionBudget covers it"
        return Cooldown(Reason.SEVERAL_PDBS, detail, verdict="spare", pass_over=True)
    if code == 403 and "NamespaceTerminating" in causes:
        detail = "its namespace is being deleted"
        return Cooldown(Reason.NAMESPACE_TERMINATING, detail, extent="namespace", verdict="spare", pass_over=True)
    if code == 403 and "DisruptedPods" in message:
        detail = "its PodDisruptionBudget lists too many unconfirmed evictions"
        return Cooldown(Reason.PDB_REFUSED, detail, extent="budget")
    if code == 401 or (code == 403 and "cannot create" in message):
        detail = f"RBAC must allow create on pods/eviction: {message}"
        return Cooldown(Reason.FORBIDDEN, detail, 10, "namespace", pass_over=True)
    # After any other conflict, or a failure half-way, only reading the pod can tell what happened.
    if code == 409 or may_have_taken_effect(code, message):
        return EvictionResult.NO_REPLY
    return Cooldown(Reason.REFUSED, f"the API server refused ({code}): {message}", pass_over=True)


def interpret_release(code: int, message: str) -> EvictionResult | Cooldown:
    """The same for the patch that begins a surge."""
    if code == 200:
        return EvictionResult.ACCEPTED
    if code == 404:
        return EvictionResult.NOT_FOUND
    if code == 409:
        return POD_CHANGED
    if code == 429:
        return Cooldown(Reason.THROTTLED, "the API server asks unseat to slow down", 1, "all")
    if code == 401 or (code == 403 and "cannot patch" in message):
        return Cooldown(Reason.FORBIDDEN, f"for a surge, RBAC must allow patch on pods: {message}", 10, pass_over=True)
    if may_have_taken_effect(code, message):
        return EvictionResult.NO_REPLY
    return Cooldown(Reason.REFUSED, f"the API server refused to begin its surge ({code}): {message}", pass_over=True)
