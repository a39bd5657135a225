"""`unseat explain`."""

import json
import time
from argparse import Namespace

import msgspec

from unseat.errors import InputError
from unseat.policy.load import load_document
from unseat.policy.rules import Policy
from unseat_cli.commands.explain.stories import Story, foreseen
from unseat_cli.output.terminal import count, plain, warn
from unseat_cli.readers.subjects import Subject, parse_subject

_MOST_TOLD = 20


def run(args: Namespace) -> None:
    subject = parse_subject(args.subject, args.namespace)
    if args.policy_config_file:
        stories, notes = _from_the_cluster(args, subject), list[str]()
        where = "the cluster; for a pod that has gone, ask the bus with --nats-url and no policy"
    elif args.snapshot or args.kubeconfig or args.now is not None:
        raise InputError("--kubeconfig, --snapshot and --now need --policy-config-file, to judge the cluster by")
    elif args.nats_url:
        from unseat_cli.commands.explain.recorded import from_the_bus

        (stories, notes), where = from_the_bus(args, subject), "the cluster, or in the history that is kept"
    else:
        raise InputError("give --nats-url to ask the history, or --policy-config-file to judge the cluster as it is")
    if not stories:
        raise InputError(f"there is no pod of {subject.text} in {where}")
    stories.sort(key=lambda story: (story.state == "unopposed", -story.time, story.pod))
    if args.output == "json":
        print(json.dumps({"pods": msgspec.to_builtins(stories), "notes": notes}, indent=2))
    else:
        print("\n\n".join([*_paragraphs(stories), *map(plain, notes)]))


def _from_the_cluster(args: Namespace, subject: Subject) -> list[Story]:
    from unseat_cli.offline.plan import decide
    from unseat_cli.readers.cluster import load_cluster
    from unseat_evictor.state.config import EvictorConfig

    policy = Policy(load_document(args.policy_config_file, warn), args.policy_config_file)
    cluster, now = load_cluster(args, policy), time.time() if args.now is None else args.now
    if not (pods := [pod for pod in cluster.pods.values() if subject.covers_pod(cluster, pod)]):
        return []
    verdicts = {each.uid: each for each in decide(EvictorConfig(policy, args.descheduling_interval), cluster, now)}
    return [foreseen(policy, cluster, pod, verdicts.get(pod.uid), now) for pod in pods]


def _paragraphs(stories: list[Story]) -> list[str]:
    told = [story for story in stories if story.state != "unopposed" or len(stories) == 1]
    paragraphs = []
    for story in told[:_MOST_TOLD]:
        title = f"{story.pod} ({story.workload}{f', on {story.node}' if story.node else ''})"
        paragraphs.append("\n  ".join(map(plain, (title, *story.sentences))))
    if len(told) > _MOST_TOLD:
        paragraphs.append(f"And {count(len(told) - _MOST_TOLD, 'more pod')}; -o json has them all.")
    if rest := len(stories) - len(told):
        paragraphs.append(f"No strategy objects to {count(rest, 'other pod') if told else f'any of its {rest} pods'}.")
    return paragraphs
