"""Finds what the Helm chart has installed: the policy, and the evictor's flags."""

from dataclasses import dataclass
from typing import Any

import msgspec

from unseat.base.errors import InputError
from unseat.base.units import parse_duration
from unseat.kube.api import Api
from unseat.policy.load import parse_document
from unseat.policy.rules import Policy
from unseat.policy.yaml_nodes import POLICY_MARK

_COMPONENT = "app.kubernetes.io/component"
_KEY = "policy.yaml"


class NotInstalled(InputError):
    """The cluster has no release of the chart."""


@dataclass(frozen=True)
class Installation:
    """One release of the chart. `flags` is empty if the evictor's Deployment could not be read."""

    namespace: str
    config_map: str
    source: str
    flags: dict[str, str]

    @property
    def origin(self) -> str:
        return f"ConfigMap {self.namespace}/{self.config_map}"

    @property
    def cluster(self) -> str:
        return self.flags.get("--cluster", "default")

    @property
    def dry_run(self) -> bool:
        return "--dry-run" in self.flags

    @property
    def interval(self) -> float | None:
        try:
            return parse_duration(self.flags.get("--descheduling-interval", ""))
        except ValueError:
            return None

    def policy(self) -> Policy:
        """Raises InputError if it is invalid. Its warnings are left to the services, which log them."""
        return Policy(parse_document(self.source, self.origin, lambda _: None), self.origin)


async def find_installations(api: Api, namespace: str | None = None) -> list[Installation]:
    """In one namespace, or in all. Raises Unavailable if the user may not list ConfigMaps there."""
    path = f"/api/v1/{f'namespaces/{namespace}/' if namespace else ''}configmaps"
    reply = await api.call("GET", path, query={"labelSelector": f"{_COMPONENT}=policy"})
    if reply.code != 200:
        raise api.refusal(reply, "list", "configmaps")
    found = []
    for item in msgspec.json.decode(reply.body)["items"]:
        meta, source = item["metadata"], item.get("data", {}).get(_KEY, "")
        flags = await _evictor_flags(api, meta["namespace"], meta["name"]) if source else {}
        if flags or POLICY_MARK.search(source):  # other programs use the same label
            found.append(Installation(meta["namespace"], meta["name"], source, flags))
    return found


async def _evictor_flags(api: Api, namespace: str, config_map: str) -> dict[str, str]:
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
    reply = await api.call("GET", path, query={"labelSelector": f"{_COMPONENT} in (evictor, run)"})
    for deployment in msgspec.json.decode(reply.body)["items"] if reply.code == 200 else ():
        spec: dict[str, Any] = deployment["spec"]["template"]["spec"]
        if any(volume.get("configMap", {}).get("name") == config_map for volume in spec.get("volumes", ())):
            return {
                flag: value for flag, _, value in (arg.partition("=") for arg in spec["containers"][0].get("args", ()))
            }
    return {}


def choose_installation(found: list[Installation], cluster: str) -> Installation:
    """The only one, or the one whose name is `cluster`."""
    named = [each for each in found if each.cluster == cluster]
    candidates = named or (found if cluster == "default" else [])
    if len(candidates) == 1:
        return candidates[0]
    if not found:
        raise NotInstalled("the Helm chart has installed no policy in this cluster; give one with --policy-config-file")
    listed = ", ".join(f"{each.origin} (--cluster {each.cluster})" for each in found)
    raise InputError(f"the installed policies are {listed}; choose one with --cluster or --policy-config-file")
