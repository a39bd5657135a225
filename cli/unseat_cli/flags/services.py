"""The flags of `watcher`, `planner`, `evictor` and `run`."""

from argparse import ArgumentTypeError
from urllib.parse import urlsplit

from unseat_cli.flags import values
from unseat_cli.flags.common import AddCommand, add_interval, add_kubeconfig, add_policy, add_switch

_PURPOSES = {
    "watcher": "Publish the cluster's changes to NATS.",
    "planner": "Turn changes into intents to evict.",
    "evictor": "Check intents, and evict at a safe pace.",
    "run": "Run all three services in one process.",
}


def _nats_url(text: str) -> str:
    urls = [url if "://" in url else f"nats://{url}" for url in map(str.strip, text.split(","))]
    try:
        valid = all(url.scheme in ("nats", "tls") and url.hostname and url.port != 0 for url in map(urlsplit, urls))
    except ValueError:
        valid = False
    if not valid:  # it may hold a password, so it is not repeated
        raise ArgumentTypeError("write it like nats://HOST:4222 or tls://USER:PASSWORD@HOST:4222")
    return ",".join(urls)


def add_services(command: AddCommand) -> None:
    for name, purpose in _PURPOSES.items():
        parser = command(name, "services", purpose)
        add_policy(parser, required=name != "watcher")
        if name != "planner":
            add_kubeconfig(parser)
        if name in ("evictor", "run"):
            add_interval(parser)
            add_switch(parser, "--dry-run", "publish verdicts, and evict nothing")
        parser.add_argument("--nats-url", metavar="URL", type=_nats_url, required=name != "run")
        parser.add_argument("--cluster", type=values.cluster, default="default")
        purpose = "serve /healthz, /readyz and /metrics"
        parser.add_argument("--http-address", metavar="HOST:PORT", type=values.address, help=purpose)
