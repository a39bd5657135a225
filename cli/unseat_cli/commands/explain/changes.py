"""For each reason that holds a pod back, the changes that are worth trying."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from unseat.base import wellknown
from unseat.base.selectors import EVERYTHING
from unseat.cluster.workloads import workload_name, workload_of, workload_pods
from unseat.model import Namespace, Node, Pod
from unseat.policy.document import Document, PluginConfig, PluginSet, Profile
from unseat.policy.fields import LabelSelector, Names
from unseat.policy.plugins import ConsolidateNodes, DefaultEvictor, EvictionLimits, PodProtections, PriorityThreshold
from unseat.policy.rules import Rule
from unseat.policy.settings import Reserve, Share
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat.rules.local_storage import follows_autoscaler
from unseat.rules.surge import SurgeRules
from unseat_cli.commands.explain.model import Change, Model
from unseat_sim.kubernetes.new_nodes import new_nodes, node_like
from unseat_sim.openings import next_opening
from unseat_sim.run.surge_gain import LIFTED_BY_SURGE

Option = list[Change]  # variants of one idea, of which only the first that works is named
_KINDS_OF_NODE_TRIED, _MANY_NODES = 3, 5
_OPT_OUTS = (
    wellknown.EVICT,
    wellknown.PREFER_NO_EVICTION,
    wellknown.SAFE_TO_EVICT,
    wellknown.DO_NOT_EVICT,
    wellknown.DO_NOT_DISRUPT,
    *wellknown.NO_REMOVAL,
)
# Each protection's name, and the older flag for it as the file and as DefaultEvictor spell it.
_PROTECTIONS: dict[str, tuple[str, str, str]] = {
    Reason.BARE_POD: ("FailedBarePods", "evictFailedBarePods", "evict_failed_bare_pods"),
    Reason.DAEMONSET: ("DaemonSetPods", "evictDaemonSetPods", "evict_daemon_set_pods"),
    Reason.LOCAL_STORAGE: ("PodsWithLocalStorage", "evictLocalStoragePods", "evict_local_storage_pods"),
    Reason.PVC: ("PodsWithPVC", "ignorePvcPods", "ignore_pvc_pods"),
    Reason.NO_PDB: ("PodsWithoutPDB", "ignorePodsWithoutPDB", "ignore_pods_without_pdb"),
    Reason.RESOURCE_CLAIMS: ("PodsWithResourceClaims", "", ""),
}
_LOSSES: dict[str, str] = {
    Reason.BARE_POD: " (nothing would replace it)",
    Reason.LOCAL_STORAGE: " (it would lose its local data)",
    Reason.HOST_DATA: " (it would lose its local data)",
    Reason.LAST_POD: " (its workload would be down)",
    Reason.RUNNING_JOB: " (its work would be lost)",
    Reason.RUN_ONCE: " (its work would be lost)",
}


def options(model: Model, pod: Pod, rule: Rule, reason: str) -> Iterator[Option]:
    """What might remove this obstacle to the pod's eviction under this rule."""
    if reason in (Reason.LOCAL_STORAGE, Reason.HOST_DATA) and follows_autoscaler(rule) and pod.template.local_volumes:
        yield [_giving_up_volumes(model, pod)]
    for change in (*in_the_policy(model, rule, reason), *_in_the_cluster(model, pod, reason)):
        yield [change]
    if reason == Reason.WINDOW:
        yield [_windows_open(model, pod, rule)]
    if removals := list(_without_opt_outs(model, pod, reason)):
        yield [*removals, *([_together(removals)] if removals[1:] else [])]
    if kind_of(reason) is Kind.PLACEMENT or reason == Reason.SINGLE_NODE:
        yield _more_room(model, pod)


def in_the_policy(model: Model, rule: Rule, reason: str) -> Iterator[Change]:
    document = model.policy.document
    surge = setting("setting unseat.surge: true", surge=True)
    candidates: list[Change] = []
    match reason:
        case Reason.NO_GAIN | Reason.NO_ROOM:
            candidates = [
                setting("turning steering on", steering=True),
                setting("setting unseat.holdNodes: true", hold_nodes=True),
                setting("removing unseat.packingHeadroom", packing_headroom=0),
                _evictor(rule, "turning DefaultEvictor's nodeFit off", node_fit=False),
                *consolidation(rule, "setting ConsolidateNodes' spot: always", spot="always"),
            ]
        case Reason.SMALL_SAVING:
            candidates = consolidation(rule, "removing minSavingsPerEviction", min_savings_per_eviction=0)
        case Reason.RESERVE:
            candidates = [setting("removing unseat.reserve", reserve=Reserve())]
        case Reason.POOL_MINIMUM:
            pools = [replace(each, min_nodes=each.min_nodes and 0) for each in document.unseat.pools]
            candidates = [setting("lowering the pool's minimum, in unseat.pools and in the autoscaler", pools=pools)]
        case Reason.PDB:
            candidates = [surge]
        case Reason.LAST_POD:
            candidates = [
                surge,
                setting("setting unseat.lastPod: evict (its workload would be down)", stated_last_pod="evict"),
            ]
        case Reason.RUNNING_JOB | Reason.RUN_ONCE if not rule.balances:
            text = "setting unseat.runOncePods: evict (its work would be lost)"
            candidates = [setting(text, stated_run_once_pods="evict")]
        case Reason.WINDOW:
            text = "setting unseat.cordonOverridesTeamWindows: true"
            candidates = [setting(text, cordon_overrides_team_windows=True)]
        case Reason.MIN_REPLICAS:
            candidates = [surge, _evictor(rule, "removing DefaultEvictor's minReplicas", min_replicas=0)]
        case Reason.MIN_POD_AGE:
            candidates = [_evictor(rule, "removing DefaultEvictor's minPodAge", min_pod_age=None)]
        case Reason.PRIORITY:
            text = "removing DefaultEvictor's priorityThreshold"
            candidates = [_evictor(rule, text, priority_threshold=PriorityThreshold())]
        case Reason.UNAVAILABLE:
            text = "raising unseat.maxUnavailablePerWorkload"
            candidates = [setting(text, max_unavailable_per_workload=Share(100, True))]
        case Reason.LIMIT:
            candidates = list(_higher_limits(rule))
        case Reason.NOT_SELECTED | Reason.NAMESPACE_NOT_SELECTED | Reason.NODE_NOT_SELECTED:
            candidates = list(_wider_selectors(rule))
        case _ if reason in _PROTECTIONS:
            candidates = [_without_protection(rule, reason)]
    return (change for change in candidates if change.edit(document) != document)


def setting(text: str, **fields: Any) -> Change:
    return Change(text, lambda document: replace(document, unseat=replace(document.unseat, **fields)))


def _top_level(text: str, **fields: Any) -> Change:
    return Change(text, lambda document: replace(document, **fields))


def _evictor(rule: Rule, text: str, **fields: Any) -> Change:
    return _plugin(rule, "DefaultEvictor", text, lambda args: replace(args, **fields))


def consolidation(rule: Rule, text: str, **fields: Any) -> list[Change]:
    """Nothing for another strategy's rule, or if the arguments are already so."""
    if not isinstance(rule.args, ConsolidateNodes) or replace(rule.args, **fields) == rule.args:
        return []
    return [_plugin(rule, rule.strategy, text, lambda args: replace(args, **fields))]


def _plugin(rule: Rule, name: str, text: str, edit_args: Callable[[Any], Any]) -> Change:
    text = f"{text} in the profile {rule.profile}"
    return Change(text, lambda document: with_arguments(document, rule, name, edit_args))


def with_arguments(document: Document, rule: Rule, name: str, edit_args: Callable[[Any], Any]) -> Document:
    """Edits one plugin's arguments in the rule's profile."""

    def edit(profile: Profile) -> Profile:
        before = profile.args(name) or (rule.args if name == rule.strategy else DefaultEvictor())
        if (after := edit_args(before)) == before:
            return profile
        others = (each for each in profile.plugin_config if each.name != name)
        return replace(profile, plugin_config=[*others, PluginConfig(name, after)])

    return _with_profile(document, rule, edit)


def without_strategy(rule: Rule) -> Change:
    def edit(profile: Profile) -> Profile:
        point = "balance" if rule.balances else "deschedule"
        enabled = [name for name in getattr(profile.plugins, point).enabled if name != rule.strategy]
        return replace(profile, plugins=replace(profile.plugins, **{point: PluginSet(enabled)}))

    text = f"turning off {rule.strategy} in the profile {rule.profile}"
    return Change(text, lambda document: _with_profile(document, rule, edit))


def _with_profile(document: Document, rule: Rule, edit: Callable[[Profile], Profile]) -> Document:
    profiles = [
        edit(each) if rule.profile in (each.name, f"{each.name}#{number}") else each
        for number, each in enumerate(document.profiles, 1)
    ]
    return replace(document, profiles=profiles)


def _without_protection(rule: Rule, reason: str) -> Change:
    """In the policy's own style, since podProtections and the older flags cannot be combined."""
    name, flag, attribute = _PROTECTIONS[reason]
    on_by_default = name in DefaultEvictor().protections()
    if flag and rule.protections != DefaultEvictor(pod_protections=rule.evictor.pod_protections).protections():
        text = f"setting DefaultEvictor's {flag}: {str(on_by_default).lower()}"
        change = _evictor(rule, text, **{attribute: on_by_default})
    else:

        def edit(args: DefaultEvictor) -> DefaultEvictor:
            lists: Any = args.pod_protections
            disabled: Any = [*lists.default_disabled, name] if on_by_default else lists.default_disabled
            extra = [each for each in lists.extra_enabled if each != name]
            return replace(args, pod_protections=PodProtections(disabled, extra, lists.config))

        how = (
            "adding {} to podProtections.defaultDisabled"
            if on_by_default
            else "removing {} from podProtections.extraEnabled"
        )
        change = _plugin(rule, "DefaultEvictor", how.format(name), edit)
    return Change(change.text + _LOSSES.get(reason, ""), change.edit)


def _higher_limits(rule: Rule) -> Iterator[Change]:
    yield _top_level("raising maxNoOfPodsToEvictTotal", max_no_of_pods_to_evict_total=None)
    yield _top_level("raising maxNoOfPodsToEvictPerNode", max_no_of_pods_to_evict_per_node=None)
    yield _top_level("raising maxNoOfPodsToEvictPerNamespace", max_no_of_pods_to_evict_per_namespace=None)
    if rule.limit_per_node is not None:
        unlimited = EvictionLimits(node=1000)
        text = "raising evictionLimits.node"
        yield _plugin(rule, rule.strategy, text, lambda args: replace(args, eviction_limits=unlimited))


def _wider_selectors(rule: Rule) -> Iterator[Change]:
    yield _top_level("widening the policy's nodeSelector", node_selector=EVERYTHING)
    yield _evictor(rule, "widening DefaultEvictor's labelSelector", label_selector=LabelSelector())
    yield _evictor(rule, "widening DefaultEvictor's namespaceLabelSelector", namespace_label_selector=LabelSelector())
    if hasattr(rule.args, "evictable_namespaces"):
        text = f"removing the evictableNamespaces of {rule.strategy}"
        yield _plugin(rule, rule.strategy, text, lambda args: replace(args, evictable_namespaces=Names()))


def _in_the_cluster(model: Model, pod: Pod, reason: str) -> Iterator[Change]:
    cluster = model.cluster
    pods = workload_pods(cluster, pod)
    whose = pods_named(model, pod)
    if reason in (*_PROTECTIONS, *_LOSSES, Reason.PRIORITY, Reason.MIN_REPLICAS, Reason.MIN_POD_AGE):
        forced = tuple(replace(each, annotations=each.annotations | {wellknown.EVICT: "true"}) for each in pods)
        # The annotation lifts `lastPod` too, whichever refusal it is set for.
        goes_down = SurgeRules(cluster, model.policy, {}, model.now).last_pod_refusal(pod)
        losses = dict.fromkeys(_LOSSES.get(each, "") for each in (reason, Reason.LAST_POD if goes_down else ""))
        yield Change(f'annotating {whose} with {wellknown.EVICT}: "true"{"".join(losses)}', objects=forced)
    elif reason == Reason.SCALE_DOWN_DISABLED:
        yield from _unmarked(f"node {pod.node}", node := cluster.nodes[pod.node], [node], wellknown.NO_SCALE_DOWN)
    elif reason == Reason.PDB:
        for budget in (each for each in cluster.budgets_of(pod) if not each.stale):
            looser = replace(budget, allowed=1, desired_healthy=max(0, budget.healthy - 1), allows_none=False)
            yield Change(f"loosening PodDisruptionBudget {budget.path} to allow one disruption", objects=(looser,))
    elif reason == Reason.SEVERAL_PDBS:
        kept, *others = sorted(cluster.budgets_of(pod), key=lambda budget: (-budget.allowed, budget.name))
        yield Change(f"leaving {whose} under PodDisruptionBudget {kept.path} alone", removed=tuple(others))


def _giving_up_volumes(model: Model, pod: Pod) -> Change:
    key, names = wellknown.SAFE_LOCAL_VOLUMES, ",".join(pod.template.local_volumes or ())
    marked = (replace(each, annotations=each.annotations | {key: names}) for each in workload_pods(model.cluster, pod))
    text = f'annotating {pods_named(model, pod)} with {key}: "{names}"{_LOSSES[Reason.LOCAL_STORAGE]}'
    return Change(text, objects=tuple(marked))


def pods_named(model: Model, pod: Pod) -> str:
    return f"the pods of {pod.namespace}/{workload_name(model.cluster, pod)}" if pod.owner else f"pod {pod.path}"


def _windows_open(model: Model, pod: Pod, rule: Rule) -> Change:
    whose = pods_named(model, pod)
    overlap = next_opening(model.policy, model.cluster, rule, pod, model.now) < math.inf
    text = f"waiting until every window is open for {whose}" if overlap else f"making the windows overlap for {whose}"
    always_open = setting("", windows=[], profiles={}).edit
    return Change(text, always_open, _together(list(_without_terms(model, pod, (wellknown.WINDOWS,)))).objects)


def _without_opt_outs(model: Model, pod: Pod, reason: str) -> Iterator[Change]:
    """One change for each object whose annotations may be behind the reason."""
    cluster = model.cluster
    if reason == Reason.NO_GAIN:
        yield from _without_terms(model, pod, (wellknown.STEERING,))
    elif reason == Reason.OPTED_OUT:
        yield from _without_terms(model, pod, _OPT_OUTS)
        yield from _unmarked(f"node {pod.node}", node := cluster.nodes[pod.node], [node], (wellknown.DO_NOT_DISRUPT,))
    elif reason in LIFTED_BY_SURGE and model.policy.settings.surge:
        yield from _without_terms(model, pod, (wellknown.SURGE,))
        deployment = cluster.deployments.get(workload_of(cluster, pod).uid)
        if deployment and wellknown.SURGE in deployment.annotations:
            text = f"removing {wellknown.SURGE} from Deployment {deployment.path}"
            yield Change(text, objects=(replace(deployment, annotations={}),))


def _together(changes: list[Change]) -> Change:
    """For changes to different objects."""
    text = ", and ".join(change.text for change in changes)
    return Change(text, objects=tuple(item for change in changes for item in change.objects))


def _without_terms(model: Model, pod: Pod, keys: tuple[str, ...]) -> Iterator[Change]:
    """Takes these annotations from the pod's workload, and from its namespace."""
    yield from _unmarked(pods_named(model, pod), pod, workload_pods(model.cluster, pod), keys)
    if namespace := model.cluster.namespaces.get(pod.namespace):
        yield from _unmarked(f"namespace {namespace.name}", namespace, [namespace], keys)


def _unmarked(whose: str, example: Pod | Node | Namespace, items: list[Any], keys: tuple[str, ...]) -> Iterator[Change]:
    """Takes from all the items those of these labels and annotations that the example has."""

    def without(marks: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in marks.items() if key not in present}

    if present := [key for key in keys if key in example.annotations or key in example.labels]:
        changed = (replace(each, annotations=without(each.annotations), labels=without(each.labels)) for each in items)
        yield Change(f"removing {' and '.join(present)} from {whose}", objects=tuple(changed))


def _more_room(model: Model, pod: Pod) -> Option:
    """One more node, of a few kinds that the pod may run on, and then several."""
    kinds: dict[object, Node] = {}
    by_size = sorted(model.cluster.nodes.values(), key=lambda node: (-node.allocatable.get("cpu", 0), node.name))
    for node in sorted(by_size, key=lambda node: node.name != pod.node):
        if pod.template.rules.admits(node_like(node, "new", model.now)):
            kinds.setdefault((node.labels.get(wellknown.ZONE), node.allocatable.get("cpu")), node)
    examples = list(kinds.values())[:_KINDS_OF_NODE_TRIED]
    return [
        *(_new_nodes(model, node, 1) for node in examples),
        *(_new_nodes(model, e, _MANY_NODES) for e in examples[:1]),
    ]


def _new_nodes(model: Model, like: Node, number: int) -> Change:
    """Each gets a copy of the original's DaemonSet pods, which take some of its room."""
    nodes, daemons = new_nodes(model.cluster, like.name, number, model.now)
    pods = [replace(e, uid=f"{e.uid}-{node.name}", node=node.name, containers=()) for node in nodes for e in daemons]
    return Change(f"adding {'a node' if number == 1 else f'{number} nodes'} like {like.name}", objects=(*nodes, *pods))
