"""`unseat watcher`, `planner`, `evictor` and `run`. Each imports only the services that it runs."""

import logging
import math
import os
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

import anyio
from prometheus_client import Gauge

from unseat.base.errors import InputError, Unfinished
from unseat.bus import Connect
from unseat.policy.load import load_policy
from unseat.policy.rules import Policy
from unseat.runtime import memory
from unseat.runtime.endpoints import Https
from unseat.runtime.logs import start_logging
from unseat.runtime.process import Service, serve
from unseat_cli.commands.services.https import https_from
from unseat_cli.commands.services.once import until_done
from unseat_cli.commands.services.reloading import PolicyFile, Rebuilt
from unseat_cli.flags import upstream
from unseat_cli.flags.bus import connector
from unseat_cli.flags.common import DEFAULT_INTERVAL

if TYPE_CHECKING:
    from unseat.kube.api import Api
    from unseat.kube.lease import Lease
    from unseat_evictor.adapters.webhook import Webhook
    from unseat_evictor.dry_run import DryRun
    from unseat_evictor.service import Evictor

_BUILD = Gauge(
    "descheduler_build_info",
    "Always 0; the labels give the version",
    ["GoVersion", "AppVersion", "DeschedulerVersion", "GitBranch", "GitSha1"],
)
log = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    start_logging(logging.DEBUG if args.v >= 4 else logging.INFO, args.logging_format)
    for remark in upstream.remarks(args):
        log.warning("%s", remark)
    path = args.policy_config_file
    policy = load_policy(path, partial(log.warning, "%s")) if path else None
    connect, https, release = connector(args), https_from(args), version("unseat")
    _BUILD.labels("", release, f"unseat-{release}", "", "")
    memory.prepare()

    async def main() -> int:
        async with AsyncExitStack() as stack:
            process = await Process(args, connect).assemble(policy, stack)
            await serve(process.services, args.http_address, https, not args.disable_metrics, process.until)
        return process.exit_code

    if code := anyio.run(main, backend_options={"use_uvloop": True}):  # waking up is most of what a service does
        raise Unfinished(code)


class Process:
    """The services that the flags ask for, and what ends them."""

    def __init__(self, args: Namespace, connect: Connect) -> None:
        self._args, self._connect = args, connect
        self.services: list[Service] = []
        self.until: Callable[[], Awaitable[None]] = anyio.sleep_forever
        self.exit_code = 0

    async def assemble(self, policy: Policy | None, stack: AsyncExitStack) -> "Process":
        args, api = self._args, None
        wanted = {"watcher", "planner", "evictor"} if args.command == "run" else {args.command}
        file = PolicyFile(args.policy_config_file, policy) if policy else None
        self.services += [file] if file else []
        # A planner and a dry run hold no credentials.
        if "watcher" in wanted or ("evictor" in wanted and not args.dry_run):
            from unseat.kube.api import connect

            api = await stack.enter_async_context(connect(args.kubeconfig))
        if api and "watcher" in wanted:
            self._add_watcher(api, file)
        if file and "planner" in wanted:
            from unseat_planner.service import Planner

            self.services.append(Rebuilt(file, lambda policy: Planner(policy, self._connect, args.cluster)))
        if file and "evictor" in wanted:
            self._add_evictor(None if args.dry_run else api, file, stack)
        return self

    def _add_watcher(self, api: "Api", file: PolicyFile | None) -> None:
        from unseat_watcher.service import Watcher

        lease = self._lease(api, "watcher") if self._args.nats_url else None
        watcher = Watcher(
            api, self._connect, lease, file.policy if file else None, self._args.cluster_autoscaler_namespace
        )
        if file:  # it reads the policy at each poll, and a new one would list the whole cluster again
            file.listeners.append(watcher.set_policy)
        self.services.append(watcher)

    def _add_evictor(self, api: "Api | None", file: PolicyFile, stack: AsyncExitStack) -> None:
        from unseat_evictor.state.config import EvictorConfig

        args = self._args
        once = args.command == "run" and (args.once or not args.descheduling_interval)
        window = args.descheduling_interval or DEFAULT_INTERVAL
        config = partial(
            EvictorConfig,
            window=max(window, args.once_timeout) if once else window,  # the policy's limits hold for the whole run
            background=upstream.in_background(args),
            cluster=args.cluster,
            created_by=time.time() if once else math.inf,
        )
        lease = self._lease(api, "evictor") if api else None
        settings = file.policy.settings
        needed_by = "steering" if settings.steering else "surgeOnEviction" if settings.surge_on_eviction else ""
        webhook = self._add_webhook(needed_by if api else "")

        def build(policy: Policy) -> "Evictor | DryRun":
            if api and lease:
                from unseat_evictor.service import Evictor

                return Evictor(config(policy), api, self._connect, lease, webhook)
            from unseat_evictor.dry_run import DryRun

            return DryRun(config(policy), self._connect)

        def not_ready() -> str | None:
            if lease and not lease.held:
                return lease.readiness.reason or f"the evictor's Lease is held by {lease.holder or 'another'}"
            return next(filter(None, (service.not_ready() for service in self.services)), None)

        async def single_run() -> None:
            self.exit_code = await until_done(lambda: evictor.service.status, not_ready, args.once_timeout)

        evictor = Rebuilt(file, build)
        self.services.append(evictor)
        stack.push_async_callback(lambda: evictor.service.stop())  # not at a new policy, which only rebuilds it
        if once:
            self.until = single_run

    def _add_webhook(self, needed_by: str) -> "Webhook | None":
        args = self._args
        if not (needed_by or args.webhook_address or args.webhook_cert_dir):
            return None
        if not (args.webhook_address and args.webhook_cert_dir):
            what = f"unseat.{needed_by}" if needed_by else "the webhook"
            raise InputError(f"{what} needs both --webhook-address and --webhook-cert-dir")
        from unseat_evictor.adapters.webhook import Webhook

        files = os.path.join(args.webhook_cert_dir, "tls.crt"), os.path.join(args.webhook_cert_dir, "tls.key")
        webhook = Webhook(Https(args.webhook_address, files), self._connect, args.cluster)
        self.services.append(webhook)
        return webhook

    def _lease(self, api: "Api", service: str) -> "Lease":
        from unseat.kube.lease import EVICTOR_OF, Lease, lease_name

        args, evictor = self._args, service == "evictor"
        return Lease(
            api,
            (evictor and args.leader_elect_resource_name) or lease_name(args.cluster, service),
            args.leader_elect_lease_duration,
            args.leader_elect_resource_namespace,
            {EVICTOR_OF: args.cluster} if evictor else {},
        )
