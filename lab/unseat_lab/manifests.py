"""The least that the API server accepts for each kind."""

from typing import Any

from unseat.base.wellknown import HOSTNAME, ZONE
from unseat.policy.document import API_VERSION, KIND
from unseat.policy.plugins import BALANCE, PLUGINS
from unseat_lab.client import Json


def manifest(version: str, kind: str, name: str, metadata: Json | None = None, **parts: Any) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **parts}


def node(
    name: str, zone: str | None = "a", cpu: float = 4, labels: Json | None = None, ready: bool = True, **spec: Any
) -> Json:
    capacity = {"cpu": str(cpu), "memory": "16Gi", "pods": "110"}
    status = {"allocatable": capacity, "capacity": capacity, "conditions": [{"type": "Ready", "status": str(ready)}]}
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return manifest("v1", "Node", name, {"labels": labels}, spec=spec, status=status)


def pod_spec(cpu: str = "100m", **spec: Any) -> Json:
    requests = {"cpu": cpu, "memory": "64Mi"}
    return {"containers": [{"name": "app", "image": "app", "resources": {"requests": requests}}], **spec}


def workload(app: str, replicas: int, kind: str = "Deployment", **spec: Any) -> Json:
    labels = {"app": app}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(**spec)}
    return manifest(
        "apps/v1", kind, app, spec={"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    )


def budget(app: str, **spec: Any) -> Json:
    return manifest("policy/v1", "PodDisruptionBudget", app, spec={"selector": {"matchLabels": {"app": app}}, **spec})


def policy(plugins: dict[str, Json], **top_level: Any) -> Json:
    """One profile, with each plugin configured and enabled."""
    strategies = [name for name in plugins if name != "DefaultEvictor"]
    balance = [name for name in strategies if PLUGINS[name] in BALANCE]
    profile = {
        "name": "main",
        "pluginConfig": [{"name": name, "args": args} for name, args in plugins.items()],
        "plugins": {
            "deschedule": {"enabled": [name for name in strategies if name not in balance]},
            "balance": {"enabled": balance},
        },
    }
    return {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile], **top_level}
