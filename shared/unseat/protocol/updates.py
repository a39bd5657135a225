"""An entry of the log, as a service's deciding code receives it."""

from typing import NamedTuple

from unseat.model import AnyObject
from unseat.protocol.messages import LogMessage


class Update(NamedTuple):
    """If the message is an event, the service's copy of the cluster has already taken it."""

    sequence: int
    message: LogMessage
    old: AnyObject | None  # the object that an event replaced
    live: bool  # published after this reader started, so not a replay
