"""Pods that should be on their way out, and whether their room can be counted on."""

from collections.abc import Mapping

from unseat.model import Pod
from unseat.scheduling.layout import Layout
from unseat_planner.view import dependencies
from unseat_planner.view.view import View


def vacated(view: View, layout: Layout) -> Layout:
    """What a Pending pod meets once the pods that are on their way out have gone, but for those `keeping_room`."""
    later = layout.vacated()
    if not (keeping := keeping_room(view)):
        return later
    return Layout(view.cluster, later.leaving, later.gone - keeping, later.booked, later.held)


def keeping_room(view: View) -> frozenset[str]:
    """The UIDs of pods that should be on their way out, but whose room nothing may count on."""
    stuck = stuck_terminating(view)
    return view.denied.union(stuck) if stuck else view.denied


def stuck_terminating(view: View) -> Mapping[str, Pod]:
    """By UID, the pods that still hold room well after their grace period."""

    def find() -> dict[str, Pod]:
        view.depend_on(dependencies.POD_PLACEMENT)
        timeout, pods = view.policy.settings.move_timeout, view.cluster.terminating.items()
        return {uid: pod for uid, pod in pods if pod.node and view.has_reached(pod.stuck_at(timeout))}

    return view.cached("stuck terminating", find)


def may_not_stop(view: View, pod: Pod) -> bool:
    """Whether a pod of the same owner or node is stuck terminating, so that this one may well get stuck too."""

    def find() -> set[str]:
        return {key for each in stuck_terminating(view).values() for key in (each.owner_uid, each.node)}

    return not view.cached("owners and nodes of stuck pods", find).isdisjoint((pod.owner_uid, pod.node))
