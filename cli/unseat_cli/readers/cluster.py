"""Loads a cluster from a snapshot or from the API server."""

import gc
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping

from unseat.base.errors import InputError
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_of
from unseat.decode import KINDS, SURGE_KINDS, Kind
from unseat.decode.autoscaler import STATUS_NAME, unknown_minimums
from unseat.model import AnyObject, NodeGroup, OwnerRef
from unseat.policy.rules import Policy
from unseat.rules.policy_warnings import policy_warnings
from unseat.rules.protections import priority_threshold
from unseat_cli.output.terminal import count, progress, warn
from unseat_cli.readers.dump import Dump, read_dump

_ALWAYS_THERE = "kube-node-lease"  # a namespace that nobody would choose, so a dump that has it has them all
_MOST_NAMED = 5


def load_cluster(
    args: Namespace, policy: Policy, name_gaps: bool = False, kinds: Mapping[str, Kind] = KINDS
) -> Cluster:
    """From `--snapshot`, or else from `--kubeconfig`. With `name_gaps`, it says what any snapshot lacks."""
    if args.snapshot and args.kubeconfig:
        raise InputError("--context chooses a live cluster, so it does not go with --snapshot")
    skipped = []

    def skip(problem: str) -> None:
        skipped.append(problem)
        warn(f"skipped {problem}")

    gc.disable()  # the collector would walk a large cluster again and again while it loads
    try:
        with progress("Reading the cluster"):
            dump = read_dump(args.snapshot, skip, warn, args.cluster_autoscaler_namespace) if args.snapshot else None
            cluster = Cluster(
                [*dump.objects, *_node_groups(args, dump)] if dump else _read_live(args, policy, kinds, skip)
            )
        gc.freeze()
    finally:
        gc.enable()
    if skipped:
        warn(f"skipped {count(len(skipped), 'malformed object')} in all")
    if strays := sum(1 for pod in cluster.pods.values() if pod.node and pod.node not in cluster.nodes):
        warn(f"not judged: {count(strays, 'pod')} on nodes that were not listed")
    if dump and (name_gaps or dump.collected):
        _warn_of_gaps(cluster)
    if dump and dump.collected:
        _warn_of_collectors_gaps(cluster)
    check_policy(policy, cluster)
    return cluster


def _node_groups(args: Namespace, dump: Dump) -> list[NodeGroup]:
    """Those of the snapshot's status, if that was fresh at `--now`, or else when the snapshot was taken."""
    if not (status := dump.autoscaler):
        if namespace := args.cluster_autoscaler_namespace:
            warn(unknown_minimums(f"the snapshot has no readable ConfigMap {namespace}/{STATUS_NAME}"))
        return []
    now, clock = (dump.time, "the snapshot's time") if args.now is None else (args.now, "--now")
    if cause := status.out_of_date(max(now, status.time)):
        warn(unknown_minimums(f"{cause} at {clock}"))
        return []
    return status.groups


def _warn_of_gaps(cluster: Cluster) -> None:
    if not cluster.budgets:
        warn(
            "the snapshot has no PodDisruptionBudgets; if the cluster has some, "
            "the forecast misses the evictions that they would delay or forbid"
        )
    for kind, missed in (
        ("ReplicaSet", "their Deployments, rollouts and missing replicas"),
        ("StatefulSet", "their rollouts, missing replicas and the order in which pods come back"),
    ):
        if orphans := sum(
            pod.owner_kind == kind and pod.owner_uid not in cluster.owners for pod in cluster.pods.values()
        ):
            warn(f"the snapshot lacks the {kind}s of {count(orphans, 'pod')}, so the forecast misses {missed}")


def _warn_of_collectors_gaps(cluster: Cluster) -> None:
    if _ALWAYS_THERE not in cluster.namespaces:
        names = sorted({pod.namespace for pod in cluster.pods.values()})
        listed = ", ".join(names) if 0 < len(names) <= _MOST_NAMED else count(len(names), "namespace")
        warn(
            f"the snapshot has the pods of {listed}; if the cluster has other namespaces, its nodes look emptier than "
            "they are. `kubectl cluster-info dump` takes them all only with --all-namespaces"
        )
    if not cluster.claims and (mounting := sum(bool(pod.claims) for pod in cluster.pods.values())):
        warn(f"the snapshot lacks the PersistentVolumeClaims of {count(mounting, 'pod')}, which therefore fit nowhere")


def check_policy(policy: Policy, cluster: Cluster) -> None:
    """Refuses a policy that cannot be applied to this cluster, and warns of settings that miss it."""
    for rule in policy.rules:
        if priority_threshold(cluster, rule) is None:
            name = rule.evictor.priority_threshold.name
            raise InputError(f"{policy.origin}: priorityThreshold.name: the cluster has no PriorityClass {name!r}")
    if policy.settings.surge and not cluster.deployments and any(e.kind == "Deployment" for e in _workloads(cluster)):
        warn(f"{policy.origin} turns surge on, but no Deployment was read, and a pod surges only if its own is known")
    for warning in policy_warnings(policy, cluster):
        warn(f"{policy.origin}: {warning}")


def _workloads(cluster: Cluster) -> Iterator[OwnerRef]:
    return (workload_of(cluster, pod) for pod in cluster.pods.values())


def _read_live(
    args: Namespace, policy: Policy, kinds: Mapping[str, Kind], skip: Callable[[str], None]
) -> list[AnyObject]:
    import anyio

    from unseat.kube.api import connect
    from unseat_watcher import node_groups, prices
    from unseat_watcher.reflector import list_all
    from unseat_watcher.usage import poll_once

    async def read() -> list[AnyObject]:
        async with connect(args.kubeconfig) as api:
            objects: list[AnyObject] = []
            for name, kind in kinds.items():
                # With surge off these only tell what it would gain, so nobody needs the right to read them.
                missed = warn if policy.settings.surge or name not in SURGE_KINDS else lambda _: None
                objects += (await list_all(api, kind, skip, warn=missed))[0]
            # Any policy's simulation obeys minimums, but only one that empties nodes needs the right to read them.
            missed = warn if any(rule.empties_nodes for rule in policy.rules) else lambda _: None
            objects += await node_groups.read_once(api, args.cluster_autoscaler_namespace, missed)
            objects += await prices.read_once(api, policy, objects, warn)
            return [*objects, *await poll_once(api, policy, objects, warn)]

    return anyio.run(read)
