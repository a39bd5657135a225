"""`unseat watcher`, `planner`, `evictor` and `run`."""

from argparse import Namespace
from contextlib import AsyncExitStack
from functools import partial

import anyio

from unseat.bus import Connect, jetstream
from unseat.bus.memory import MemoryBus
from unseat.policy.load import load_document
from unseat.policy.rules import Policy
from unseat.runtime.process import Service, serve, start_logging
from unseat_cli.main import warn
from unseat_evictor.dry_run import DryRun
from unseat_evictor.gate import Terms
from unseat_planner.service import Planner


def run(args: Namespace) -> None:
    path = args.policy_config_file
    policy = Policy(load_document(path, warn), path) if path else None
    start_logging()

    async def main() -> None:
        connect = partial(jetstream.connect, args.nats_url, args.cluster) if args.nats_url else MemoryBus().connect
        async with AsyncExitStack() as stack:
            await serve(await assemble(args, policy, connect, stack), args.http_address)

    anyio.run(main)


async def assemble(args: Namespace, policy: Policy | None, connect: Connect, stack: AsyncExitStack) -> list[Service]:
    wanted = {"watcher", "planner", "evictor"} if args.command == "run" else {args.command}
    services: list[Service] = []
    if policy and "planner" in wanted:
        services.append(Planner(policy, connect))
    if policy and "evictor" in wanted and args.dry_run:
        services.append(DryRun(Terms(policy, args.descheduling_interval, cluster=args.cluster), connect))
        wanted.remove("evictor")
    if wanted <= {"planner"}:
        return services

    # A planner holds no credentials, and is spared the Kubernetes client's memory too.
    from unseat.kube import api as kube
    from unseat.kube.lease import Lease
    from unseat_evictor.service import Evictor
    from unseat_watcher.service import Watcher

    api = await stack.enter_async_context(kube.connect(args.kubeconfig))
    if "watcher" in wanted:
        services.append(Watcher(api, connect, Lease(api, f"unseat-{args.cluster}-watcher") if args.nats_url else None))
    if policy and "evictor" in wanted:
        terms = Terms(policy, args.descheduling_interval, cluster=args.cluster)
        services.append(Evictor(terms, api, connect, Lease(api, f"unseat-{args.cluster}-evictor")))
    return services
