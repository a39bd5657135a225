"""The true cluster's objects as the API server would send them, so that the product's own decoders read them."""

from datetime import UTC, datetime

import msgspec

from unseat.wellknown import RELEASE, STEERING_GATE

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def _time(seconds):
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


def _present(**fields):
    return {key: value for key, value in fields.items() if value}


def _metadata(item, **more):
    return {"name": item.name, "namespace": item.namespace, "uid": item.uid} | _present(**more)


def _reference(owner, controller=True):
    return {"kind": owner.kind, "name": owner.name, "uid": owner.uid} | _present(controller=controller)


def pod(world, pod, version):
    annotations, owners = dict(pod.annotations), [_reference(pod.owner)] if pod.owner else []
    if pod.released:
        annotations[RELEASE] = msgspec.json.encode(pod.released).decode()
        owners = [_reference(pod.released.deployment, controller=False)]
    if cost := getattr(pod, "deletion_cost", 0):
        annotations[DELETION_COST] = str(cost)
    metadata = _metadata(
        pod,
        resourceVersion=version,
        labels=pod.labels,
        annotations=annotations,
        ownerReferences=owners,
        creationTimestamp=_time(pod.created),
        deletionTimestamp=pod.terminating and _time(world.now),
    )
    gates = [{"name": STEERING_GATE}] * pod.gated
    conditions = [
        _present(type=each.type, status=each.status, reason=each.reason, lastTransitionTime=_time(each.since))
        for each in pod.conditions
    ]
    return {
        "metadata": metadata,
        "spec": world.specs[pod.template] | _present(nodeName=pod.node, schedulingGates=gates),
        "status": _present(
            phase=pod.phase, startTime=_time(pod.started), nominatedNodeName=pod.nominated, conditions=conditions
        ),
    }


def replica_set(owner):
    return {
        "metadata": _metadata(owner, labels=owner.pod_labels, ownerReferences=[_reference(owner.controller)]),
        "spec": {
            "replicas": owner.replicas,
            "minReadySeconds": owner.min_ready_seconds,
            "selector": {"matchLabels": owner.pod_labels},
            "template": {"metadata": {"labels": owner.pod_labels}},
        },
    }


def deployment(world, item):
    replicas = sum(each.replicas for each in world.cluster.replica_sets_of[item.uid])
    return {
        "metadata": _metadata(item, generation=1, annotations=item.annotations),
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": item.name}},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
        },
        "status": {"observedGeneration": 1},
    }


def budget(world, item):
    terms = {"minAvailable": item.desired_healthy}
    if not item.min_available:
        terms = {"maxUnavailable": world.unavailable[item.name]}
    return {
        "metadata": _metadata(item, generation=1),
        "spec": {"selector": {"matchExpressions": msgspec.to_builtins(item.selector.requirements)}} | terms,
        "status": {
            "observedGeneration": 1,
            "disruptionsAllowed": item.allowed,
            "currentHealthy": item.healthy,
            "desiredHealthy": item.desired_healthy,
        },
    }
