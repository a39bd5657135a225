"""The flags of `explain`, `status`, `pause`, `resume`, `lift-holds` and `webhook-certificate`."""

from argparse import ArgumentParser

from unseat_cli.flags import values
from unseat_cli.flags.bus import add_bus_flags, add_cluster_flag
from unseat_cli.flags.common import AddCommand, add_cluster_source, add_kubeconfig, add_output, add_policy


def add_operating(command: AddCommand) -> None:
    explain = command("explain", "explain", "Say why a pod was evicted, or why it has not been.")
    purpose = "NAMESPACE/POD, NAMESPACE/KIND/NAME, or with -n as for kubectl: POD, KIND/NAME or KIND NAME"
    explain.add_argument("subject", metavar="WHAT", nargs="+", help=purpose)
    explain.add_argument("-n", "--namespace", type=values.namespace, help="the namespace, unless WHAT names it")
    add_policy(explain, required=False)
    add_cluster_source(explain)
    add_output(explain)
    add_bus_flags(explain, required=False)

    status = command("status", "status", "Show who leads, what waits, and what is moving.")
    _add_lease_flags(status)
    add_bus_flags(status, required=False)

    for name, purpose in (("pause", "Stop evictions at once."), ("resume", "Let evictions go on after a pause.")):
        parser = command(name, "pause", purpose)
        _add_lease_flags(parser)
        add_cluster_flag(parser)

    lift = command("lift-holds", "lift_holds", "Remove unseat's hold taints and scheduling gates.")
    add_kubeconfig(lift)
    add_cluster_flag(lift)
    add_output(lift)

    _add_webhook_certificate(command)


def _add_webhook_certificate(command: AddCommand) -> None:
    purpose = "Keep the steering webhook's certificate valid and trusted, until stopped."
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
    add_output(parser)
