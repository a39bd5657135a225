"""`unseat validate`."""

from argparse import Namespace

from unseat.policy.load import load_document
from unseat.policy.rules import unbuilt
from unseat_cli.main import warn


def run(args: Namespace) -> None:
    document = load_document(args.file, warn)
    for name in unbuilt(document):
        warn(f"{args.file}: {name} is not built yet, so the services, run and plan refuse this policy")
    enabled = [
        name for each in document.profiles for name in each.plugins.deschedule.enabled + each.plugins.balance.enabled
    ]
    print(f"{args.file} is valid, and enables {', '.join(dict.fromkeys(enabled)) or 'no strategy'}")
