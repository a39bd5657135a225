"""`unseat validate`."""

from argparse import Namespace

from unseat.policy.load import load_document
from unseat.policy.rules import Policy
from unseat.policy_warnings import default_warnings
from unseat_cli.output.terminal import warn


def run(args: Namespace) -> None:
    file = "/dev/stdin" if args.file == "-" else args.file
    document = load_document(file, warn)
    for warning in default_warnings(Policy(document)):
        warn(f"{file}: {warning}")
    enabled = [
        name for each in document.profiles for name in each.plugins.deschedule.enabled + each.plugins.balance.enabled
    ]
    print(f"{file} is valid, and enables {', '.join(dict.fromkeys(enabled)) or 'no strategy'}")
