"""What the strategies that read a pod's status have in common."""

from collections.abc import Iterable

from unseat.model import ContainerState, Pod


def containers(pod: Pod, init: bool, ephemeral: bool = False) -> list[ContainerState]:
    """The states of the pod's main containers, and of its init and ephemeral ones if asked for."""
    wanted = {"main": True, "init": init, "ephemeral": ephemeral}
    return [each for each in pod.containers if wanted[each.role]]


def reasons(pod: Pod, states: Iterable[ContainerState]) -> set[str]:
    """The pod's status reason, and why any of these containers is waiting or terminated."""
    return {pod.reason, *(reason for each in states for reason in (each.waiting, each.terminated))} - {""}


def exit_code(states: Iterable[ContainerState], wanted: list[int]) -> int | None:
    return next((each.exit_code for each in states if each.exit_code in wanted), None)
