"""The flags of `plan`."""

from argparse import ArgumentTypeError

from unseat.base.selectors import Selector, parse_selector
from unseat_cli.flags import values
from unseat_cli.flags.common import AddCommand, add_cluster_source, add_output, add_policy


def add_plan(command: AddCommand) -> None:
    parser = command("plan", "plan", "Show what would be evicted now, and why, changing nothing.")
    add_policy(parser, required=False, default="the Helm chart's policy")
    add_cluster_source(parser)
    add_output(parser, wide=True)
    add = parser.add_argument_group("show only some pods (the whole cluster is still planned)").add_argument
    add("-n", "--namespace", type=values.namespace, help="those of this namespace")
    add("-l", "--selector", type=_selector, help="those with these labels, such as app=web")
    add("--node", metavar="NAME", type=values.node, help="those that are on this node, or would move to it")


def _selector(text: str) -> Selector:
    try:
        return parse_selector(values.text(text))
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from error
