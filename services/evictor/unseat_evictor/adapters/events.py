"""Kubernetes Events, so that `kubectl describe` and `kubectl events` tell a pod's owners what happened."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from unseat.errors import Unavailable
from unseat.kube.api import Api
from unseat.messages import Decision
from unseat.model import OwnerRef
from unseat.policy.rules import Policy
from unseat.reasons import API_REFUSALS, Reason
from unseat.text import plain

_NOTE_BYTES = 1024  # the API server's limit
log = logging.getLogger(__name__)


def has_event(decision: Decision, policy: Policy) -> bool:
    """Whether the decision is an eviction, or a failure to evict that the policy wants an Event for."""
    failed = decision.reason in API_REFUSALS or decision.reason == Reason.LIMIT
    return decision.verdict == "evict" or (failed and policy.document.eviction_failure_event_notification)


async def post_events(api: Api, decisions: list[Decision]) -> None:
    """Creates the decisions' Events. A failure is only logged."""
    for decision in decisions:
        path = f"/apis/events.k8s.io/v1/namespaces/{decision.pod.partition('/')[0]}/events"
        try:
            for event in events_for(decision):
                reply = await api.call("POST", path, event)
                if reply.code != 201:
                    raise api.refusal(reply, "create", "events.events.k8s.io")
        except Unavailable as error:
            log.warning("no Event for %s: %s", decision.pod, error)


def events_for(decision: Decision) -> Iterator[dict[str, object]]:
    """One on the pod, and for an eviction one on its workload, which is still there when the pod has gone."""
    if decision.reason == Reason.BACKGROUND or decision.dry_run:
        return
    namespace, _, name = decision.pod.partition("/")
    evicted = decision.verdict == "evict"

    def reference(to: OwnerRef) -> dict[str, str]:
        return {"apiVersion": to.api_version, "kind": to.kind, "namespace": namespace, "name": to.name, "uid": to.uid}

    def event(regarding: OwnerRef, what: str) -> dict[str, object]:
        note = plain(f"{what} from {decision.node}: {decision.detail}")
        return {
            "metadata": {"generateName": "unseat-"},
            "eventTime": datetime.fromtimestamp(decision.time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "type": "Normal" if evicted else "Warning",
            "reason": decision.strategy if evicted else "EvictionFailed",
            "action": "Descheduled",
            "note": note.encode()[:_NOTE_BYTES].decode(errors="ignore"),
            "regarding": reference(regarding),
            "reportingController": "unseat",
            "reportingInstance": "evictor",
        }

    pod = OwnerRef("Pod", name, decision.uid, "v1")
    yield event(pod, "Evicted" if evicted else "Not evicted")
    if evicted and decision.owner:
        yield event(decision.owner, f"Evicted pod {name}") | {"related": reference(pod)}
