"""Adds to stories what only the policy can tell: what would let a pod move, and why nothing asks it to."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from unseat.base.units import format_time
from unseat.model import Pod
from unseat.policy.plugins import RemoveDuplicates, RemovePodsViolatingTopologySpreadConstraint
from unseat.policy.rules import Rule
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Ends, Reason, Refusal
from unseat.rules.cordons import cordon_refusal, occupies_node
from unseat.rules.disruption import balancing_refusal
from unseat.rules.outlook import Outlook
from unseat.rules.protections import protection
from unseat.rules.surge import SurgeRules
from unseat_cli.commands.explain.model import Model
from unseat_cli.commands.explain.remedies import OBSTACLES
from unseat_cli.commands.explain.standing import Standing, standings
from unseat_cli.commands.explain.stories import Story
from unseat_cli.commands.explain.trials import remedies
from unseat_sim.openings import next_opening

_SPREADING = (RemoveDuplicates.__name__, RemovePodsViolatingTopologySpreadConstraint.__name__)


def add_advice(stories: Sequence[Story], model: Model, about_node: bool) -> None:
    """With `about_node`, what holds for the whole node is not repeated for each pod."""
    of_nodes = list(standings(model))
    surge = SurgeRules(model.cluster, model.policy, {}, model.now)
    outlook = Outlook(model.cluster, model.policy, model.now, model.verdicts.by_uid.values())
    for story in stories:
        pod, verdict = model.cluster.pods.get(story.uid), model.verdicts.by_uid.get(story.uid)
        if pod is None:
            continue
        if story.state in ("waiting", "spared") and verdict and verdict.reason == story.reason:
            if truer := _on_other_windows(model, pod, verdict):
                story.sentences = [truer if each == OBSTACLES[Reason.WINDOW] else each for each in story.sentences]
            _add_outlook(story, outlook.ends(pod, verdict.reason))
            story.remedies, sentence = remedies(model, pod)
            story.sentences += filter(None, [sentence])
        elif story.state == "unopposed" and pod.node in model.cluster.nodes:
            if refusal := _keeps_node_occupied(model, of_nodes, pod):
                story.reason = refusal.reason
                story.sentences.append(f"It keeps node {pod.node} from being empty: {refusal.detail}.")
            else:
                story.sentences += _protections(model, pod)
            story.sentences += _reported_on_a_sibling(model, story)
            story.sentences += () if about_node else (each.sentence(pod.node) for each in of_nodes)
        if verdict and verdict.reason == story.reason:
            story.sentences += _why_no_surge(model, surge, pod, verdict) if pod.node else _victims(model, pod)
        story.sentences = [_without_hints(each, story.decisions) for each in story.sentences]


def _add_outlook(story: Story, ends: Ends) -> None:
    """A wait reads as if it were about to end, so one that is not says so."""
    story.ends = ends.value
    if ends is Ends.NEVER and story.state == "waiting":
        story.sentences.append("As things are, this wait will not end by itself.")


def _without_hints(text: str, decisions: Sequence[Decision]) -> str:
    """The planner's hint that steering would help is about one move. A trial of the whole plan replaces it."""
    for decision in (each for each in decisions if each.hint):
        text = text.replace(f"; {decision.hint}", "")
    return text


def _on_other_windows(model: Model, pod: Pod, verdict: Decision) -> str | None:
    """A verdict names one closed window. When that opens, another may be closed."""
    rule = model.policy.rule(verdict.profile, verdict.strategy)
    if verdict.reason != Reason.WINDOW or rule is None:
        return None
    opens = next_opening(model.policy, model.cluster, rule, pod, model.now)
    if opens == math.inf:
        return "It stays, since unseat finds no time at which all of its windows are open."
    if opens <= model.now or format_time(opens) in verdict.detail:  # the window is a neighbour's, or decides alone
        return None
    return f"It stays until all of its windows are open, at {format_time(opens)}."


def _refusal(model: Model, rule: Rule, pod: Pod) -> Refusal | None:
    cluster = model.cluster
    refusal = protection(cluster, rule, pod, model.now, lambda: sum(e.active for e in cluster.owned_by[pod.owner_uid]))
    return refusal or (balancing_refusal(cluster, pod, rule) if rule.balances else None)


def _keeps_node_occupied(model: Model, of_nodes: list[Standing], pod: Pod) -> Refusal | None:
    """Why a pod stays on a cordoned or an underused node. The planner reports only the first on an underused one."""
    node = model.cluster.nodes[pod.node]
    if not occupies_node(pod):
        return None
    if node.cordoned and (refusal := cordon_refusal(model.policy, node, pod)):
        return refusal
    return next(filter(None, (_refusal(model, e.rule, pod) for e in of_nodes if e.wants_empty(node.name))), None)


def _protections(model: Model, pod: Pod) -> Iterator[str]:
    strategies: defaultdict[str, list[str]] = defaultdict(list)
    for rule in model.policy.rules:
        if refusal := _refusal(model, rule, pod):
            strategies[refusal.detail].append(rule.strategy)
    for detail, names in strategies.items():
        who = "Every strategy" if len(names) == len(model.policy.rules) > 1 else " and ".join(dict.fromkeys(names))
        yield f"{who} would leave it alone in any case: {detail}."


def _reported_on_a_sibling(model: Model, story: Story) -> Iterator[str]:
    """Spreading a workload takes only some of its pods, and if none can go, only one of them is reported."""
    workload = f"{story.pod.partition('/')[0]}/{story.workload}"
    for strategy in _SPREADING:
        found = (e for e in model.verdicts.by_uid.values() if e.strategy == strategy and e.workload_path == workload)
        if sibling := next(found, None):
            why = _without_hints(sibling.detail, [sibling])
            yield f"{strategy} would rather move {sibling.pod}, of the same workload: {why}."


def _why_no_surge(model: Model, surge: SurgeRules, pod: Pod, verdict: Decision) -> Iterator[str]:
    """For a policy with surge on, unless the verdict says it already."""
    if not (model.policy.settings.surge and pod.serving) or verdict.surged:
        return
    if not surge.is_needed(pod):
        yield from ["It needs no surge, since its workload can spare it."] * (pod.uid in model.verdicts.moving)
    elif (why := surge.exclusion(pod)) and why not in verdict.detail:
        yield f"It cannot surge, since {why}."


def _victims(model: Model, pending: Pod) -> Iterator[str]:
    for each in model.verdicts.by_uid.values():
        if each.pending_uid == pending.uid:
            how = "would move" if each.uid in model.verdicts.moving else "would have to move"
            yield f"To make room for it, {each.pod} {how}: {_without_hints(each.detail, [each])}."
