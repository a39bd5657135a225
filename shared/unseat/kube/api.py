"""Raw requests to the API server. The client library serves only for credentials and transport."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
import anyio
import msgspec
from kubernetes.aio import client, config

from unseat.base.errors import InputError, Unavailable
from unseat.kube.choice import Kubeconfig
from unseat.kube.kubeconfig import read_context

CALL_SECONDS = 30
_ANONYMOUS = b"system:anonymous"
_BY_ADMISSION = re.compile("admission webhook|failed calling webhook|AdmissionPolicy|exceeded quota|PodSecurity")
Query = Mapping[str, str | int] | None


class ApiError(Unavailable):
    """The API server has answered a request with an error."""

    def __init__(self, text: str, reply: "Reply", verb: str) -> None:
        super().__init__(text)
        self.code, self.retry_after, self.verb = reply.code, reply.retry_after, verb


class Refused(ApiError):
    """It has turned the request down, and is likely to do so again."""


class Forbidden(Refused):
    """RBAC does not allow the request."""


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


@dataclass(frozen=True)
class Reply:
    code: int
    body: bytes
    retry_after: str = ""

    @property
    def status(self) -> Status:
        try:
            return msgspec.json.decode(self.body, type=Status)
        except ValueError:  # priority and fairness, and proxies, answer in plain text
            return Status(self.code, self.body[:300].decode(errors="replace").strip())


class Api:
    def __init__(self, kubeconfig: Kubeconfig | str | None) -> None:
        # The context is kept once known, or a renewal after `kubectl config use-context` would reach another cluster.
        self._kubeconfig, self._context = kubeconfig if isinstance(kubeconfig, Kubeconfig) else (kubeconfig, "")
        self._clients: list[Any] = []  # the last is in use; the one before may still carry watches
        self._renewal = anyio.Lock()
        self._compress = True
        self.address = ""
        self.namespace = ""  # the context's, if it names one

    async def load_credentials(self) -> None:
        settings = client.Configuration()
        # The library obeys HTTPS_PROXY but not the address ranges in NO_PROXY. The kubeconfig's proxy-url works.
        settings.client_session_kwargs = {"trust_env": False}
        source = self._kubeconfig or os.environ.get("KUBECONFIG")
        try:
            if not source and not self._context and "KUBERNETES_SERVICE_HOST" in os.environ:
                source = "the pod's service account"
                config.load_incluster_config(settings)
            else:
                source = source or os.path.expanduser("~/.kube/config")
                await self._load_kubeconfig(source, settings)
            self._clients.append(client.ApiClient(settings))
        except TimeoutError as error:
            raise InputError(f"{source}: fetching its credentials took more than a minute") from error
        except (config.ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{source}: not usable as Kubernetes credentials: {error}") from error
        self.address = settings.host
        await self.close(keep=2)

    async def _load_kubeconfig(self, source: str, settings: Any) -> None:
        paths = [path for path in map(os.path.expanduser, source.split(os.pathsep)) if os.path.exists(path)]
        if not paths:
            raise InputError(f"{source}: there is no such kubeconfig; name one with --kubeconfig")
        context = read_context(paths, self._context)
        # The library's own headers are a dict, which cannot repeat one.
        settings.client_session_kwargs["headers"] = context.impersonation_headers()
        with anyio.fail_after(60):  # a credential plugin may hang
            await config.load_kube_config_from_dict(await context.for_library(), client_configuration=settings)
        self._context, self._compress = context.name, "disable-compression" not in context.cluster
        self.namespace = context.namespace

    async def close(self, keep: int = 0) -> None:
        while len(self._clients) > keep:
            await self._clients.pop(0).close()

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Query = None,
        seconds: float = CALL_SECONDS,
        resend: bool = True,
    ) -> Reply:
        async with self.stream(
            method, path, body, query, aiohttp.ClientTimeout(total=seconds), resend=resend
        ) as response:
            return Reply(response.status, await response.read(), response.headers.get("Retry-After", ""))

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        path: str,
        body: object,
        query: Query,
        timeout: aiohttp.ClientTimeout,
        gzip: bool = True,
        resend: bool = True,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """With `resend`, a request that is refused for its credentials is sent again with new ones."""
        try:
            used, gzip = self._clients[-1], gzip and self._compress
            response = await _send(used, method, path, body, query, timeout, gzip)
            if resend and await _lacks_credentials(response):
                response.release()
                response = await _send(await self._renewed(used), method, path, body, query, timeout, gzip)
            async with response:
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(f"the API server at {self.address}: {str(error) or 'no answer in time'}") from error

    async def _renewed(self, expired: Any) -> Any:
        async with self._renewal:
            if self._clients[-1] is expired:
                try:
                    await self.load_credentials()
                except InputError as error:
                    raise Unavailable(str(error)) from error
            return self._clients[-1]

    def refusal(self, reply: Reply, verb: str, resource: str) -> ApiError:
        """The error for a reply that is no success."""
        message, kind, hint = reply.status.message, ApiError, ""
        if reply.code == 401 or _ANONYMOUS in reply.body:
            hint = "; the credentials are not accepted"
        elif reply.code == 403 and "cannot impersonate" in message:
            hint = "; RBAC must allow the kubeconfig's user to impersonate"
        elif _BY_ADMISSION.search(message) or reply.code in (400, 422):
            kind = Refused
        elif reply.code == 403:
            kind, hint = Forbidden, f"; RBAC must allow {verb} on {resource}"
        text = f"the API server at {self.address} refused to {verb} {resource} ({reply.code} {message}){hint}"
        return kind(text, reply, verb)


async def _lacks_credentials(response: aiohttp.ClientResponse) -> bool:
    """When a credential plugin fails, requests go out with none."""
    return response.status == 401 or (response.status == 403 and _ANONYMOUS in await response.read())


class StrategicPatch(dict[str, Any]):
    """The body of a PATCH that merges lists by their keys. Any other replaces them."""


def _patch_type(body: object) -> str:
    return f"application/{'strategic-' if isinstance(body, StrategicPatch) else ''}merge-patch+json"


async def _send(
    api_client: Any, method: str, path: str, body: object, query: Query, timeout: aiohttp.ClientTimeout, gzip: bool
) -> aiohttp.ClientResponse:
    media = {"Content-Type": _patch_type(body)} if method == "PATCH" else {}
    media["Accept-Encoding"] = "gzip" if gzip else "identity"
    request = await api_client.param_serialize(
        method,
        path,
        query_params=list((query or {}).items()),
        body=body,
        header_params={"Accept": "application/json", "User-Agent": "unseat", **media},
        auth_settings=["BearerToken"],
    )
    response: aiohttp.ClientResponse = (await api_client.call_api(*request, _request_timeout=timeout)).response
    return response


@asynccontextmanager
async def connect(kubeconfig: Kubeconfig | str | None) -> AsyncIterator[Api]:
    api = Api(kubeconfig)
    await api.load_credentials()
    try:
        yield api
    finally:
        with anyio.CancelScope(shield=True):
            await api.close()
