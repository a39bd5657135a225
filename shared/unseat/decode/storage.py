"""Claims, volumes, and how many volumes a node can attach."""

import re

from unseat import model
from unseat.base.wellknown import BETA_TOPOLOGY, REGION, ZONE
from unseat.decode.common import Meta, RawNodeSelector, Wire, node_terms
from unseat.decode.pod_shapes import Empty

# CSI drivers of network file systems and object stores, which any number of nodes can mount whatever the access mode.
_FILE_DRIVER = re.compile(r"(^|[.-])(nfs|efs|smb|file|filestore|cephfs|fsx|blob|s3|gcsfuse|juicefs)[.-]")


class _ClaimSpec(Wire, frozen=True):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] | None = None


class RawClaim(Wire, frozen=True):
    metadata: Meta
    spec: _ClaimSpec = _ClaimSpec()


def claim(raw: RawClaim) -> model.PersistentVolumeClaim:
    owner = raw.metadata.owner()
    return model.PersistentVolumeClaim(
        *raw.metadata.identity("PersistentVolumeClaim"),
        volume=raw.spec.volume_name,
        storage_class=raw.spec.storage_class_name,
        single_pod="ReadWriteOncePod" in (raw.spec.access_modes or ()),
        deleting=raw.metadata.deletion_timestamp is not None,
        pod=owner.uid if owner and owner.kind == "Pod" else "",
        many_nodes=not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(raw.spec.access_modes or ()),
    )


class _VolumeAffinity(Wire, frozen=True):
    required: RawNodeSelector | None = None


class _CSISource(Wire, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _VolumeSpec(Wire, frozen=True):
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    access_modes: tuple[str, ...] | None = None
    csi: _CSISource = _CSISource()
    local: Empty | None = None
    host_path: Empty | None = None
    aws_elastic_block_store: Empty | None = None
    gce_persistent_disk: Empty | None = None
    azure_disk: Empty | None = None
    cinder: Empty | None = None
    vsphere_volume: Empty | None = None
    portworx_volume: Empty | None = None
    iscsi: Empty | None = None
    fc: Empty | None = None
    rbd: Empty | None = None

    def driver(self) -> str:
        """Kubernetes hands the cloud providers' built-in volume types to their CSI drivers."""
        migrated = (
            (self.aws_elastic_block_store, "ebs.csi.aws.com"),
            (self.gce_persistent_disk, "pd.csi.storage.gke.io"),
            (self.azure_disk, "disk.csi.azure.com"),
            (self.cinder, "cinder.csi.openstack.org"),
            (self.vsphere_volume, "csi.vsphere.vmware.com"),
            (self.portworx_volume, "pxd.portworx.com"),
        )
        return next((driver for source, driver in migrated if source), self.csi.driver)


class RawVolume(Wire, frozen=True):
    metadata: Meta
    spec: _VolumeSpec = _VolumeSpec()


def volume(raw: RawVolume) -> model.PersistentVolume:
    labels = raw.metadata.labels or {}
    zones = tuple((key, tuple(labels[key].split("__"))) for key in (ZONE, REGION, *BETA_TOPOLOGY) if key in labels)
    spec, driver = raw.spec, raw.spec.driver()
    attached = bool(spec.iscsi or spec.fc or spec.rbd or (driver and not _FILE_DRIVER.search(driver)))
    return model.PersistentVolume(
        *raw.metadata.identity("PersistentVolume", namespaced=False),
        reach=model.Reach(node_terms(raw.spec.node_affinity.required), zones),
        driver=driver,
        handle=spec.csi.volume_handle,
        single_node=attached and {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(spec.access_modes or ()),
        local=bool(spec.local or spec.host_path),
    )


class _Allocatable(Wire, frozen=True):
    count: int | None = None


class _Driver(Wire, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CSINodeSpec(Wire, frozen=True):
    drivers: list[_Driver] | None = None


class RawCSINode(Wire, frozen=True):
    metadata: Meta
    spec: _CSINodeSpec = _CSINodeSpec()


def csi_node(raw: RawCSINode) -> model.CSINode:
    limits = {
        each.name: each.allocatable.count for each in raw.spec.drivers or () if each.allocatable.count is not None
    }
    drivers = tuple(sorted(each.name for each in raw.spec.drivers or ()))
    return model.CSINode(*raw.metadata.identity("CSINode", namespaced=False), limits=limits, drivers=drivers)
