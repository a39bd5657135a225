"""`unseat webhook-certificate`: keeps a self-signed certificate in a Secret, and the webhook's caBundle equal to it."""

import logging
from argparse import Namespace
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from typing import Any

import anyio
import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from unseat.base.errors import Unavailable
from unseat.kube.api import Api, StrategicPatch, connect
from unseat.runtime.certificates import self_signed
from unseat.runtime.logs import start_logging
from unseat.runtime.process import serve

RENEW_BEFORE = timedelta(days=120)
_CHECK_SECONDS = 10
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
log = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    start_logging(logging.INFO, args.logging_format)

    async def main() -> None:
        async with connect(args.kubeconfig) as api:
            await serve([_Renewer(api, args)], args.http_address)

    anyio.run(main)


def renewed(files: dict[str, bytes], host: str, now: datetime) -> dict[str, bytes]:
    """The Secret's next content, which equals `files` while they hold a good certificate for the host.

    ca.crt also holds the certificate before, which replicas serve until the kubelet has updated their files.
    """
    try:
        certificate = x509.load_pem_x509_certificate(files["tls.crt"])
        key = load_pem_private_key(files["tls.key"], None)
        hosts = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (KeyError, ValueError, TypeError, x509.ExtensionNotFound):
        return _issue(host, now, also_trusted=b"")
    usable = key.public_key() == certificate.public_key() and x509.DNSName(host) in hosts
    if not usable or now >= certificate.not_valid_after_utc - RENEW_BEFORE:
        return _issue(host, now, also_trusted=certificate.public_bytes(Encoding.PEM))
    return files if files["tls.crt"] in files.get("ca.crt", b"") else files | {"ca.crt": files["tls.crt"]}


def _issue(host: str, now: datetime, also_trusted: bytes) -> dict[str, bytes]:
    certificate, key = self_signed(host, now)
    return {"tls.crt": certificate, "tls.key": key, "ca.crt": certificate + also_trusted}


class _Renewer:
    """A service that checks both objects every few seconds, so it also repairs what a later apply has reset."""

    def __init__(self, api: Api, args: Namespace) -> None:
        self._api, self._host = api, f"{args.service}.{args.namespace}.svc"
        self._secret = f"/api/v1/namespaces/{args.namespace}/secrets/{args.secret}"
        self._configuration = f"{_CONFIGURATIONS}/{args.webhook_configuration}"
        self._problem: str | None = "the certificate has not been checked yet"

    def not_ready(self) -> str | None:
        return self._problem

    async def run(self) -> None:
        while True:
            try:
                await self._update_configuration(await self._update_secret())
                self._problem = None
            except Unavailable as error:
                self._problem = str(error)
                log.warning("%s", error)
            await anyio.sleep(_CHECK_SECONDS)

    async def _update_secret(self) -> str:
        """Returns the caBundle."""
        secret = await self._call("get", self._secret)
        files = {name: b64decode(text) for name, text in secret.get("data", {}).items()}
        wanted = renewed(files, self._host, datetime.now(UTC))
        data = {name: b64encode(content).decode() for name, content in wanted.items()}
        if wanted != files:
            await self._patch(self._secret, secret, data=data)
            log.info("stored a certificate for %s", self._host)
        return data["ca.crt"]

    async def _update_configuration(self, bundle: str) -> None:
        configuration = await self._call("get", self._configuration)
        stale = [each for each in configuration.get("webhooks", ()) if each["clientConfig"].get("caBundle") != bundle]
        if stale:
            webhooks = [{"name": each["name"], "clientConfig": {"caBundle": bundle}} for each in stale]
            await self._patch(self._configuration, configuration, webhooks=webhooks)
            log.info("set the caBundle of %s", configuration["metadata"]["name"])

    async def _patch(self, path: str, read: dict[str, Any], **fields: object) -> None:
        """Fails if the object has changed since it was read, as when two replicas overlap in a rollout."""
        metadata = {"resourceVersion": read["metadata"]["resourceVersion"]}
        await self._call("patch", path, StrategicPatch(metadata=metadata, **fields))

    async def _call(self, verb: str, path: str, body: object = None) -> dict[str, Any]:
        reply = await self._api.call(verb.upper(), path, body)
        if reply.code != 200:
            raise self._api.refusal(reply, verb, path.split("/")[-2])
        return msgspec.json.decode(reply.body, type=dict[str, Any])
