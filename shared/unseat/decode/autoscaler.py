"""From Cluster Autoscaler's status ConfigMap to its node groups."""

import re
from datetime import datetime
from itertools import accumulate
from typing import Annotated, NamedTuple

import msgspec
import yaml

from unseat.base.units import format_duration, format_time
from unseat.decode import parse, read
from unseat.decode.common import Meta, Wire, seconds
from unseat.model import NodeGroup

STATUS_NAME, USUAL_NAMESPACE = "cluster-autoscaler-status", "kube-system"
FRESH_SECONDS = 600  # it is written every 10 s, and the autoscaler takes itself for dead after this long
_UPDATED = "cluster-autoscaler.kubernetes.io/last-updated"
_GO_TIME = re.compile(r"([0-9-]{10})[ T]([0-9:.]+) ?(Z|[+-][0-9:]+)")  # 2026-06-01 12:00:00.123456789 +0000 UTC
_PROSE = "Cluster-autoscaler status at "
_DEEPEST = 32  # the status has 6 levels, and the YAML library's stack overflows at some thousands


class Status(NamedTuple):
    namespace: str
    time: float
    groups: list[NodeGroup]

    def out_of_date(self, now: float) -> str | None:
        """Why it no longer counts, in words that do not change with `now`."""
        if abs(now - self.time) <= FRESH_SECONDS:
            return None
        distance = f"over {format_duration(FRESH_SECONDS)} {'ago' if now > self.time else 'in the future'}"
        return f"ConfigMap {self.namespace}/{STATUS_NAME} is dated {format_time(self.time)}, {distance}"


def unknown_minimums(cause: object) -> str:
    return f"going on without Cluster Autoscaler's minimum sizes: {cause}"


class _Name(Wire, frozen=True):
    name: object = None
    namespace: object = None


class _Named(Wire, frozen=True):
    metadata: _Name | None = None


class _ConfigMap(Wire, frozen=True):
    metadata: Meta
    data: dict[str, str] = {}


class _Health(Wire, frozen=True):
    min_size: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Group(Wire, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    health: _Health


class _Report(Wire, frozen=True):
    time: str = ""
    node_groups: list[_Group] = []


def is_status(config_map: object, namespace: str | None) -> bool:
    """With no namespace, any will do."""
    meta = parse(config_map, _Named).metadata
    return bool(meta and meta.name == STATUS_NAME and namespace in (None, meta.namespace))


def status(config_map: object) -> Status:
    """Raises Malformed."""
    return read("ConfigMap", config_map, _ConfigMap, _status)


def _status(raw: _ConfigMap) -> Status:
    text = raw.data.get("status", "").strip()
    report = msgspec.convert(_from_prose(text) if text.startswith(_PROSE) else _from_yaml(text), _Report, strict=False)
    if not report.node_groups:
        raise ValueError("it lists no node groups, as while the autoscaler starts")
    groups = [NodeGroup(f"/NodeGroup/{e.name}", e.name, min_nodes=e.health.min_size) for e in report.node_groups]
    return Status(
        raw.metadata.namespace, _moment((raw.metadata.annotations or {}).get(_UPDATED) or report.time), groups
    )


def _from_yaml(text: str) -> object:
    """From version 1.30. Scalars stay text, so that a group may be called 007."""
    try:
        steps = (
            isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            for event in yaml.parse(text, yaml.CBaseLoader)
        )
        report = None if any(depth > _DEEPEST for depth in accumulate(steps)) else yaml.load(text, yaml.CBaseLoader)
    except yaml.YAMLError:
        report = None
    if not isinstance(report, dict):
        raise ValueError("the key `status` holds neither the autoscaler's YAML nor its older text")
    return report


def _from_prose(text: str) -> object:
    """Each group begins with a line `Name:`, and its health ends in `(minSize=1, maxSize=7))`."""
    groups = []
    for section in re.split(r"^ *Name: +", text, flags=re.MULTILINE)[1:]:
        size = re.search(r"\bminSize=([^,)]*)", section)
        groups.append({"name": section.partition("\n")[0].strip(), "health": {"minSize": size[1]} if size else {}})
    return {"time": text.removeprefix(_PROSE), "nodeGroups": groups}


def _moment(text: str) -> float:
    if not (parts := _GO_TIME.match(text)):
        raise ValueError(f"it has no readable time in the annotation {_UPDATED}")
    return seconds(datetime.fromisoformat(f"{parts[1]}T{parts[2]}{parts[3]}")) or 0
