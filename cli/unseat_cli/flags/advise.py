"""The flags of `advise`."""

import re
from argparse import ArgumentTypeError

from unseat_cli.flags import values
from unseat_cli.flags.common import AddCommand, add_cluster_source, add_policy
from unseat_cli.flags.simulate import default_assumptions


def add_advise(command: AddCommand) -> None:
    purpose = "Say what could be saved, with which policy, and who is in the way, changing nothing."
    parser = command("advise", "advise", purpose)
    add_policy(parser, required=False, default="the installed one, if there is one; the advice builds on it")
    add_cluster_source(parser)
    add = parser.add_argument
    purpose = "table, the default, is one screen; wide lists every blocker and risk"
    add("-o", "--output", choices=("table", "wide", "json", "html"), default="table", help=purpose)
    purpose = "save the recommended policy, with a comment on each choice"
    add("--write-policy", metavar="FILE", type=values.file, help=purpose)
    add("-n", "--namespace", type=values.namespace, help="only this namespace's blockers and risks")
    purpose = "try this many remedies at most (default: from 3 on a large cluster to 100 on a small one)"
    add("--trials", metavar="COUNT", type=_count, help=purpose)
    parser.set_defaults(**default_assumptions())


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)
