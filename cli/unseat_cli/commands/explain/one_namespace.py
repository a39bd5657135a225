"""The answer for a user who may read only one namespace, so that the cluster cannot be judged."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import anyio

from unseat.base.errors import Unavailable
from unseat.base.units import format_time
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.decode import KINDS
from unseat.kube.api import Api, Forbidden, connect
from unseat.model import AnyObject, Pod
from unseat_cli.commands.explain.events import Event, recent_events, with_evictions
from unseat_cli.commands.explain.stories import Story, foreseen
from unseat_cli.output.terminal import warn
from unseat_cli.readers.subjects import Subject
from unseat_watcher.listing import list_all


def from_one_namespace(args: Namespace, subject: Subject, refusal: Unavailable) -> tuple[str, Cluster, list[Story]]:
    """The namespace, what could be read of it, and the stories. `refusal` is why the cluster could not be read."""

    async def read() -> tuple[str, Cluster, list[Event]]:
        async with connect(args.kubeconfig) as api:
            if subject.node:
                raise refusal
            if not (namespace := subject.only_namespace or api.namespace):
                raise Unavailable(f"{refusal}\nwith rights in only one namespace, name it with -n") from refusal
            events = await recent_events(api, namespace)
            return namespace, Cluster(await _pods_and_owners(api, namespace)), events

    namespace, cluster, events = anyio.run(read)
    stories = [_story(cluster, pod, events) for pod in cluster.pods.values() if subject.covers_pod(cluster, pod)]
    return namespace, cluster, with_evictions(stories, events, cluster, subject)


async def _pods_and_owners(api: Api, namespace: str) -> list[AnyObject]:
    """Those that the user may list. ReplicaSets tell a pod's Deployment."""
    objects: list[AnyObject] = []
    for kind in (KINDS["ReplicaSet"], KINDS["Pod"]):
        try:
            there = replace(kind, group_path=f"{kind.group_path}/namespaces/{namespace}")
            objects += (await list_all(api, there, lambda problem: warn(f"skipped {problem}")))[0]
        except Forbidden:
            continue
    return objects


def _story(cluster: Cluster, pod: Pod, events: Sequence[Event]) -> Story:
    if pod.terminating or pod.released:  # the pod itself shows these
        return foreseen(cluster, pod, None)
    story = Story(pod.path, pod.uid, pod.node, workload_name(cluster, pod), "unjudged")
    if last := next((each for each in reversed(events) if each.uid == pod.uid), None):
        story.time = last.time
        story.sentences.append(f"unseat's last Event on it is {last.reason}, at {format_time(last.time)}: {last.note}.")
    else:
        story.sentences.append("unseat has posted no recent Event on it.")
    return story
