"""`unseat validate`."""

from argparse import Namespace

from unseat.policy.load import load_document
from unseat_cli.output.terminal import warn


def run(args: Namespace) -> None:
    file = "/dev/stdin" if args.file == "-" else args.file
    document = load_document(file, warn)
    enabled = [
        name for each in document.profiles for name in each.plugins.deschedule.enabled + each.plugins.balance.enabled
    ]
    print(f"{file} is valid, and enables {', '.join(dict.fromkeys(enabled)) or 'no strategy'}")
