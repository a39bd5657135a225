"""Whether a pod keeps data in a hostPath volume."""

from posixpath import normpath

from unseat.decode.pod_shapes import HostPath, Spec

_STORES_NOTHING = ("Socket", "CharDevice", "BlockDevice")
# `type` is optional, so these tell the node's own interfaces and settings from a place for data.
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/run/", "/var/run/", "/etc/", "/lib/modules/", "/usr/share/zoneinfo/")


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
