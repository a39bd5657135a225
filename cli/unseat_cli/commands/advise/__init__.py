"""`unseat advise`."""

import json
import os
import time
from argparse import Namespace

import msgspec

from unseat.base.errors import InputError, Unavailable
from unseat.cluster.state import Cluster
from unseat.policy.load import load_policy
from unseat.policy.rules import Policy
from unseat.policy.write import as_mapping
from unseat_cli.commands.advise.blockers import Blockers
from unseat_cli.commands.advise.policy_file import write_policy
from unseat_cli.commands.advise.recommendation import Recommendation, needs, packing_rule, recommend, sparing
from unseat_cli.commands.advise.report import Advice
from unseat_cli.commands.advise.risks import find_risks
from unseat_cli.commands.advise.screen import screen
from unseat_cli.commands.advise.trials import Trials
from unseat_cli.commands.explain.model import Model
from unseat_cli.commands.simulate import simulate
from unseat_cli.commands.simulate.subject import Subject
from unseat_cli.commands.simulate.wording import Run
from unseat_cli.output.terminal import collected_warnings, progress, warn
from unseat_cli.readers.cluster import load_cluster
from unseat_sim.run.what_if import WhatIf


def run(args: Namespace) -> None:
    now = int(time.time()) if args.now is None else args.now
    _check_destination(args)
    with collected_warnings() as warnings:
        given = _given_policy(args)
        cluster = load_cluster(args, recommend(given).policy, name_gaps=True)
        if args.namespace and not cluster.in_namespace(args.namespace):
            warn(f"the namespace {args.namespace} has no pods")
    advice = _advise(args, given, cluster, now)
    if args.write_policy:
        write_policy(args.write_policy, advice)
    if args.output == "json":
        print(json.dumps(_as_json(advice, warnings), indent=2))
    elif args.output == "html":
        from unseat_cli.commands.advise.page import advice_page

        print(advice_page(advice, Subject.of(cluster, now, warnings)))
    else:
        print(screen(advice, args.write_policy, wide=args.output == "wide"))


def _advise(args: Namespace, given: Policy | None, cluster: Cluster, now: float) -> Advice:
    (policy, choices), forecast = _without_outages(args, recommend(given), cluster, now)
    with progress("Looking for what is in the way") as tell:
        trials = Trials(Model(policy, cluster, now, args.descheduling_interval), forecast, args.trials)
        blockers = Blockers(trials, args.namespace)
        blockers.try_remedies(tell)
    return Advice(
        policy=as_mapping(policy.document),
        based_on=given.origin if given else None,
        choices=choices,
        needs=needs(cluster),
        run=forecast,
        blockers=blockers.tried(),
        untried=blockers.untried(),
        risks=find_risks(cluster, now, args.namespace),
        namespace=args.namespace,
    )


def _without_outages(
    args: Namespace, recommended: Recommendation, cluster: Cluster, now: float
) -> tuple[Recommendation, Run]:
    """Simulates the policy. An annotation lifts `lastPod`, so packing is kept out of where it took a workload down."""
    packer = packing_rule(recommended.policy).strategy
    while True:
        forecast = simulate(args, recommended.policy, Cluster(cluster.objects()), WhatIf(), now, args.seed)
        moves, outages = forecast.outcome.moves, forecast.outcome.outages
        packed = {(each.pod.partition("/")[0], each.workload) for each in moves if each.strategy == packer}
        harmed = {each.namespace for each in outages if (each.namespace, each.workload) in packed}
        if not harmed or (safer := sparing(recommended, harmed)).policy.hash == recommended.policy.hash:
            return recommended, forecast
        recommended = safer


def _check_destination(args: Namespace) -> None:
    """Before the work, which may take minutes."""
    if not (path := args.write_policy):
        return
    if path == "-":
        raise InputError("--write-policy -: name a file; -o json has the policy too")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"--write-policy {path}: name a file in a folder that exists")
    inputs = filter(os.path.exists, filter(None, [args.policy_config_file, *(args.snapshot or ())]))
    if os.path.exists(path) and any(os.path.samefile(path, each) for each in inputs):
        raise InputError(f"--write-policy {path}: that file is read as input, and would be lost; name another")


def _given_policy(args: Namespace) -> Policy | None:
    if args.policy_config_file:
        return load_policy(args.policy_config_file, warn)
    return None if args.snapshot else _installed_policy(args)


def _installed_policy(args: Namespace) -> Policy | None:
    import anyio

    from unseat.kube.api import connect
    from unseat_cli.readers.installation import NotInstalled, choose_installation, find_installations

    async def read() -> Policy | None:
        async with connect(args.kubeconfig) as api:
            try:
                return choose_installation(await find_installations(api), "default").policy()
            except NotInstalled:
                return None
            except (InputError, Unavailable) as error:
                warn(f"the advice builds on no installed policy: {error}")
                return None

    return anyio.run(read)


def _as_json(advice: Advice, warnings: list[str]) -> object:
    outcome = advice.run.outcome
    return msgspec.to_builtins(
        {
            "policy": advice.policy,
            "basedOn": advice.based_on,
            "choices": advice.choices,
            "needs": advice.needs,
            "cost": outcome.cost,
            "evictions": outcome.evictions,
            "seconds": outcome.seconds,
            "atRest": outcome.at_rest,
            "freed": outcome.freed,
            "outages": outcome.outages,
            "blockers": advice.blockers,
            "untried": advice.untried,
            "risks": advice.risks,
            "assumptions": advice.run.assumptions,
            "warnings": warnings,
        }
    )
