"""`unseat explain`."""

import json
import time
from argparse import Namespace
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from unseat.base.errors import InputError, Unavailable
from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat_cli.commands.explain.advice import add_advice
from unseat_cli.commands.explain.model import Model
from unseat_cli.commands.explain.nodes import about_node
from unseat_cli.commands.explain.stories import Story, foreseen
from unseat_cli.commands.explain.text import pod_sections, section, totals
from unseat_cli.flags.common import DEFAULT_INTERVAL
from unseat_cli.output.terminal import count, paragraph, progress
from unseat_cli.readers.cluster import load_cluster
from unseat_cli.readers.policy import policy_or_default
from unseat_cli.readers.subjects import Subject, parse_subject

if TYPE_CHECKING:
    from unseat_cli.readers.installation import Installation

_ADD_A_BUS = "Open moves, back-offs and older evictions are known only with --nats-url."
_A_FORECAST = (
    "This is a forecast, which takes every settling time as over. "
    "For what a running unseat is waiting for, ask with --nats-url and no policy file."
)
_NO_CHART = (
    "No chart is installed, so the pods that are still there were judged by its default policy. "
    "If you use `unseat run`, name its policy with --policy-config-file."
)
_ADD_A_POLICY = (
    "To have remedies tried, ask with --policy-config-file. If the chart is installed, --kubeconfig finds its policy."
)


@dataclass
class _Findings:
    cluster: Cluster
    stories: list[Story]
    searched: str  # where, for the message that nothing was found
    model: Model | None = None  # if the policy is known
    notes: list[str] = field(default_factory=list)
    halts: list[str] = field(default_factory=list)  # the notes on why nothing is evicted now


def run(args: Namespace) -> None:
    subject = parse_subject(args.subject, args.namespace)
    found = _gather(args, subject)
    stories, node = found.stories, subject.node
    if node and node not in found.cluster.nodes and not any(story.node == node for story in stories):
        if not stories:  # or it named a pod in a namespace called `node`
            raise InputError(f"there is no node {node} in the cluster")
        node = None
    if not (stories or node):
        if subject.text in found.cluster.nodes:
            raise InputError(f"there is no pod of {subject.text}; for the node, ask about node/{subject.text}")
        raise InputError(f"there is no pod of {subject.text} in {found.searched}")
    stories.sort(key=lambda story: (story.state == "unopposed", bool(node) and story.has_gone, -story.time, story.pod))
    with progress("Trying changes on a model of the cluster"):
        of_node = about_node(found.cluster, node, found.model) if node else []
        if found.model:
            add_advice(stories, found.model, about_node=bool(node))
        elif node or any(story.state in ("waiting", "spared") for story in stories):
            found.notes.append(_ADD_A_POLICY)
    if args.output == "json":
        answer = {"pods": msgspec.to_builtins(stories), "notes": found.notes}
        print(json.dumps(answer | ({"node": {"name": node, "sentences": of_node}} if node else {}), indent=2))
        return
    parts = [*map(paragraph, found.halts), *([totals(stories)] if len(stories) > 1 else [])]
    parts += [section(f"node/{node}", of_node)] if node else []
    parts += pod_sections(stories, wide=args.output == "wide", of_node=bool(node))
    print("\n\n".join([*parts, *(paragraph(each) for each in found.notes if each not in found.halts)]))


def _gather(args: Namespace, subject: Subject) -> _Findings:
    if args.snapshot:
        policy = policy_or_default(args.policy_config_file)
        return _judge(_model(args, policy, load_cluster(args, policy)), subject, "the cluster")
    if args.policy_config_file or not args.nats_url:
        from unseat.kube.api import Forbidden

        try:
            return _from_the_cluster(args, subject)
        except Forbidden as refusal:
            return _from_one_namespace(args, subject, refusal)
    if args.now is not None:
        raise InputError("--now judges the cluster at another time, so it does not go with --nats-url")
    return _from_the_history(args, subject)


def _model(args: Namespace, policy: Policy, cluster: Cluster, installation: "Installation | None" = None) -> Model:
    interval = args.descheduling_interval
    if installation:
        cluster.installation = installation.cluster
        interval = (interval == DEFAULT_INTERVAL and installation.interval) or interval
    return Model(policy, cluster, time.time() if args.now is None else args.now, interval)


def _judge(model: Model, subject: Subject, searched: str) -> _Findings:
    cluster = model.cluster
    pods = [pod for pod in cluster.pods.values() if subject.covers_pod(cluster, pod)]
    with progress("Planning"):
        stories = [foreseen(cluster, pod, model.verdicts.by_uid.get(pod.uid)) for pod in pods]
    for story in (each for each in stories if each.state == "waiting"):
        if first := model.verdicts.counted_as_gone(model.verdicts.by_uid[story.uid]):
            others = f" and {count(len(first) - 1, 'more pod')}" if first[1:] else ""
            story.sentences.insert(1, f"That assumes that unseat has first evicted {first[0].pod}{others}.")
    return _Findings(cluster, stories, searched, model)


def _from_the_cluster(args: Namespace, subject: Subject) -> _Findings:
    from unseat_cli.commands.explain.events import with_evictions
    from unseat_cli.commands.explain.live import read_activity, read_installation
    from unseat_cli.readers.installation import NotInstalled

    if args.policy_config_file:
        installation, policy = None, policy_or_default(args.policy_config_file)
    else:
        try:
            installation, policy = read_installation(args)
        except NotInstalled:
            installation, policy = None, policy_or_default(None)
        except InputError as error:
            raise InputError(f"{error}\nor give --nats-url, to ask the history") from error
    searched = "the cluster, or in its recent Events; for an older pod, ask the history with --nats-url and no policy"
    found = _judge(_model(args, policy, load_cluster(args, policy), installation), subject, searched)
    events, found.halts = read_activity(args, subject, installation)
    found.notes = [*found.halts, *([_A_FORECAST] if any(each.state == "would-evict" for each in found.stories) else [])]
    found.stories = with_evictions(found.stories, events, found.cluster, subject)
    if installation:
        found.notes.append(f"The policy is from {installation.origin}. {_ADD_A_BUS}")
    elif not args.policy_config_file:
        found.notes.append(_NO_CHART)
    return found


def _from_one_namespace(args: Namespace, subject: Subject, refusal: Unavailable) -> _Findings:
    from unseat_cli.commands.explain.one_namespace import from_one_namespace

    namespace, cluster, stories = from_one_namespace(args, subject, refusal)
    note = (
        f"You may not read the whole cluster, so this is only what the recent Events of the namespace {namespace} "
        "tell. Whether unseat objects to a pod now takes the right to list every namespace's objects, or --nats-url."
    )
    return _Findings(cluster, stories, f"the namespace {namespace}, or in its recent Events", notes=[note])


def _from_the_history(args: Namespace, subject: Subject) -> _Findings:
    """A kubeconfig is read only if one is named, since the default one may lead to another cluster than the bus."""
    from unseat_cli.commands.explain.recorded import from_the_bus

    cluster, stories, notes = from_the_bus(args, subject)
    found = _Findings(cluster, stories, "the cluster, or in the history that is kept", notes=notes)
    if args.kubeconfig:
        from unseat_cli.commands.explain.live import read_installation
        from unseat_cli.readers.installation import NotInstalled

        try:
            installation, policy = read_installation(args)
        except NotInstalled:
            return found
        found.model = _model(args, policy, cluster, installation)
        found.notes.append(f"Remedies were tried under the policy from {installation.origin}.")
    return found
