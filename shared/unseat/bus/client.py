"""The NATS client library, with two of its private methods replaced."""

from collections.abc import Callable, Mapping

from nats import errors
from nats.aio import client
from nats.aio.subscription import Subscription

CLIENT_ERRORS = (errors.Error, OSError, RuntimeError)  # the last is uvloop's, for a write after a reset
Headers = Mapping[str, str] | None
Handler = Callable[[str, str, bytes, Headers], None]  # subject, reply subject, payload, headers


class Client(client.Client):
    def __init__(self) -> None:
        super().__init__()
        self._handlers: dict[int, Handler] = {}

    async def listen(self, inbox: str, handler: Handler) -> Subscription:
        """Subscribes to a new inbox. The handler is called while the socket is read, so it must not wait."""
        subscription = await self.subscribe(inbox)
        self._handlers[subscription._id] = handler
        return subscription

    async def stop_listening(self, subscription: Subscription) -> None:
        del self._handlers[subscription._id]
        await subscription.unsubscribe()

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        """The library would pass each message through a queue and a task, which costs as much as applying an event."""
        if not (handler := self._handlers.get(sid)):
            return await super()._process_msg(sid, subject, reply, data, headers)
        try:
            handler(subject.decode(), reply.decode(), data, await self._process_headers(headers) if headers else None)
        except Exception as error:  # as the library does, or one stray message would end all reading
            await self._error_cb(error)

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        """If its last write fails, the library gives up halfway: it neither ends its tasks nor reports the loss."""
        try:
            await super()._close(status, do_cbs)
        except CLIENT_ERRORS:
            self._pending, self._pending_data_size, self._status = [], 0, Client.DISCONNECTED
            await super()._close(status, do_cbs)
