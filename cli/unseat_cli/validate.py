"""`unseat validate`."""

from argparse import Namespace

from unseat.policy.load import load_document
from unseat_cli.terminal import warn


def run(args: Namespace) -> None:
    document = load_document(args.file, warn)
    enabled = [
        name for each in document.profiles for name in each.plugins.deschedule.enabled + each.plugins.balance.enabled
    ]
    print(f"{args.file} is valid, and enables {', '.join(dict.fromkeys(enabled)) or 'no strategy'}")
