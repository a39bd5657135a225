"""Recent evictions, from the Kubernetes Events that the evictor posts. They need no access to NATS."""

from datetime import datetime
from typing import Any

import msgspec

from unseat.base.units import format_time
from unseat.kube.api import Api
from unseat_cli.commands.explain.stories import Story
from unseat_cli.readers.subjects import Subject


async def recent_evictions(api: Api, subject: Subject) -> list[Story]:
    """The API server keeps Events for an hour, unless it is told otherwise."""
    namespace = subject.only_namespace
    path = f"/apis/events.k8s.io/v1/{f'namespaces/{namespace}/' if namespace else ''}events"
    reply = await api.call("GET", path, query={"fieldSelector": "reportingController=unseat,type=Normal"})
    if reply.code != 200:
        raise api.refusal(reply, "list", "events.events.k8s.io")
    events = [each for each in msgspec.json.decode(reply.body)["items"] if each.get("action") == "Descheduled"]
    # Each eviction has an Event on the pod, and one on its workload that names the pod as `related`.
    workloads = {each["related"]["uid"]: each["regarding"] for each in events if "related" in each}
    stories = (_story(each, workloads.get(each["regarding"]["uid"])) for each in events if "related" not in each)
    return [story for story in stories if subject.covers(story.pod, story.workload, story.node)]


def _story(event: dict[str, Any], workload: dict[str, str] | None) -> Story:
    pod, time = event["regarding"], datetime.fromisoformat(event["eventTime"]).timestamp()
    node, _, detail = event["note"].removeprefix("Evicted from ").partition(": ")
    owner = workload or pod
    story = Story(f"{pod['namespace']}/{pod['name']}", pod["uid"], node, f"{owner['kind']}/{owner['name']}", "evicted")
    story.time, story.sentences = time, [f"unseat evicted it at {format_time(time)}, for {event['reason']}: {detail}."]
    return story
