"""Runs a kubeconfig's `exec` credential plugin."""

import logging
import os
import subprocess
import sys
from base64 import b64encode
from pathlib import Path
from typing import Any

import anyio
import msgspec

log = logging.getLogger(__name__)
_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class _Variable(msgspec.Struct):
    name: str
    value: str = ""


class _Plugin(msgspec.Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    interactive_mode: str | None = None
    provide_cluster_info: bool | None = None


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _Credential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


async def run_plugin(settings: dict[str, Any], cluster: dict[str, Any]) -> dict[str, str]:
    """The credentials, as fields of a kubeconfig's user.

    A failure may pass, so it is logged and gives none. The plugin runs again when the API server refuses a request.
    """
    plugin = msgspec.convert(settings, _Plugin)
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    spec = {"interactive": interactive} | ({"cluster": _cluster_info(cluster)} if plugin.provide_cluster_info else {})
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {each.name: each.value for each in plugin.env or ()}
    try:
        done = await anyio.run_process(
            [plugin.command, *(plugin.args or ())],
            env=env | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=None if interactive else subprocess.DEVNULL,
            stderr=None if sys.stderr.isatty() else subprocess.PIPE,  # it may show where to log in
            check=False,
        )
        if done.returncode:
            raise ValueError(f"exit code {done.returncode}. {(done.stderr or b'').decode(errors='replace')[-500:]}")
        return _user_fields(msgspec.json.decode(done.stdout, type=_Credential), plugin.api_version)
    except OSError as error:
        problem = f"{error.strerror}. {plugin.install_hint or ''}"
    except ValueError as error:
        problem = str(error)
    log.error("the credential plugin %s failed: %s", plugin.command, " ".join(problem.split()))
    return {}


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    info = {key: cluster[key] for key in _CLUSTER_FIELDS if key in cluster}
    if "certificate-authority" in cluster and "certificate-authority-data" not in cluster:
        info["certificate-authority-data"] = b64encode(Path(cluster["certificate-authority"]).read_bytes()).decode()
    for each in cluster.get("extensions", ()):
        if each.get("name") == _CLUSTER_EXTENSION:
            info["config"] = each.get("extension")
    return info


def _user_fields(credential: _Credential, api_version: str) -> dict[str, str]:
    status = credential.status
    if credential.api_version != api_version:
        raise ValueError(f"it answered with {credential.api_version}, and the kubeconfig asks for {api_version}")
    fields = {"token": status.token} if status.token else {}
    if status.client_certificate_data and status.client_key_data:
        fields["client-certificate-data"] = b64encode(status.client_certificate_data.encode()).decode()
        fields["client-key-data"] = b64encode(status.client_key_data.encode()).decode()
    if not fields:
        raise ValueError("it gave neither a token nor a certificate with its key")
    return fields
