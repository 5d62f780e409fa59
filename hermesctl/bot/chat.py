"""What a chat message or tap leads to, on any platform."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from hermesctl.bot.claims import Claims
from hermesctl.bot.outbox import Outbox
from hermesctl.commands import parser
from hermesctl.commands.dispatch import Dispatcher, refused
from hermesctl.commands.registry import Caller, Effect, Registry
from hermesctl.commands.reply import Address, Button, Call, File, Reply
from hermesctl.commands.voice.understanding import Interpreter
from hermesctl.hermes.home import Homes
from hermesctl.state import clock
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import Owners, Platform
from hermesctl.state.secrets import Secrets

log = logging.getLogger(__name__)
STALE_SECONDS = 120
MAX_ATTACHMENT_BYTES = 20 << 20


@dataclass(frozen=True)
class Attachment:
    name: str  # the sender's: never use it as a path
    size: int
    download: Callable[[], Awaitable[bytes]]
    is_recording: bool = False


@dataclass(frozen=True)
class Event:
    """A message, a slash command or a tap."""

    platform: Platform
    chat: str  # empty: the user's private chat
    user: int
    name: str
    id: str  # the platform's; the same when the event is delivered again
    origin: object = None  # for the transport, when it sends the reply
    attachments: Sequence[Attachment] = ()

    @property
    def address(self) -> Address:
        return Address(self.platform, self.chat, self.user)


@dataclass(frozen=True)
class Message:
    text: str
    sent_at: float
    delete: Callable[[], Awaitable[bool]]
    bot_name: str = ""
    was_queued: bool = False  # it waited while the bot was down
    is_edit: bool = False
    is_forward: bool = False
    replies_to: str = ""


class Chat:
    def __init__(
        self,
        registry: Registry,
        dispatcher: Dispatcher,
        outbox: Outbox,
        claims: Claims,
        owners: Owners,
        homes: Homes,
        secrets: Secrets,
        interpreter: Interpreter,
    ) -> None:
        self._interpreter = interpreter
        self._registry, self._dispatcher = registry, dispatcher
        self._outbox, self._claims = outbox, claims
        self._owners, self._homes, self._secrets = owners, homes, secrets
        # One user's changes run in the order sent: an undo must not overtake its switch.
        self._turns = defaultdict[Address, asyncio.Lock](asyncio.Lock)

    async def start(self) -> None:
        for address, command in await self._claims.interrupted():
            text = (
                f"hermesctl restarted during /cli-{command}. /cli-history shows if it took effect."
            )
            await self._outbox.send(Reply([text]), address)

    def hears(self, event: Event) -> bool:
        return self._owners.allows(event.platform, event.user)

    async def on_message(self, event: Event, message: Message) -> None:
        is_fresh = not (message.is_edit or message.is_forward)
        if not self.hears(event):
            if is_fresh and not event.chat:
                await self._try_pairing(event, message.text)
            return
        line = parser.strip_prefix(message.text, message.bot_name)
        is_for_us = line is not None or not event.chat or message.replies_to
        if is_for_us and self._holds_secret(message.text):
            return await self._refuse_secret(event, await message.delete())
        is_spoken = not message.text and any(each.is_recording for each in event.attachments)
        if is_for_us and is_spoken and not message.is_edit:
            return await self._on_recording(event, message)
        if not is_fresh:
            return
        age = time.time() - message.sent_at
        waited = max(age, 1) if message.was_queued or age > STALE_SECONDS else 0
        if line is not None:
            await self.on_line(event, line, waited)
        elif message.replies_to and (
            stored := await self._outbox.answered(event.address, message.replies_to)
        ):
            call = self._registry.with_text(stored.call, message.text)
            await self._run_once(event, call, stored.hermes_home, waited)
        elif not event.chat:
            await self._on_plain_text(event, message.text)

    async def on_line(self, event: Event, line: str, waited: float = 0) -> None:
        """A command, without its `/cli-`, from a user whom we hear."""
        if line not in self._registry.families() and self._holds_secret(line):
            return await self._refuse_secret(event, deleted=False)
        try:
            call = self._dispatcher.parse(parser.Line.typed(line))
        except Refusal as problem:
            return await self._say(event, refused(problem))
        await self._run_once(event, call, "", waited)

    async def on_tap(
        self, event: Event, tap_id: str, toast: Callable[[str], Awaitable[None]]
    ) -> None:
        if not self.hears(event):
            return
        stored = await self._outbox.tapped(event.address, tap_id)
        if not stored or stored.call.command not in self._registry.commands:
            return await toast("That button has expired, or is someone else's. Send the command.")
        if not await self._claim(tap_id, event, stored.call):
            return await toast("Already done. Send the command to do it again.")
        await asyncio.gather(self._run(event, tap_id, stored.call, stored.hermes_home), toast(""))

    def suggest(self, event: Event, words: list[str], typed: str) -> list[str]:
        caller = Caller(event.platform, event.name)
        return self._dispatcher.suggest(words, typed, caller) if self.hears(event) else []

    async def _run_once(self, event: Event, call: Call, hermes_home: str, waited: float) -> None:
        claim = f"{event.platform}:{event.chat or event.user}:{event.id}"
        if not await self._claim(claim, event, call):
            return
        if waited and self._effect(call) is not Effect.READS:
            line = f"/cli-{self._registry.line(call)[:200]}"
            text = f"You sent {line} {clock.duration(waited)} ago, while I was away."
            offer = Reply([f"{text} Run it now?"], [Button("Run it now", call)])
            if event.attachments:  # a button could not take the file along
                offer = Reply([f"{text} Send it again, with its file, if you still want it."])
            await self._say(event, offer, hermes_home)
            return await self._claims.finish(claim)
        await self._run(event, claim, call, hermes_home)

    async def _claim(self, claim: str, event: Event, call: Call) -> bool:
        if self._effect(call) is Effect.READS:
            return True
        return await self._claims.take(claim, event.address, call.command)

    async def _run(self, event: Event, claim: str, call: Call, hermes_home: str) -> None:
        async def tell(reply: Reply) -> None:
            await self._outbox.post(reply, event.address, hermes_home, event.origin)

        effect = self._effect(call)
        async with self._turns[event.address] if effect is Effect.CHANGES else nullcontext():
            try:
                hermes_home = hermes_home or str(self._homes.current().path)
                who = f"{event.name} ({event.user})"
                caller = Caller(event.platform, who, event.address, hermes_home, tell=tell)
                caller = replace(caller, files=await _download(event.attachments))
                await tell(await self._dispatcher.run(call, caller))
            except Refusal as problem:
                await self._say(event, refused(problem))
        if effect is not Effect.READS:
            await self._claims.finish(claim)

    def _effect(self, call: Call) -> Effect:
        return self._registry.commands[call.command].effect

    async def _say(self, event: Event, reply: Reply, hermes_home: str = "") -> None:
        await self._outbox.post(
            reply.masked(self._secrets), event.address, hermes_home, event.origin
        )

    async def _on_plain_text(self, event: Event, text: str) -> None:
        if text.startswith("/start"):
            return await self.on_line(event, "help")
        if event.attachments or not text.strip():  # a button could not take the file along
            advice = "I take commands and voice notes. Send a file with a command as its caption."
            return await self._say(event, Reply([f"{advice} /cli-help lists them."]))
        caller = self._speaker(event, "")
        await caller.tell(await self._interpreter.answer(text, caller))

    async def _on_recording(self, event: Event, message: Message) -> None:
        if message.is_forward:  # someone else's words are no command
            return await self._run_once(event, Call("transcribe"), "", 0)
        stored = await self._outbox.answered(event.address, message.replies_to)
        caller = self._speaker(event, stored.hermes_home if stored else "")
        try:
            recording = (await _download([a for a in event.attachments if a.is_recording]))[0]
            await self._interpreter.hear(recording.data, caller, stored.call if stored else None)
        except Refusal as problem:
            await caller.tell(refused(problem))

    def _speaker(self, event: Event, hermes_home: str) -> Caller:
        """The caller of a message in plain words."""
        home, who = hermes_home or str(self._homes.current().path), f"{event.name} ({event.user})"
        tell = partial(self._say, event, hermes_home=home)
        return Caller(event.platform, who, event.address, home, tell=tell)

    async def _try_pairing(self, event: Event, text: str) -> None:
        if await self._owners.redeem(event.platform, event.user, text):
            log.info("Paired %s user %s", event.platform, event.user)
            label = self._homes.current().label
            text = f"Paired. You control Hermes on {label}. Try /cli-brain, or /cli-help."
            await self._say(event, Reply([text]))

    def _holds_secret(self, text: str) -> bool:
        self._homes.current().learn_secrets()
        return self._secrets.found_in(text[: parser.MAX_LINE])

    async def _refuse_secret(self, event: Event, deleted: bool) -> None:
        fate = "I deleted it" if deleted else "I cannot delete it here, so please do"
        text = (
            f"That looked like a key or token. I did not run or store it, and {fate}. "
            "Chats are no safe place for keys: revoke it, then add a new one in a terminal "
            "with `hermesctl keys add <provider>`."
        )
        await self._say(event, Reply([text], ok=False))


async def _download(attachments: Sequence[Attachment]) -> tuple[File, ...]:
    if sum(each.size for each in attachments) > MAX_ATTACHMENT_BYTES:
        raise Refusal(f"Attachments may be {MAX_ATTACHMENT_BYTES >> 20} MiB in all. Send less.")
    try:
        return tuple([File(each.name, await each.download()) for each in attachments])
    except Exception as error:  # each chat library has its own
        raise Refusal(f"The attachment did not download ({error}). Send it again.") from error
