"""An entry of the log, as a service's deciding code receives it."""

from typing import NamedTuple

from msgspec.structs import replace

from unseat.model import AnyObject, Pod
from unseat.protocol.messages import LogMessage


class Update(NamedTuple):
    """If the message is an event, the service's copy of the cluster has already taken it."""

    sequence: int
    message: LogMessage
    old: AnyObject | None  # the object that an event replaced, as `replaced_version` gives it
    live: bool  # published after this reader started, so not a replay


def replaced_version(old: AnyObject | None, new: AnyObject) -> AnyObject | None:
    """`old`, unless only a pod's deletion cost has changed. No plan depends on that, so it then counts as `new`."""
    if isinstance(old, Pod) and isinstance(new, Pod) and _cost_of(old) != _cost_of(new):
        return new if replace(old, **_cost_of(new)) == new else old
    return old


def _cost_of(pod: Pod) -> dict[str, object]:
    return {"deletion_cost": pod.deletion_cost, "states_zero_cost": pod.states_zero_cost, "hint": pod.hint}
