"""What an evictor does when its process ends: it leaves its marks to a standby, or else removes them."""

import logging
from collections.abc import Iterable

import anyio

from unseat.base.errors import Unavailable
from unseat.kube.api import Api
from unseat.kube.lease import Lease
from unseat_evictor.adapters.gates import remove_all_gates, withdraw_nomination
from unseat_evictor.adapters.giving_back import find_released, give_all_back, log_given_back
from unseat_evictor.state.effects import WithdrawNomination

_SECONDS = 20  # a pod has 30 s to stop by default
log = logging.getLogger(__name__)


async def remove_marks_unless_replaced(
    api: Api, lease: Lease, cluster: str, steers: bool, surges: bool, nominations: Iterable[WithdrawNomination]
) -> None:
    """To be called once the Lease has been given up. Holds have been lifted by then."""
    if not (steers or surges):
        return
    released: list[str] = []
    try:
        with anyio.fail_after(_SECONDS):
            if await lease.is_taken(wait=False):
                return
            if steers:  # a gate lasts only milliseconds, so it is not worth the wait for a standby
                await _remove_steering_marks(api, cluster, nominations)
            released = [pod.path for pod in await find_released(api, cluster)] if surges else []
            if not released:
                return
            log.info("waiting for a standby to take over the released pods: %s", ", ".join(released))
            if not await lease.is_taken(wait=True):
                log_given_back(await give_all_back(api, cluster))
    except (Unavailable, TimeoutError) as error:
        left = ", ".join(released) or "gated or released pods"
        log.warning("%s may be left as they are; run `unseat lift-holds`: %s", left, str(error) or "it took too long")


async def _remove_steering_marks(api: Api, cluster: str, nominations: Iterable[WithdrawNomination]) -> None:
    """It raises nothing, so that a gate that stays does not keep the other marks in place."""
    try:
        for name in await remove_all_gates(api, cluster):
            log.info("removed the scheduling gate of %s", name)
    except Unavailable as error:
        log.warning("scheduling gates may be left; run `unseat lift-holds`: %s", error)
    for nomination in nominations:
        await withdraw_nomination(api, nomination)
