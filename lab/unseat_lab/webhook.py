"""A webhook's certificate and registration, on loopback."""

from base64 import b64encode
from pathlib import Path

from unseat.runtime.certificates import self_signed
from unseat_lab.client import Client
from unseat_lab.manifests import manifest
from unseat_lab.processes import free_port

CONFIGURATION = "unseat-lab"
_PATHS = {"pods": "steer", "pods/eviction": "evict"}


def register_webhook(client: Client, folder: Path, resource: str = "pods") -> list[str]:
    """Has the API server call a webhook for each new pod, or eviction. Returns the flags for an evictor to serve it."""
    address, (certificate, key) = f"127.0.0.1:{free_port()}", self_signed()
    (folder / "tls.crt").write_bytes(certificate)
    (folder / "tls.key").write_bytes(key)
    webhook = {
        "name": f"{_PATHS[resource]}.unseat.lab",
        "clientConfig": {"url": f"https://{address}/{_PATHS[resource]}", "caBundle": b64encode(certificate).decode()},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}],
        "admissionReviewVersions": ["v1"],
        "failurePolicy": "Ignore",
        "sideEffects": "NoneOnDryRun",
        "reinvocationPolicy": "IfNeeded",
        "timeoutSeconds": 10,
    }
    version = "admissionregistration.k8s.io/v1"
    client.create(manifest(version, "MutatingWebhookConfiguration", CONFIGURATION, webhooks=[webhook]))
    return [f"--webhook-address={address}", f"--webhook-cert-dir={folder}"]
