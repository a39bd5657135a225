"""Finds the files to read in a folder from `kubectl cluster-info dump`, or in a troubleshoot.sh support bundle."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from unseat.base.errors import InputError
from unseat.decode.autoscaler import STATUS_NAME

_RESOURCES = "cluster-resources"
_SUFFIXES = (".json", ".yaml", ".yml")
# A bundle has NAME.json, or NAME/NAMESPACE.json, and beside it NAME-errors.json.
_BUNDLE_KINDS = {
    "namespaces": "Namespace",
    "priorityclasses": "PriorityClass",
    "nodes": "Node",
    "pvs": "PersistentVolume",
    "pvcs": "PersistentVolumeClaim",
    "services": "Service",
    "resource-quota": "ResourceQuota",
    "deployments": "Deployment",
    "replicasets": "ReplicaSet",
    "statefulsets": "StatefulSet",
    "pod-disruption-budgets": "PodDisruptionBudget",
    "pods": "Pod",
}
_UNUSED_IN_DUMP = ("events", "daemonsets", "replication-controllers")
_MOST_ERROR_BYTES = 2**20
_LONGEST_ERROR = 200


class File(NamedTuple):
    path: str
    kind: str = ""  # of the objects that state none, as the file's place implies it
    in_folder: bool = False


def files_in(folder: Path, warn: Callable[[str], None]) -> list[File]:
    """`warn` is told of what a bundle's collector could not list."""
    if resources := _bundle_resources(folder):
        files = list(_bundle_files(resources, warn))
    else:
        found = [*_data_files(folder, "*"), *_data_files(folder, "*/*")]  # logs lie one level further down
        used = (each for each in found if each.stem not in _UNUSED_IN_DUMP)
        files = [File(str(each), _BUNDLE_KINDS.get(each.stem, ""), in_folder=True) for each in used]
    if not files:
        raise InputError(
            f"{folder}: the folder holds no JSON or YAML files of a cluster; give the --output-directory of "
            f"`kubectl cluster-info dump`, or a support bundle's {_RESOURCES}"
        )
    return files


def _bundle_resources(folder: Path) -> Path | None:
    if any(folder.glob("*/replication-controllers.*")):  # kubectl's, whose namespaces may have any name
        return None
    found = [*folder.glob(_RESOURCES)] or sorted(folder.glob(f"*/{_RESOURCES}"))
    if len(found) > 1:
        raise InputError(f"{folder}: it holds {len(found)} support bundles; give one, such as {found[0].parent}")
    if found:
        return found[0]
    return folder if folder.resolve().name == _RESOURCES or (folder / "pods").is_dir() else None


def _bundle_files(resources: Path, warn: Callable[[str], None]) -> Iterator[File]:
    for path in _data_files(resources, "configmaps/*"):
        if STATUS_NAME.encode() in path.read_bytes():  # the others are large, and of no use
            yield File(str(path), "ConfigMap", in_folder=True)
    for name, kind in _BUNDLE_KINDS.items():
        for path in (*_data_files(resources, f"{name}.*"), *_data_files(resources, f"{name}/*")):
            yield File(str(path), kind, in_folder=True)
        if problem := _first_error(errors := resources / f"{name}-errors.json"):
            warn(f"{errors}: the bundle lacks some or all objects of the kind {kind}: {problem[:_LONGEST_ERROR]}")


def _data_files(folder: Path, pattern: str) -> list[Path]:
    """Without hidden ones, such as the ._nodes.json that macOS adds to an archive."""
    found = (each for each in folder.glob(pattern) if each.suffix in _SUFFIXES and each.is_file())
    return sorted(each for each in found if not any(part[0] == "." for part in each.relative_to(folder).parts))


def _first_error(path: Path) -> str:
    """The file has a list of messages, or one for each namespace. It may be empty."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        text = file.read(_MOST_ERROR_BYTES)
    try:
        errors = json.loads(text.strip() or b"null") or [""]
        return str(next(iter(errors.values())) if isinstance(errors, dict) else errors[0])
    except (ValueError, TypeError, RecursionError):
        return "see that file"
