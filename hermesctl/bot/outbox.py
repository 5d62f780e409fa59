"""Every chat reply is stored, then delivered in order. Limits and outages only delay it."""

import asyncio
import hashlib
import logging
import secrets
import sqlite3
import time
from dataclasses import dataclass, field
from typing import Protocol

import msgspec

from hermesctl.bot import render
from hermesctl.commands.reply import Address, Call, Reply
from hermesctl.state.database import Database
from hermesctl.state.direct import DirectDatabase
from hermesctl.state.owners import PLATFORMS, Owners
from hermesctl.state.secrets import Secrets
from hermesctl.state.supervisor import Supervisor
from hermesctl.state.waiting import at_most

log = logging.getLogger(__name__)
KEEP_SECONDS = 14 * 86400  # how long buttons work
EDIT_INTERVAL = 3.0
_LONGEST_RETRY = 15
_LAST_CALL = 2


class Delayed(Exception):
    """Worth another try, after `seconds` if the platform says."""

    def __init__(self, seconds: float = 0) -> None:
        self.seconds = seconds


class Rejected(Exception):
    """The platform will never take this message."""


class Transport(Protocol):
    markup: render.Markup

    async def send(self, to: Address, part: render.Part, origin: object) -> str:
        """Returns the message's id. `origin` is what the platform gave with the command."""

    async def edit(self, to: Address, message: str, part: render.Part) -> None: ...


@dataclass
class _Letter:
    token: str
    to: Address
    reply: Reply
    origin: object = None
    parts_sent: int = 0
    is_edit: bool = False


@dataclass
class _Chat:
    letters: list[_Letter] = field(default_factory=list)
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    next_edit: float = 0


@dataclass(frozen=True)
class Stored:
    """What a tap or an answer stands for."""

    call: Call
    hermes_home: str


class Outbox:
    def __init__(
        self,
        database: Database,
        direct: DirectDatabase,
        owners: Owners,
        supervisor: Supervisor,
        secrets: Secrets,
    ) -> None:
        self._database, self._direct, self._owners = database, direct, owners
        self._supervisor, self._secrets = supervisor, secrets
        self._transports: dict[str, Transport] = {}
        self._chats: dict[tuple[str, str], _Chat] = {}

    async def start(self) -> None:
        """Take up what the last run left undelivered."""
        for row in await self._database.run(
            "SELECT * FROM outbox WHERE NOT delivered ORDER BY rowid"
        ):
            to = Address(row["platform"], row["chat"], row["user"])
            self._queue(_Letter(row["token"], to, _decoded(row["reply"]), None, row["parts_sent"]))
        self._supervisor.keep_running("outbox", self._prune)

    async def settle(self) -> None:
        """Before an exit, give sends a moment to end: one that is cut off is sent again."""
        deadline = time.monotonic() + _LAST_CALL
        while time.monotonic() < deadline and any(
            not letter.is_edit
            for (platform, _), chat in self._chats.items()
            for letter in chat.letters * (platform in self._transports)
        ):
            await asyncio.sleep(0.02)

    def attach(self, platform: str, transport: Transport) -> None:
        self._transports[platform] = transport

    def detach(self, platform: str) -> None:
        self._transports.pop(platform, None)

    async def send(self, reply: Reply, to: Address | None = None, hermes_home: str = "") -> None:
        connected = [platform for platform in PLATFORMS if self._owners.token(platform)]
        everyone = [Address(p, "", user) for p in connected for user in self._owners.users(p)]
        for address in [to] if to else everyone:
            if address.is_chat:
                await self.post(reply.masked(self._secrets), address, hermes_home)

    async def post(
        self, reply: Reply, to: Address, hermes_home: str, origin: object = None
    ) -> None:
        """Send a reply that is already masked."""
        reply = msgspec.structs.replace(reply, data={})  # no chat shows it, and it can be large
        if reply.private and to.chat:
            await self.post(Reply(["The answer is in your private chat with me."]), to, "", origin)
            to, origin = Address(to.platform, "", to.user), None
        seed = f"{reply.live} {to}".encode() if reply.live else secrets.token_bytes(16)
        letter = _Letter(hashlib.blake2b(seed, digest_size=10).hexdigest(), to, reply, origin)
        await self._record(
            "INSERT INTO outbox (token, platform, chat, user, hermes_home, reply, created_at) "
            "VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
            "SET reply = excluded.reply, created_at = excluded.created_at, delivered = 0",
            *(letter.token, to.platform, to.chat, to.user, hermes_home),
            *(msgspec.json.encode(reply), time.time()),
        )
        if self._supervisor.is_daemon:
            sent = "SELECT 1 FROM sent_messages WHERE token = ?"
            letter.is_edit = bool(reply.live and await self._database.run(sent, letter.token))
            self._queue(letter)

    async def tapped(self, by: Address, tap_id: str) -> Stored | None:
        """The button's command, if this user was the one it was shown to."""
        token = tap_id.partition(":")[0]
        for row in await self._database.run(
            "SELECT * FROM outbox WHERE token = ? AND platform = ? AND user = ?",
            *(token, by.platform, by.user),
        ):
            for button in _decoded(row["reply"]).buttons:
                if button.call and render.tap_id(token, button.call) == tap_id:
                    return Stored(button.call, row["hermes_home"])
        return None

    async def answered(self, by: Address, message: str) -> Stored | None:
        """The command that takes an answer to one of our messages, if it has one."""
        for row in await self._database.run(
            "SELECT reply, hermes_home FROM sent_messages AS sent JOIN outbox USING (token) "
            "WHERE sent.platform = ? AND sent.chat = ? AND message = ? AND user = ?",
            *(by.platform, by.chat, message, by.user),
        ):
            if call := _decoded(row["reply"]).follow_up:
                return Stored(call, row["hermes_home"])
        return None

    def _queue(self, letter: _Letter) -> None:
        key = (letter.to.platform, letter.to.chat or f"@{letter.to.user}")
        if key not in self._chats:
            self._chats[key] = _Chat()
            self._supervisor.keep_running(f"outbox {key[0]}", lambda: self._drain(self._chats[key]))
        chat = self._chats[key]
        # Only the newest state of a live message is worth sending. It keeps the older one's turn.
        waiting = {each.token: each for each in chat.letters}
        if older := waiting.get(letter.token):
            letter.origin = letter.origin or older.origin
        chat.letters = list((waiting | {letter.token: letter}).values())
        chat.arrived.set()

    async def _drain(self, chat: _Chat) -> None:
        failures = 0
        while True:
            chat.arrived.clear()
            may_edit = time.monotonic() >= chat.next_edit
            letter = next((x for x in chat.letters if may_edit or not x.is_edit), None)
            if letter is None:
                wait = chat.next_edit - time.monotonic() if chat.letters else None
                await at_most(wait, chat.arrived.wait())
                continue
            try:
                await self._deliver(letter)
            except Delayed as delay:
                failures += 1
                await asyncio.sleep(
                    delay.seconds or min(_LONGEST_RETRY, 0.25 * 2 ** min(failures, 6))
                )
                continue
            except Exception:  # one bad letter must not hold up the rest
                log.exception("Could not deliver a reply on %s", letter.to.platform)
            failures = 0
            if letter.reply.live:
                chat.next_edit = time.monotonic() + EDIT_INTERVAL
            if any(each is letter for each in chat.letters):  # else a newer state took its place
                chat.letters = [each for each in chat.letters if each is not letter]
                kept = msgspec.structs.replace(letter.reply, blocks=[], files=[])
                await self._record(
                    "UPDATE outbox SET delivered = 1, reply = ? WHERE token = ?",
                    *(msgspec.json.encode(kept), letter.token),
                )

    async def _deliver(self, letter: _Letter) -> None:
        to, reply = letter.to, letter.reply
        if not self._owners.allows(to.platform, to.user):
            return
        if not (transport := self._transports.get(to.platform)):
            raise Delayed(0.25)
        parts = render.parts(reply, letter.token, transport.markup)
        if reply.live and parts and await self._edit(transport, letter, parts[0]):
            return
        for part in parts[letter.parts_sent :]:
            try:
                message = await transport.send(to, part, letter.origin)
            except Rejected as why:
                if not part.file:
                    raise
                note = f"{part.file.name} could not be sent: {why}"
                substitute = render.Part(
                    transport.markup.wrap(note, "verbatim"), note, None, part.rows
                )
                message = await transport.send(to, substitute, letter.origin)
            letter.parts_sent += 1
            if reply.live or reply.follow_up:
                await self._record(
                    "INSERT OR REPLACE INTO sent_messages VALUES (?, ?, ?, ?)",
                    *(to.platform, to.chat, message, letter.token),
                )
            if letter.parts_sent < len(parts):
                await self._record(
                    "UPDATE outbox SET parts_sent = ? WHERE token = ?",
                    letter.parts_sent,
                    letter.token,
                )

    async def _edit(self, transport: Transport, letter: _Letter, part: render.Part) -> bool:
        for row in await self._database.run(
            "SELECT message FROM sent_messages WHERE token = ?", letter.token
        ):
            try:
                await transport.edit(letter.to, row["message"], part)
                return True
            except Rejected:  # the owner deleted it
                await self._record("DELETE FROM sent_messages WHERE token = ?", letter.token)
        return False

    async def _record(self, sql: str, *values: object) -> None:
        """A full disk must not silence the bot."""
        try:
            changed = await self._direct.write(lambda db: db.execute(sql, values).rowcount)
        except sqlite3.Error as error:
            self._supervisor.report("database", f"cannot be written: {error}", is_problem=True)
        else:
            if changed:
                self._supervisor.states.pop("database", None)

    async def _prune(self) -> None:
        while True:
            old = time.time() - KEEP_SECONDS
            await self._record("DELETE FROM outbox WHERE delivered AND created_at < ?", old)
            await asyncio.sleep(3600)


def _decoded(stored: bytes) -> Reply:
    return msgspec.json.decode(stored, type=Reply)
