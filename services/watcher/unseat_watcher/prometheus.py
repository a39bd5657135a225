"""Instant queries to the Prometheus that the policy names."""

import re
import ssl
from base64 import b64decode
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import msgspec

from unseat.base.errors import Unavailable
from unseat.kube.api import Api
from unseat.policy.document import Prometheus, SecretReference

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TOKEN_KEY = "prometheusAuthToken"
_SECONDS = 30
_LARGEST_ANSWER = 2**26


class _Secret(msgspec.Struct):
    data: dict[str, str] = {}


class _Failure(msgspec.Struct):
    error: str


async def ask(api: Api, server: Prometheus, query: str) -> bytes:
    url = urlsplit(server.url)
    shown = f"Prometheus at {re.sub(r'(^|(?<=//))[^/]*@', '', server.url).partition('?')[0]}"
    if url.scheme not in ("http", "https") or not url.hostname:
        raise Unavailable(f"{shown}: the URL must start with http:// or https://, and name a host")
    if server.auth_token and url.username is not None:
        raise Unavailable(f"{shown}: the URL has a user, and the policy an authToken; keep one")
    token = ""
    if server.auth_token:
        token = await _secret_token(api, server.auth_token.secret_reference)
    elif url.scheme == "https" and url.username is None:  # this token opens the API server too, so never in clear
        with suppress(FileNotFoundError, PermissionError):
            token = (SERVICE_ACCOUNT / "token").read_text().strip()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_SECONDS)) as session,
            session.post(
                url._replace(path=f"{url.path.rstrip('/')}/api/v1/query").geturl(),
                data={"query": query},
                headers={"User-Agent": "unseat"} | ({"Authorization": f"Bearer {token}"} if token else {}),
                ssl=_trust(SERVICE_ACCOUNT) if url.scheme == "https" else True,
                allow_redirects=False,  # the token is for this address alone
            ) as response,
        ):
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _LARGEST_ANSWER:
                    raise Unavailable(f"{shown}: the answer is over 64 MiB; aggregate the query `by (instance)`")
    except (aiohttp.ClientConnectionError, OSError) as error:
        raise Unavailable(f"{shown}: {str(error) or 'no answer in time'}") from error
    except (aiohttp.ClientError, ValueError) as error:  # their text may hold the whole URL
        raise Unavailable(f"{shown}: {type(error).__name__}") from error
    if response.status != 200:
        cause = response.reason or ""
        with suppress(ValueError):
            cause = msgspec.json.decode(body, type=_Failure).error
        cause = cause.replace(token, "<token>") if token else cause
        raise Unavailable(f"{shown} refused the query ({response.status} {cause[:300]})")
    return bytes(body)


async def _secret_token(api: Api, secret: SecretReference) -> str:
    """Read for each query, so that a new token takes effect."""
    name = f"{secret.namespace}/{secret.name}"
    reply = await api.call("GET", f"/api/v1/namespaces/{secret.namespace}/secrets/{secret.name}")
    if reply.code != 200:
        raise api.refusal(reply, "get", f"the Secret {name}")
    with suppress(ValueError):
        token = b64decode(msgspec.json.decode(reply.body, type=_Secret).data.get(_TOKEN_KEY, "")).decode().strip()
        if re.fullmatch(r"[!-~]+", token):
            return token
    raise Unavailable(f"the Secret {name} has no token under the key {_TOKEN_KEY}")


@cache
def _trust(account: Path) -> ssl.SSLContext:
    """The system's authorities, the cluster's, and on OpenShift that of its services."""
    context = ssl.create_default_context()
    for authority in account.glob("*ca.crt"):
        context.load_verify_locations(authority)
    return context
