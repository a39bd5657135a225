"""Cluster Autoscaler's status, in both of its forms."""

from datetime import UTC, datetime

import yaml

from unseat_lab.manifests import manifest


def status_config_map(sizes, time, prose=False, namespace="kube-system"):
    """`sizes` has each group's minimum."""
    stamp = f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S.%f}123 +0000 UTC"
    groups = [{"name": name, "health": {"minSize": size, "maxSize": 50}} for name, size in sizes.items()]
    text = yaml.safe_dump({"time": stamp, "autoscalerStatus": "Running", "nodeGroups": groups})
    if prose:
        text = (
            f"Cluster-autoscaler status at {stamp}:\nCluster-wide:\n  Health:      Healthy (ready=9)\n\nNodeGroups:\n"
        )
        text += "".join(
            f"  Name:        {name}\n"
            f"  Health:      Healthy (ready=3 (resourceUnready=0) cloudProviderTarget=3 (minSize={size}, maxSize=50))\n"
            f"               LastProbeTime:      {stamp} m=+238.2\n\n"
            for name, size in sizes.items()
        )
    meta = {"namespace": namespace, "annotations": {"cluster-autoscaler.kubernetes.io/last-updated": stamp}}
    return manifest("v1", "ConfigMap", "cluster-autoscaler-status", meta, data={"status": text})
