"""Reads kubeconfig files by kubectl's rules.

The client library differs from kubectl without saying so: it takes the last file's current-context, ignores
impersonation, and resolves some paths against the wrong folder. So it is given one context that is already resolved.
"""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
import yaml

from unseat.kube.exec_plugin import run_plugin
from unseat.policy.yaml_limits import describe

log = logging.getLogger(__name__)
Json = dict[str, Any]
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_CREDENTIALS = ("token", "username", "client-certificate", "client-certificate-data")
_TLS = ("certificate-authority", "client-certificate", "insecure-skip-tls-verify")


class _Entry(msgspec.Struct):
    name: str | int = ""
    cluster: Json | None = None
    context: Json | None = None
    user: Json | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | int | None = None
    clusters: list[_Entry] | None = None
    contexts: list[_Entry] | None = None
    users: list[_Entry] | None = None


class _Impersonation(msgspec.Struct):
    user: str = msgspec.field(default="", name="as")
    uid: str = msgspec.field(default="", name="as-uid")
    groups: list[str] = msgspec.field(default_factory=list, name="as-groups")
    extra: dict[str, list[str]] = msgspec.field(default_factory=dict, name="as-user-extra")


@dataclass(frozen=True)
class Context:
    """One context's cluster and user, with absolute paths and without empty fields."""

    name: str
    cluster: Json
    user: Json
    namespace: str = ""

    def impersonation_headers(self) -> list[tuple[str, str]]:
        wanted = msgspec.convert(self.user, _Impersonation)
        headers = [("Impersonate-Uid", wanted.uid)] if wanted.uid else []
        headers += [("Impersonate-Group", group) for group in wanted.groups]
        for key, values in wanted.extra.items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        if wanted.user:
            headers.append(("Impersonate-User", wanted.user))
        elif headers:
            raise ValueError("as-groups, as-uid and as-user-extra need `as`, the user to impersonate")
        return [(name, _header_value(value, "an impersonated name")) for name, value in headers]

    async def for_library(self) -> Json:
        """A kubeconfig of this context alone, with its token file read and its credential plugin run."""
        user = dict(self.user)
        plugin, token_file = user.pop("exec", None), user.pop("tokenFile", None)
        if token_file and (os.path.exists(token_file) or "token" not in user):
            user["token"] = Path(token_file).read_text()
            if not user["token"].strip():
                raise ValueError(f"the tokenFile {token_file} is empty")
        if plugin and not any(key in user for key in _CREDENTIALS):
            user |= await run_plugin(plugin, self.cluster)
        if "token" in user:
            user["token"] = _header_value(user["token"], "the token")
        parts = {"cluster": self.cluster, "user": user, "context": {"cluster": "only", "user": "only"}}
        return {"current-context": "only"} | {f"{key}s": [{"name": "only", key: part}] for key, part in parts.items()}


def read_context(paths: list[str], name: str = "") -> Context:
    """The context `name`, or else the current one. The first file to set a thing wins. Raises ValueError or OSError."""
    found: dict[str, dict[str, Json]] = {"cluster": {}, "context": {}, "user": {}}
    for path in paths:
        file = _read_file(path)
        name = name or str(file.current_context or "")
        for part, table in found.items():
            for entry in getattr(file, f"{part}s") or ():
                table.setdefault(str(entry.name), _resolved(getattr(entry, part) or {}, Path(path).absolute().parent))
    if not name:
        raise ValueError("it has no current-context; choose one with --context or `kubectl config use-context`")
    if name not in found["context"]:
        raise ValueError(f"it has no context {name!r}; choose one with --context or `kubectl config use-context`")
    cluster_name, user_name = (str(found["context"][name].get(part, "")) for part in ("cluster", "user"))
    cluster, user = found["cluster"].get(cluster_name, {}), found["user"].get(user_name, {})
    if "server" not in cluster:
        raise ValueError(f"the context {name!r} names the cluster {cluster_name!r}, for which no server is given")
    if user_name and user_name not in found["user"]:
        log.warning("the kubeconfig has no user %r, so requests carry no credentials", user_name)
    if "://" not in cluster["server"]:
        secure = any(key.startswith(_TLS) for key in (*cluster, *user))
        cluster["server"] = f"{'https' if secure else 'http'}://{cluster['server']}"
    _check_supported(cluster, user)
    return Context(name, cluster, user, str(found["context"][name].get("namespace", "")))


def _read_file(path: str) -> _File:
    source = Path(path).read_bytes()
    try:
        return msgspec.convert(yaml.safe_load(source) or {}, _File)
    except yaml.YAMLError as error:  # its own text would quote the line, which may hold a secret
        raise ValueError(f"{path}: {describe(error, source)}") from None


def _resolved(fields: Json, folder: Path) -> Json:
    """Paths are relative to the file that names them. A command without a slash is looked up in PATH."""
    fields = {key: str(folder / value) if key in _PATHS else value for key, value in fields.items() if value}
    if "/" in (command := fields.get("exec", {}).get("command", "")):
        fields["exec"] = fields["exec"] | {"command": str(folder / command)}
    return fields


def _check_supported(cluster: Json, user: Json) -> None:
    if "proxy-url" in cluster and (scheme := urlsplit(cluster["proxy-url"]).scheme) not in ("http", "https"):
        problem = f"is a {scheme} proxy, which is not supported" if scheme.startswith("socks") else "is not usable"
        raise ValueError(
            f"proxy-url {problem}; give an http:// or https:// proxy, "
            "or forward a port to the API server (`ssh -L`) and set server and tls-server-name"
        )
    if "auth-provider" in user and (provider := user["auth-provider"].get("name")) not in ("oidc", "gcp"):
        raise ValueError(f"the auth-provider {provider!r} is not supported; use its exec credential plugin")


def _header_value(text: str, what: str) -> str:
    if not (value := text.strip()).isprintable():
        raise ValueError(f"{what} has a line break or another invisible character inside it")
    return value
