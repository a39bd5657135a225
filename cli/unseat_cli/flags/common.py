"""Flags that several commands share."""

from argparse import Action, ArgumentParser, Namespace, _ActionsContainer
from typing import Any, Protocol

from unseat.kube.choice import Kubeconfig
from unseat_cli.flags import values
from unseat_cli.flags.repeats import Once
from unseat_cli.output.terminal import default_output

DEFAULT_INTERVAL = 300


class AddCommand(Protocol):
    def __call__(self, name: str, module: str, purpose: str) -> ArgumentParser:
        """The command will call `unseat_cli.commands.<module>.run(args)`."""


def add_switch(parser: _ActionsContainer, flag: str, purpose: str, default: bool | None = False) -> None:
    """On when it stands alone, and also spelt as in Go: `--dry-run=true`, `--dry-run=false`."""
    parser.add_argument(flag, nargs="?", const=True, default=default, type=values.boolean, metavar="BOOL", help=purpose)


def add_policy(parser: ArgumentParser, required: bool = True, default: str = "") -> None:
    """`default` says what is used without the flag."""
    purpose = "a DeschedulerPolicy, or its ConfigMap" + (f" (default: {default})" if default else "")
    parser.add_argument("--policy-config-file", metavar="FILE", type=values.file, required=required, help=purpose)


class SetKubeconfig(Once):
    """Sets the field `const` of `args.kubeconfig`, which stays None if no flag chooses a cluster."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: object, flag: str | None = None) -> None:
        self.refuse_another(args, (self.dest, self.const), value)
        args.kubeconfig = (args.kubeconfig or Kubeconfig())._replace(**{self.const: str(value)})


def add_kubeconfig(parser: ArgumentParser, exclusive: _ActionsContainer | None = None) -> None:
    """`--kubeconfig` goes into the group `exclusive`, if there is one."""
    purpose = "default: $KUBECONFIG, the pod's account, ~/.kube/config"
    (exclusive or parser).add_argument(
        "--kubeconfig", action=SetKubeconfig, const="path", metavar="FILE", type=values.file, help=purpose
    )
    parser.add_argument(
        "--context",
        action=SetKubeconfig,
        const="context",
        dest="kubeconfig",
        metavar="NAME",
        type=values.text,
        help="the kubeconfig's context (default: the current one)",
    )


def add_interval(parser: ArgumentParser, zero_is_once: bool = False, action: type[Action] = Once) -> None:
    parser.add_argument(
        "--descheduling-interval",
        action=action,
        metavar="DURATION",
        type=values.duration if zero_is_once else values.positive_duration,
        default=DEFAULT_INTERVAL,
        help=f"the window of maxNoOfPodsToEvict* (default: 5m){'; 0 means --once' if zero_is_once else ''}",
    )


def add_autoscaler_namespace(parser: ArgumentParser) -> None:
    purpose = "where Cluster Autoscaler keeps its status (default: kube-system)"
    parser.add_argument("--cluster-autoscaler-namespace", metavar="NAME", type=values.namespace, help=purpose)


class _Now(Once):
    """Stores the time as `now`, and the zone that it was written in as `now_zone`."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        super().__call__(parser, args, value.timestamp(), flag)
        args.now_zone = value.tzinfo


def add_cluster_source(parser: ArgumentParser) -> None:
    """For a single look at a cluster, live or saved."""
    source = parser.add_mutually_exclusive_group()
    add_kubeconfig(parser, source)
    purpose = "the output of kubectl get or cluster-info dump, or a support bundle's folder; - is standard input"
    purpose += "; may be repeated"
    source.add_argument("--snapshot", metavar="FILE", type=values.file, action="append", help=purpose)
    purpose = "take this as the present, for ages and windows, such as 2026-06-01T12:00:00Z"
    parser.add_argument("--now", metavar="TIME", type=values.moment, action=_Now, help=purpose)
    add_autoscaler_namespace(parser)
    add_interval(parser)


def add_output(parser: ArgumentParser, wide: bool = False) -> None:
    """`wide` is for a command whose table groups like rows."""
    if wide:
        purpose = "table groups like rows, and wide gives every row; default: table on a terminal, and wide in a pipe"
        parser.add_argument("-o", "--output", choices=("table", "wide", "json"), default=default_output(), help=purpose)
    else:
        parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="default: table")
