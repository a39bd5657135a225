"""NATS as the services see it: ordered and stored, but slow, lossy and forgetful on demand."""

from contextlib import asynccontextmanager
from itertools import zip_longest

from tests.faults.clock import SURROUNDINGS, resolve
from unseat.base.errors import Unavailable
from unseat.bus import Entry, stream_of
from unseat.bus.inbox import Inbox

_PATIENCE_SECONDS = 5
_SILENCE_SECONDS = 4
DUPLICATE_WINDOW_SECONDS = 35  # shorter than the real one, and still longer than any delay on the wire


class Server:
    def __init__(self, loop, weather):
        self.loop, self.weather = loop, weather
        self.connections, self.down_until, self.frozen_until = [], 0, 0
        self.on_stored = lambda process, name, data: None
        self.lose_storage()

    def lose_storage(self):
        self.log, self.oldest, self.records, self.snapshots = [], 1, {}, {}
        self.decisions, self._ids = [], {}

    def freeze(self, seconds):
        """What is sent meanwhile arrives afterwards, although its sender has given up."""
        self.frozen_until = self.loop.now + seconds

    def restart(self, seconds):
        """It forgets the ids of messages, as after an outage that outlasts the duplicate window."""
        self.down_until, self._ids = self.loop.now + seconds, {}
        for connection in self.connections:
            connection.cut()

    def trim(self):
        self.oldest = len(self.log) + 1

    def connector(self, process):
        @asynccontextmanager
        async def connect():
            if self.loop.now < self.down_until:
                raise Unavailable("NATS refuses the connection")
            connection = Connection(self, process)
            self.connections.append(connection)
            try:
                yield connection
            finally:  # what it has sent is still on its way
                self.loop.after(connection.busy_until - self.loop.now + 0.001, self.connections.remove, connection)

        return connect

    def entries(self, stream):
        return self.log if stream == "log" else self.decisions

    def bounds(self, stream):
        return self.oldest if stream == "log" else 1, len(self.entries(stream))

    def append(self, process, subject, data, message_id):
        if message_id:
            if self.loop.now < self._ids.get(message_id, 0):
                return
            self._ids[message_id] = self.loop.now + DUPLICATE_WINDOW_SECONDS
        entries = self.entries(stream_of(subject))
        entries.append(Entry(len(entries) + 1, subject, data))
        self.on_stored(process, subject, data)

    def wake_readers(self):
        for connection in self.connections:
            for feed in connection.feeds:
                feed.wake()


class Feed:
    """Carries the log to one reader."""

    def __init__(self, server, process, after):
        self.server, self.process, self.sent = server, process, after
        self.inbox, self.under_way, self.open = Inbox(after), False, True

    def wake(self):
        if self.open and not self.under_way and self.sent < len(self.server.log):
            self.under_way = True
            entries = self.server.log[max(self.sent, self.server.oldest - 1) :]
            self.sent = len(self.server.log)
            self.server.loop.after(self.server.weather.delay("read", self.process), self._deliver, entries)

    def _deliver(self, entries):
        weather = self.server.weather
        for entry in entries if self.open else ():
            if not weather.strikes("lose a delivery"):
                self.inbox.deliver(entry)
            if weather.strikes("repeat a delivery"):
                self.inbox.deliver(entry)
        if self.inbox.last < self.sent:
            self.server.loop.after(_SILENCE_SECONDS, self.inbox.fail, "the stream has gone on without its reader")
        self.under_way = False
        self.wake()


class Connection:
    def __init__(self, server, process):
        self._server, self._process, self._loop, self._weather = server, process, server.loop, server.weather
        self.feeds, self.busy_until, self._is_cut = [], 0, False

    def cut(self):
        self._is_cut = True
        for feed in self.feeds:
            feed.open = False
            feed.inbox.fail("the connection was lost")

    async def _request(self, act):
        """Requests arrive in the order in which they were sent."""
        if self._is_cut or self._process.dead:
            raise Unavailable("the connection was lost")
        loop, reply = self._loop, self._loop.create_future()
        arrival = max(loop.now, self._server.frozen_until) + self._weather.delay("write", self._process)
        self.busy_until = max(self.busy_until, arrival)
        if self.busy_until > loop.now + _PATIENCE_SECONDS:
            loop.after(_PATIENCE_SECONDS, resolve, reply, Unavailable("NATS does not answer"))
        loop.call_at(self.busy_until, self._arrive, act, reply, context=SURROUNDINGS)
        return await reply

    def _arrive(self, act, reply):
        if self._is_cut:
            return resolve(reply, Unavailable("the connection was lost"))
        silence = Unavailable("NATS does not answer")
        outcome = silence if self._weather.strikes("lose a request") else act()
        if isinstance(outcome, Unavailable) or self._weather.strikes("lose an acknowledgement"):
            return self._loop.after(_PATIENCE_SECONDS, resolve, reply, silence)
        return resolve(reply, outcome)

    async def publish(self, messages, ids=()):
        def store():
            outcome = None
            for (subject, data), message_id in zip_longest(messages, ids):
                if self._weather.strikes("lose a message"):
                    outcome = Unavailable()
                    continue
                self._server.append(self._process, subject, data, message_id)
                if self._weather.strikes("repeat a message"):
                    self._server.append(self._process, subject, data, message_id)
            self._server.wake_readers()
            return outcome

        await self._request(store)

    async def bounds(self, stream="log"):
        return await self._request(lambda: self._server.bounds(stream))

    @asynccontextmanager
    async def read(self, after, stream="log"):
        feed = Feed(self._server, self._process, after)
        if after > (await self.bounds())[1]:
            feed.inbox.fail("the stream ends before its reader")
        self.feeds.append(feed)
        feed.wake()
        try:
            yield feed.inbox
        finally:
            feed.open = False
            self.feeds.remove(feed)

    async def scan(self, after, stream="log"):
        yield await self._request(lambda: self._server.entries(stream)[after:])

    async def record(self, key):
        return await self._request(lambda: self._server.records.get(key))

    async def records(self, group):
        def select():
            stored = self._server.records.items()
            return {key.partition(".")[2]: value for key, value in stored if key.startswith(f"{group}.")}

        return await self._request(select)

    async def set_record(self, key, value):
        def store():
            if value is None:
                self._server.records.pop(key, None)
            else:
                self._server.records[key] = value
            self._server.on_stored(self._process, key, value)

        await self._request(store)

    async def snapshot(self, name):
        if (data := await self._request(lambda: self._server.snapshots.get(name))) is None:
            raise Unavailable(f"the snapshot {name} is gone")
        return data

    async def has_snapshot(self, name):
        return await self._request(lambda: name in self._server.snapshots)

    async def add_snapshot(self, name, data, pointer=None):
        await self._request(lambda: self._server.snapshots.update({name: data}))
