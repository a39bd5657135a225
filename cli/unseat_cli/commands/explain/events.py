"""What the evictor's Kubernetes Events tell of pods. They need no access to NATS."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from unseat.base.units import format_time
from unseat.base.wellknown import NODE_ANNOTATION, REPLACEMENT_ANNOTATION
from unseat.cluster.state import Cluster
from unseat.kube.api import Api
from unseat.model import Pod
from unseat_cli.commands.explain.stories import Story, add_origin
from unseat_cli.readers.subjects import Subject

# Both groups serve the same Events, and a Role often names only one. Each has its own name for who posted them.
_GROUPS = {"/apis/events.k8s.io/v1": "reportingController", "/api/v1": "reportingComponent"}
_RANDOM_SUFFIX = 5  # the characters that the API server adds to a generateName
_EARLIEST, _LATEST = -2, 60  # seconds from an eviction to its replacement's creation, which is rounded down


class Event(NamedTuple):
    """One Event on a pod."""

    time: float
    pod: str
    uid: str
    workload: str
    reason: str
    note: str
    is_eviction: bool
    replacement: str  # its UID, if it was there before the eviction, as in a surge
    node: str  # from which it was evicted, if the Event says

    @property
    def when_and_why(self) -> str:
        return f"at {format_time(self.time)}, for {self.reason}: {self.note.partition(': ')[2]}."


async def recent_events(api: Api, namespace: str | None) -> list[Event]:
    """Oldest first. The API server keeps Events for an hour, unless it is told otherwise."""
    for group, poster in _GROUPS.items():
        path = f"{group}/{f'namespaces/{namespace}/' if namespace else ''}events"
        reply = await api.call("GET", path, query={"fieldSelector": f"{poster}=unseat"})
        if reply.code != 403:
            break
    if reply.code != 200:
        raise api.refusal(reply, "list", "events")
    return sorted(_on_pods(msgspec.json.decode(reply.body)["items"]))


def _on_pods(items: list[dict[str, Any]]) -> Iterator[Event]:
    events = [(each, each.get("regarding") or each["involvedObject"]) for each in items if each.get("eventTime")]
    # Each eviction has an Event on the pod, and one on its workload that names the pod as `related`.
    workloads = {each["related"]["uid"]: regarding for each, regarding in events if "related" in each}
    for each, pod in events:
        if pod["kind"] == "Pod" and "related" not in each:
            workload = workloads.get(pod["uid"], pod)
            annotations = each["metadata"].get("annotations", {})
            yield Event(
                datetime.fromisoformat(each["eventTime"]).timestamp(),
                f"{pod['namespace']}/{pod['name']}",
                pod["uid"],
                f"{workload['kind']}/{workload['name']}",
                each["reason"],
                each.get("note") or each.get("message", ""),
                (each["type"], each.get("action")) == ("Normal", "Descheduled"),
                annotations.get(REPLACEMENT_ANNOTATION, ""),
                annotations.get(NODE_ANNOTATION, ""),
            )


def with_evictions(stories: list[Story], events: Sequence[Event], cluster: Cluster, subject: Subject) -> list[Story]:
    """The stories, with those of the subject's evicted pods, and with the move that made each replacement."""
    by_uid = {story.uid: story for story in stories}
    evictions = [each for each in events if each.is_eviction]
    for event in (each for each in evictions if subject.covers(each.pod, each.workload, each.node)):
        story = by_uid[event.uid] = Story(event.pod, event.uid, event.node, event.workload, "evicted", time=event.time)
        story.sentences.append(f"unseat evicted it {event.when_and_why}")
    for uid, event in _replacements(evictions, cluster).items():
        if uid in by_uid:
            what = f"evicted from {event.node or 'its node'} {event.when_and_why}"
            add_origin(by_uid[uid], event.pod, what, certain=bool(event.replacement))
    return list(by_uid.values())


def _replacements(evictions: Sequence[Event], cluster: Cluster) -> dict[str, Event]:
    """By a pod's UID, the eviction that made it: one that names it, or else the nearest in time."""
    found = {event.replacement: event for event in evictions if event.replacement}
    for event in (each for each in reversed(evictions) if not each.replacement):
        pods = cluster.in_namespace(event.pod.partition("/")[0])
        if free := [pod for pod in pods if pod.uid not in found and _could_replace(pod, event)]:
            found[min((abs(pod.created - event.time), pod.name, pod.uid) for pod in free)[2]] = event
    return found


def _could_replace(pod: Pod, eviction: Event) -> bool:
    delay = pod.created - eviction.time
    if pod.uid == eviction.uid or delay < _EARLIEST:
        return False
    if pod.owner_kind == "StatefulSet":  # it comes only once the old pod has stopped
        return pod.path == eviction.pod
    return delay <= _LATEST and pod.path[:-_RANDOM_SUFFIX] == eviction.pod[:-_RANDOM_SUFFIX]
