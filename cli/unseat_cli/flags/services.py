"""The flags of `watcher`, `planner`, `evictor` and `run`."""

from argparse import SUPPRESS

from unseat_cli.flags import upstream, values
from unseat_cli.flags.bus import add_bus_flags
from unseat_cli.flags.common import (
    AddCommand,
    SetKubeconfig,
    add_autoscaler_namespace,
    add_interval,
    add_kubeconfig,
    add_policy,
    add_switch,
)
from unseat_cli.flags.repeats import Once

_PURPOSES = {
    "run": "Run all three services in one process.",
    "watcher": "Publish the cluster's changes to NATS.",
    "planner": "Turn changes into intents to evict.",
    "evictor": "Check intents, and evict at a safe pace.",
}


def add_services(command: AddCommand) -> None:
    for name, purpose in _PURPOSES.items():
        parser, evicts = command(name, "services.start", purpose), name in ("evictor", "run")
        add_policy(parser, required=name != "watcher")
        if name != "planner":
            add_kubeconfig(parser)
            parser.add_argument(
                "--client-connection-kubeconfig",
                action=SetKubeconfig,
                const="path",
                dest="kubeconfig",
                type=values.file,
                help=SUPPRESS,
            )
        if name in ("watcher", "run"):
            add_autoscaler_namespace(parser)
        if evicts:
            add_switch(parser, "--dry-run", "publish verdicts, and evict nothing")
            add_interval(parser, zero_is_once=name == "run", action=upstream.LastInterval if name == "run" else Once)
            upstream.add_feature_gates(parser)
            purpose = "where the webhook for steering and surgeOnEviction listens"
            parser.add_argument("--webhook-address", metavar="HOST:PORT", type=values.address, help=purpose)
            purpose = "holds its tls.crt and tls.key, which are read again when they change"
            parser.add_argument("--webhook-cert-dir", metavar="DIR", type=values.file, help=purpose)
        if name == "run":
            add_switch(parser, "--once", "do all that can be done now, and exit")
            parser.add_argument(
                "--once-timeout",
                metavar="DURATION",
                type=values.positive_duration,
                default=900,
                help="how long that may take (default: 15m)",
            )
        add_bus_flags(parser, service=True, required=name != "run")
        upstream.add_serving(parser)
        if name != "planner":
            upstream.add_election(parser, evicts)
        upstream.add_logging(parser)
        upstream.add_ignored(parser)
