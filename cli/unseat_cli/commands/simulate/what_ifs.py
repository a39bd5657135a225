"""Each what-if as it was typed, and what it means for this cluster."""

from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

from unseat.cluster.state import Cluster
from unseat_cli.commands.simulate.wording import number
from unseat_sim.run.scaling import Scaling
from unseat_sim.run.what_if import WhatIf, nodes_in, nodes_named


class Explained(NamedTuple):
    flag: str
    meaning: str
    comes_first: bool = True  # it changes the cluster before the policy begins


def explained(args: Namespace, what_if: WhatIf, cluster: Cluster) -> list[Explained]:
    """`cluster` is as in the snapshot."""
    settings = (
        Explained(f"--set {key}={value}", f"The policy's unseat.{key} is taken to be {value}.", False)
        for key, value in args.set
    )
    scalings = [*what_if.scale, *(each for step in what_if.steps for each in step.scalings)]
    return [*_of_nodes(what_if, cluster), *map(_of_scaling, scalings), *settings]


def _of_nodes(what_if: WhatIf, cluster: Cluster) -> Iterator[Explained]:
    at_once = not what_if.lose_afterwards
    for text in what_if.cordon:
        nodes = _nodes(nodes_named(cluster, "--cordon", text), text)
        yield Explained(f"--cordon {text}", f"Cordons {nodes}, so that no new pod goes there.")
    for zone in what_if.lose_zones:
        nodes = _nodes(nodes_in(cluster, zone))
        yield Explained(f"--lose-zone {zone}", f"Removes the zone's {nodes} at once, pods and all.", at_once)
    for text in what_if.lose_nodes:
        nodes = _nodes(nodes_named(cluster, "--lose-node", text), text)
        yield Explained(f"--lose-node {text}", f"Removes {nodes} at once, pods and all.", at_once)
    if what_if.lose_afterwards:
        yield Explained(
            "--lose-afterwards", "That loss comes once the policy is done. All other figures are from before it.", False
        )
    for like, count in what_if.add_nodes:
        meaning = f"Adds {number(count, 'empty node')} with the size, labels, taints and DaemonSet pods of {like}."
        yield Explained(f"--add-nodes {like}={count}", meaning)


def _of_scaling(scaling: Scaling) -> Explained:
    what, _, time = scaling.text.partition("@")
    workloads = what.rpartition("=")[0] or "every workload"
    workloads = f"every workload in {workloads[:-2]}" if workloads.endswith("/*") else workloads
    meaning = f"Scales {workloads}{'' if scaling.stateful_sets else ', except StatefulSets,'}"
    meaning += f" to {100 * scaling.factor:g}% of its replicas in the snapshot{f', at {time}' if time else ''}."
    return Explained(f"--scale {scaling.text}", meaning, not time)


def _nodes(names: list[str], typed: str = "") -> str:
    """With an example, unless the flag has their names."""
    example = "" if min(names) in typed else f" ({'such as ' * (len(names) > 1)}{min(names)})"
    return number(len(names), "node") + example
