"""Kubernetes Events, so that `kubectl describe` and `kubectl events` tell a pod's owners what happened."""

import logging
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from unseat.base.errors import Unavailable
from unseat.base.text import plain
from unseat.base.wellknown import NODE_ANNOTATION, REPLACEMENT_ANNOTATION
from unseat.kube.api import Api
from unseat.kube.lease import Lease
from unseat.model import OwnerRef
from unseat.policy.rules import Policy
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Kind, Reason, kind_of

_NOTE_BYTES = 1024  # the API server's limit
_NAME = "unseat-"
_SPARED: dict[str, str] = {Reason.LAST_POD: "LastPod", Reason.RUNNING_JOB: "RunOncePod", Reason.RUN_ONCE: "RunOncePod"}
_WARNINGS: dict[str, str] = {Reason.BAD_ANNOTATION: "UnreadableAnnotation", Reason.STAYS_RELEASED: "StaysReleased"}
log = logging.getLogger(__name__)


def has_event(decision: Decision, policy: Policy) -> bool:
    """Whether it is an eviction, a pod whose team can let it go, or a failure that the policy wants Events for."""
    if decision.reason in (*_WARNINGS, Reason.LAST_POD):
        return True
    if decision.reason in _SPARED:  # balancing never moves such a pod, so there is nothing to tell
        rule = policy.rule(decision.profile, decision.strategy)
        return rule is not None and not rule.balances
    failed = kind_of(decision.reason) is Kind.API_REFUSAL or decision.reason == Reason.LIMIT
    return decision.verdict == "evict" or (failed and policy.document.eviction_failure_event_notification)


async def post_events(api: Api, decisions: list[Decision]) -> None:
    """Creates the decisions' Events. Those of spared pods come last, since at the start there may be thousands."""
    for decision in sorted(decisions, key=lambda each: each.reason in _SPARED):
        await _post(api, decision.pod, events_for(decision))


async def post_brake_event(api: Api, lease: Lease, sentence: str, time: float) -> None:
    """Creates a Warning on the evictor's Lease, since a brake concerns no one pod."""
    regarding = _reference(OwnerRef("Lease", lease.name, lease.uid, "coordination.k8s.io/v1"), lease.namespace)
    event = _event(regarding, time, "Warning", "BrakeOn", "StopEvicting", sentence)
    await _post(api, f"{lease.namespace}/{lease.name}", [event])


async def _post(api: Api, subject: str, events: Iterable[dict[str, object]]) -> None:
    """`subject` is namespace/name. A failure is only logged."""
    path = f"/apis/events.k8s.io/v1/namespaces/{subject.partition('/')[0]}/events"
    try:
        for event in events:
            reply = await api.call("POST", path, event)
            if reply.code not in (201, 409):
                raise api.refusal(reply, "create", "events.events.k8s.io")
    except Unavailable as error:
        log.warning("no Event for %s: %s", subject, error)


def events_for(decision: Decision) -> Iterator[dict[str, object]]:
    """One on the pod, and for an eviction one on its workload, which is still there when the pod has gone."""
    if decision.reason == Reason.BACKGROUND or decision.dry_run:
        return
    namespace, _, name = decision.pod.partition("/")
    evicted, pod = decision.verdict == "evict", _reference(OwnerRef("Pod", name, decision.uid, "v1"), namespace)
    if spared := _SPARED.get(decision.reason):
        once = _event(pod, decision.time, "Normal", spared, "Spared", f"Left on {decision.node}: {decision.detail}")
        # The API server refuses a second of this name, whichever strategy, verdict or leader it comes from.
        yield once | {"metadata": {"name": f"unseat-{decision.reason}-{decision.uid}"}}
        return
    kind, reason = (
        ("Normal", decision.strategy) if evicted else ("Warning", _WARNINGS.get(decision.reason, "EvictionFailed"))
    )
    done = "Possibly evicted" if decision.unconfirmed else "Evicted"

    def event(regarding: dict[str, str], what: str) -> dict[str, object]:
        note = f"{what} from {decision.node}: {decision.detail}"
        return _event(regarding, decision.time, kind, reason, "Descheduled", note)

    on_pod = event(pod, done if evicted else "Not evicted")
    if evicted:
        annotations = {NODE_ANNOTATION: decision.node}
        if decision.replacement:  # a surge's is older than the eviction, so the times would not tell `explain`
            annotations[REPLACEMENT_ANNOTATION] = decision.replacement
        on_pod["metadata"] = {"generateName": _NAME, "annotations": annotations}
    yield on_pod
    if evicted and decision.owner:
        yield event(_reference(decision.owner, namespace), f"{done} pod {name}") | {"related": pod}


def _reference(to: OwnerRef, namespace: str) -> dict[str, str]:
    return {"apiVersion": to.api_version, "kind": to.kind, "namespace": namespace, "name": to.name, "uid": to.uid}


def _event(regarding: dict[str, str], time: float, kind: str, reason: str, action: str, note: str) -> dict[str, object]:
    return {
        "metadata": {"generateName": _NAME},
        "eventTime": datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "type": kind,
        "reason": reason,
        "action": action,
        "note": plain(note).encode()[:_NOTE_BYTES].decode(errors="ignore"),
        "regarding": regarding,
        "reportingController": "unseat",
        "reportingInstance": "evictor",
    }
