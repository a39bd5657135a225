"""From the JSON of the Kubernetes API to the model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar, cast

import msgspec

from unseat.decode import objects, pods, quotas, storage
from unseat.model import AnyObject

T = TypeVar("T")
_JSON = (bytes, msgspec.Raw)


class Malformed(ValueError):
    """One object cannot be read. The message names it where that is possible."""


@dataclass(frozen=True)
class Kind:
    name: str
    group_path: str
    resource: str
    wire: type[Any]
    build: Callable[[Any], AnyObject]
    optional_for: str = ""  # if unseat can work without the right to read it, what is then lost

    @property
    def path(self) -> str:
        return f"{self.group_path}/{self.resource}"

    @cached_property
    def _group(self) -> str:
        return "".join(self.group_path.split("/")[2:-1])

    def owns(self, api_version: str) -> bool:
        """Custom resources reuse names such as Node and StatefulSet."""
        return not api_version or api_version.rpartition("/")[0] == self._group

    def decode(self, source: object) -> AnyObject:
        return read(self.name, source, self.wire, self.build)


def read(kind: str, source: object, wire: type[Any], build: Callable[[Any], T]) -> T:
    try:
        try:
            raw = parse(source, wire)
        except msgspec.ValidationError:
            # The API server omits empty fields, where other tools write null. Only those pay for a second look.
            raw = parse(_without_nulls(parse(source, dict)), wire)
        return build(raw)
    except (ValueError, OverflowError, RecursionError) as error:
        raise Malformed(f"{kind} {_name_of(source)}: {error}") from error


def parse(source: object, shape: type[Any]) -> Any:
    """`source` is JSON, or what was read from YAML, where every scalar is still text."""
    if isinstance(source, _JSON):
        return _decoder(cast(Any, shape)).decode(source)
    return msgspec.convert(source, shape, strict=False)


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value if each is not None]
    return value


def _name_of(source: object) -> str:
    try:
        meta = parse(source, dict)["metadata"]
        name = "/".join(str(meta[part]) for part in ("namespace", "name") if meta.get(part))
        return name if meta.get("name") else "without a name"
    except (ValueError, KeyError, AttributeError, RecursionError):
        return "without a name"


_CORE, _APPS, _STORAGE = "/api/v1", "/apis/apps/v1", "/apis/storage.k8s.io/v1"
KINDS = {
    kind.name: kind
    for kind in (
        Kind("Namespace", _CORE, "namespaces", objects.RawNamespace, objects.namespace),
        Kind("PriorityClass", "/apis/scheduling.k8s.io/v1", "priorityclasses", objects.RawClass, objects.priority),
        Kind("Node", _CORE, "nodes", objects.RawNode, objects.node),
        Kind("PersistentVolume", _CORE, "persistentvolumes", storage.RawVolume, storage.volume),
        Kind("PersistentVolumeClaim", _CORE, "persistentvolumeclaims", storage.RawClaim, storage.claim),
        Kind("CSINode", _STORAGE, "csinodes", storage.RawCSINode, storage.csi_node, "limits on attached volumes"),
        Kind("Service", _CORE, "services", objects.RawService, objects.service, "which workloads share a Service"),
        Kind("ResourceQuota", _CORE, "resourcequotas", quotas.RawQuota, quotas.quota, "whether a quota allows a surge"),
        Kind("Deployment", _APPS, "deployments", objects.RawDeployment, objects.deployment, "which pods may surge"),
        Kind("ReplicaSet", _APPS, "replicasets", objects.RawOwner, objects.replica_set),
        Kind("StatefulSet", _APPS, "statefulsets", objects.RawOwner, objects.stateful_set),
        Kind("PodDisruptionBudget", "/apis/policy/v1", "poddisruptionbudgets", objects.RawBudget, objects.budget),
        Kind("Pod", _CORE, "pods", pods.RawPod, pods.pod),
    )
}
SURGE_KINDS = ("ResourceQuota", "Deployment")  # the watcher leaves them out while surge is off
