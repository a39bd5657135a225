"""`unseat validate`."""

from argparse import Namespace

from unseat.policy.load import load_policy
from unseat.rules.default_warnings import default_warnings
from unseat_cli.output.terminal import warn


def run(args: Namespace) -> None:
    file = "/dev/stdin" if args.file == "-" else args.file
    policy = load_policy(file, warn)
    for warning in default_warnings(policy):
        warn(f"{file}: {warning}")
    profiles = policy.document.profiles
    enabled = [name for each in profiles for name in each.plugins.deschedule.enabled + each.plugins.balance.enabled]
    print(f"{file} is valid, and enables {', '.join(dict.fromkeys(enabled)) or 'no strategy'}")
