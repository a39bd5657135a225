"""The flags of `explain`, `status`, `pause`, `resume`, `lift-holds` and `webhook-certificate`."""

from argparse import ArgumentParser, ArgumentTypeError

from unseat_cli.flags import values
from unseat_cli.flags.bus import add_bus_flags, add_cluster_flag, span
from unseat_cli.flags.common import AddCommand, add_cluster_source, add_kubeconfig, add_output, add_policy

_LONGEST_REASON = 1000


def add_operating(command: AddCommand) -> None:
    explain = command("explain", "explain", "Say why a pod was or was not evicted, or why a node is not empty.")
    purpose = "NAMESPACE/POD, NAMESPACE/KIND/NAME, node/NAME, or with -n as for kubectl: POD, KIND/NAME or KIND NAME"
    explain.add_argument("subject", metavar="WHAT", nargs="+", help=purpose)
    explain.add_argument("-n", "--namespace", type=values.namespace, help="the namespace, unless WHAT names it")
    add_policy(explain, required=False)
    add_cluster_source(explain)
    add_output(explain, wide=True)
    add_bus_flags(explain, required=False)

    status = command("status", "status", "Show who leads, what waits, and what is moving.")
    _add_lease_flags(status)
    add_output(status, wide=True)
    add_bus_flags(status, required=False)

    for name, purpose in (("pause", "Stop evictions at once."), ("resume", "Let evictions go on after a pause.")):
        parser = command(name, "pause", purpose)
        _add_lease_flags(parser)
        add_output(parser)
        add_cluster_flag(parser)
        if name == "pause":
            _add_pause_flags(parser)

    lift = command("lift-holds", "lift_holds", "Remove unseat's holds, gates and scale-in hints, and undo its surges.")
    add_kubeconfig(lift)
    add_cluster_flag(lift)
    add_output(lift)
    purpose = "give a released pod back even where its ReplicaSet then deletes a pod that the workload needs"
    lift.add_argument("--force", action="store_true", help=purpose)

    _add_webhook_certificate(command)


def _add_pause_flags(parser: ArgumentParser) -> None:
    purpose = "end by itself after this long, such as 30m or 2d (default: last until `unseat resume`)"
    parser.add_argument("--for", dest="length", metavar="DURATION", type=_pause_length, help=purpose)
    parser.add_argument("--reason", metavar="TEXT", type=_reason, default="", help="why; `unseat status` shows it")


def _pause_length(text: str) -> float:
    if (seconds := span(text)) < 1:
        raise ArgumentTypeError("it must be at least 1s")
    return seconds


def _reason(text: str) -> str:
    if len(text) > _LONGEST_REASON:
        raise ArgumentTypeError(f"it may be {_LONGEST_REASON} characters at most")
    return text.strip().encode(errors="replace").decode()  # a terminal may pass bytes that are not UTF-8


def _add_webhook_certificate(command: AddCommand) -> None:
    purpose = "Keep the webhooks' certificate valid and trusted, until stopped."
    parser = command("webhook-certificate", "webhook_certificate", purpose)
    add_kubeconfig(parser)
    parser.add_argument("-n", "--namespace", type=values.namespace, required=True, help="of the Secret and the Service")
    for flag, purpose in (
        ("--secret", "an existing Secret, which gets tls.crt, tls.key and ca.crt"),
        ("--service", "the Service by which the API server calls the webhook"),
        ("--webhook-configuration", "the MutatingWebhookConfiguration, which gets the caBundle"),
    ):
        parser.add_argument(flag, metavar="NAME", type=values.object_name, required=True, help=purpose)
    parser.add_argument("--http-address", metavar="HOST:PORT", type=values.address, help="serves /healthz and /readyz")
    parser.add_argument("--logging-format", choices=("text", "json"), default="text", help="default: text")


def _add_lease_flags(parser: ArgumentParser) -> None:
    add_kubeconfig(parser)
    purpose = "where the evictor's Lease is (default: look in every namespace)"
    parser.add_argument("-n", "--namespace", type=values.namespace, help=purpose)
    purpose = "its name, if the evictor has --leader-elect-resource-name and has never run"
    parser.add_argument("--lease", metavar="NAME", type=values.object_name, help=purpose)
