"""Which of a pod's volumes are on its node's disk, and whether it keeps data in a hostPath."""

from posixpath import normpath

from unseat.decode.pod_shapes import HostPath, Spec

_STORES_NOTHING = ("Socket", "CharDevice", "BlockDevice")
# `type` is optional, so these tell the node's own interfaces and settings from a place for data.
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/run/", "/var/run/", "/etc/", "/lib/modules/", "/usr/share/zoneinfo/")
# By a service mesh's proxy container, the emptyDirs on disk that come with it. The mesh fills them anew at each start.
_INJECTED = {
    "istio-proxy": ("istio-data", "workload-socket", "credential-socket", "workload-certs"),
    "linkerd-proxy": ("linkerd-proxy-init-xtables-lock",),
}


def names_on_disk(spec: Spec) -> tuple[str, ...] | None:
    """The hostPaths, and the emptyDirs that are not in memory or a service mesh's. None if it has neither type."""
    if not (local := [each for each in spec.volumes or () if each.empty_dir or each.host_path]):
        return None
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    injected = {name for each in containers for name in _INJECTED.get(each.name, ())}
    return tuple(
        each.name
        for each in local
        if not (each.empty_dir and (each.empty_dir.medium == "Memory" or each.name in injected))
    )


def written_path(spec: Spec) -> str:
    """The first path on the node in which one of the containers can store data, or an empty string."""
    paths = {
        each.name: each.host_path.path for each in spec.volumes or () if each.host_path and _stores(each.host_path)
    }
    containers = (*(spec.containers or ()), *(spec.init_containers or ())) if paths else ()
    mounts = (mount for container in containers for mount in container.volume_mounts or ())
    return next((paths[mount.name] for mount in mounts if mount.name in paths and not mount.read_only), "")


def _stores(source: HostPath) -> bool:
    path = normpath(source.path)
    return not (source.type in _STORES_NOTHING or path.endswith(".sock") or f"{path}/".startswith(_SYSTEM))
