"""Telegram, by long polling."""

import asyncio
import html
import logging
import math
import re
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import telegram
from telegram import error
from telegram.request import HTTPXRequest
from telegram.warnings import PTBDeprecationWarning

from hermesctl.bot.chat import Attachment, Chat, Event, Message
from hermesctl.bot.outbox import Delayed, Outbox, Rejected
from hermesctl.bot.platforms import BadToken, connected_as
from hermesctl.bot.render import Markup, Part, Style
from hermesctl.commands.registry import COMMAND_MENTION, Registry
from hermesctl.commands.reply import Address, Button, Reply
from hermesctl.commands.setup import BotIdentity
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import Owners, TelegramSettings
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor

# It logs a traceback for each error page in an outage, which /cli-status already shows.
logging.getLogger("telegram.request").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", ".*retry_after", PTBDeprecationWarning)  # both types are handled
CONFLICT = (
    "Another program is polling this Telegram bot, so each gets only some of your messages. "
    "Each machine needs its own bot: make one, and run `hermesctl connect telegram`."
)
_UPDATES = ("message", "edited_message", "callback_query")
_ALBUM_SECONDS = 1.5
_POLL_SECONDS = 25
_CONFLICT_MEMORY = 300


def _wrap(text: str, style: Style) -> str:
    escaped = html.escape(text, quote=False)
    if style == "plain":
        # A hyphen ends a Telegram command, so only /cli_brain can be tapped.
        return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", COMMAND_MENTION.sub(r"/cli_\1", escaped))
    tag = {"heading": "b", "code": "pre", "quote": "blockquote expandable"}.get(style)
    return f"<{tag}>{escaped}</{tag.split()[0]}>" if tag else escaped


class Sender:
    markup = Markup(limit=4096, most_rows=20, wrap=_wrap)

    def __init__(self, bot: telegram.Bot) -> None:
        self._bot = bot

    async def send(self, to: Address, part: Part, origin: object) -> str:
        chat, keyboard = to.chat or to.user, _keyboard(part)
        with _translated():
            if file := part.file:
                upload = telegram.InputFile(file.data, filename=file.name)
                send = getattr(self._bot, f"send_{file.kind}")
                if file.seconds:
                    send = partial(send, duration=math.ceil(file.seconds))
                return str((await send(chat, upload, reply_markup=keyboard, write_timeout=120)).id)
            options: dict[str, Any] = {"reply_markup": keyboard, "disable_web_page_preview": True}
            try:
                sent = await self._bot.send_message(chat, part.text, "HTML", **options)
            except error.BadRequest:
                sent = await self._bot.send_message(chat, part.plain, **options)
            return str(sent.id)

    async def edit(self, to: Address, message: str, part: Part) -> None:
        with _translated():
            await self._bot.edit_message_text(
                part.text,
                to.chat or to.user,
                int(message),
                parse_mode="HTML",
                reply_markup=_keyboard(part),
                disable_web_page_preview=True,
            )


async def identify(settings: Settings, token: str) -> BotIdentity:
    try:
        async with _bot(settings, token) as bot:
            steps = f"To pair, open this link and tap Start, or send {{code}} to {bot.name}:"
            return BotIdentity(bot.name, steps, f"{bot.link}?start={{code}}")
    except error.InvalidToken:
        raise BadToken("telegram") from None
    except error.TelegramError as failure:
        raise Refusal(f"Cannot reach Telegram ({failure}). Check the network, and retry.") from None


async def serve(
    settings: Settings,
    registry: Registry,
    owners: Owners,
    chat: Chat,
    outbox: Outbox,
    supervisor: Supervisor,
    /,
) -> None:
    try:
        async with _bot(settings, owners.token("telegram")) as bot:
            await bot.delete_webhook()
            families = registry.families("telegram").items()
            with suppress(error.BadRequest, error.RetryAfter):  # only the menu is lost
                await bot.set_my_commands([(f"cli_{n}", cs[0].summary) for n, cs in families])
            outbox.attach("telegram", Sender(bot))
            await _poll(bot, owners, chat, outbox, supervisor)
    except error.InvalidToken:
        raise BadToken("telegram") from None
    except error.TelegramError as failure:
        raise Refusal(f"cannot be reached ({failure}), trying again") from None
    finally:
        outbox.detach("telegram")


async def _poll(
    bot: telegram.Bot, owners: Owners, chat: Chat, outbox: Outbox, supervisor: Supervisor
) -> None:
    offset, failures, conflict_ends = None, 0, 0.0
    catching_up = True  # what waits already was sent while we were down
    albums: dict[str, list[telegram.Update]] = {}

    async def handle_album(id: str, queued: bool) -> None:
        """Each of its files comes as a message of its own, and only one has the caption."""
        await asyncio.sleep(_ALBUM_SECONDS)
        parts = albums.pop(id)
        lead = next((each for each in parts if each.message and each.message.caption), parts[0])
        await _handle(lead, bot, chat, queued, [each.message for each in parts if each.message])

    while True:
        if not failures and time.monotonic() > conflict_ends:
            supervisor.report("telegram", connected_as(bot.name, "telegram", owners))
        try:
            timeout = 0 if catching_up or failures else _POLL_SECONDS
            updates = await bot.get_updates(offset, timeout=timeout, allowed_updates=_UPDATES)
        except error.Conflict:
            supervisor.report("telegram", CONFLICT, is_problem=True)
            if time.monotonic() > conflict_ends:
                await outbox.send(Reply([CONFLICT], ok=False))
            conflict_ends = time.monotonic() + _CONFLICT_MEMORY
            await asyncio.sleep(2)
            continue
        except error.InvalidToken:
            raise
        except error.TelegramError as failure:
            failures += 1
            problem = f"cannot be reached ({failure}), trying again"
            supervisor.report("telegram", problem, is_problem=True)
            await asyncio.sleep(_retry_after(failure) or min(10, failures / 2))
            continue
        # Ids restart at random after a quiet week, so an offset is kept for one poll only.
        offset, failures = updates[-1].update_id + 1 if updates else None, 0
        for update in updates:
            if not (album := update.message and update.message.media_group_id):
                supervisor.spawn(_handle(update, bot, chat, catching_up))
            elif album in albums:
                albums[album].append(update)
            else:
                albums[album] = [update]
                supervisor.spawn(handle_album(album, catching_up))
        catching_up = catching_up and len(updates) == 100


async def _handle(
    update: telegram.Update,
    bot: telegram.Bot,
    chat: Chat,
    queued: bool,
    album: Sequence[telegram.Message] = (),
) -> None:
    user, place, message = update.effective_user, update.effective_chat, update.effective_message
    if not user or not place or user.is_bot:
        return
    where, name = "" if place.id == user.id else str(place.id), user.username or user.first_name
    if query := update.callback_query:

        async def toast(text: str) -> None:
            with suppress(error.TelegramError):
                await query.answer(text or None)

        await chat.on_tap(
            Event("telegram", where, user.id, name, query.id), query.data or "", toast
        )
    elif message:

        async def delete() -> bool:
            with suppress(error.TelegramError):
                return await message.delete()
            return False

        id = f"{bot.id}:{message.id}"  # a new bot counts its messages from 1 again
        answered = message.reply_to_message
        is_ours = bool(answered and answered.from_user and answered.from_user.id == bot.id)
        said = Message(
            text=message.text or message.caption or "",
            sent_at=message.date.timestamp(),
            delete=delete,
            bot_name=bot.username,
            was_queued=queued,
            is_edit=update.edited_message is not None,
            is_forward=message.forward_origin is not None,
            replies_to=str(answered.id) if answered and is_ours else "",
        )
        files = [file for each in album or [message] for file in _attachments(each)]
        event = Event("telegram", where, user.id, name, id, attachments=files)
        await chat.on_message(event, said)


def _attachments(message: telegram.Message) -> list[Attachment]:
    media: Any = message.photo[-1] if message.photo else message.document or message.video
    recording = message.voice or message.audio or message.video_note
    is_recording = bool(recording) or str(getattr(media, "mime_type", "")).startswith("audio/")
    media = media or recording
    if not media:
        return []

    async def download() -> bytes:
        return bytes(await (await media.get_file()).download_as_bytearray())

    name = getattr(media, "file_name", None) or ("photo.jpg" if message.photo else "file")
    return [Attachment(name, media.file_size or 0, download, is_recording)]


def _bot(settings: Settings, token: str) -> telegram.Bot:
    root = settings.read(TelegramSettings).api_url.rstrip("/")
    request = HTTPXRequest(connection_pool_size=8, read_timeout=20, pool_timeout=20)
    return telegram.Bot(token, f"{root}/bot", f"{root}/file/bot", request)


def _keyboard(part: Part) -> telegram.InlineKeyboardMarkup | None:
    def key(button: Button, tap_id: str) -> telegram.InlineKeyboardButton:
        label = button.label[:64]
        if button.is_mini_app:
            return telegram.InlineKeyboardButton(label, web_app=telegram.WebAppInfo(button.url))
        if button.url:
            return telegram.InlineKeyboardButton(label, url=button.url)
        return telegram.InlineKeyboardButton(label, callback_data=tap_id)

    rows = [[key(*each) for each in row] for row in part.rows]
    return telegram.InlineKeyboardMarkup(rows) if rows else None


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    # BadRequest is a NetworkError, so it has to be caught first.
    except (error.BadRequest, error.Forbidden, error.ChatMigrated) as failure:
        if "not modified" not in str(failure):
            raise Rejected(str(failure)) from None
    except error.TelegramError as failure:
        if "too large" in str(failure).lower():
            raise Rejected("it is too large for Telegram") from None
        raise Delayed(_retry_after(failure)) from None


def _retry_after(failure: error.TelegramError) -> float:
    wait = failure.retry_after if isinstance(failure, error.RetryAfter) else 0
    return wait.total_seconds() if isinstance(wait, timedelta) else wait
