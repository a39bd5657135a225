"""The true cluster's objects as the API server would send them, so that the product's own decoders read them."""

from datetime import UTC, datetime

import msgspec

from unseat.base.wellknown import DELETION_COST, HINT, RELEASE, STEERING_GATE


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
    if pod.deletion_cost:
        annotations[DELETION_COST] = str(pod.deletion_cost)
    if pod.hint:
        annotations[HINT] = str(pod.hint)
    metadata = _metadata(
        pod,
        resourceVersion=version,
        labels=pod.labels,
        annotations=annotations,
        ownerReferences=owners,
        creationTimestamp=_time(pod.created),
        deletionTimestamp=pod.terminating and _time(world.now),
    )
    gates = [{"name": STEERING_GATE}] * pod.steering_gate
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
    rollout = world.rollouts[item.name]
    limits = {"maxSurge": rollout.max_surge, "maxUnavailable": rollout.max_unavailable}
    return {
        "metadata": _metadata(item, generation=rollout.generation, annotations=item.annotations),
        "spec": {
            "replicas": rollout.replicas,
            "selector": {"matchLabels": {"app": item.name}},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": limits},
        },
        "status": {"observedGeneration": rollout.observed},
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
