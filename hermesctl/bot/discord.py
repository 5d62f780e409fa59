"""Discord, with native slash commands, autocomplete and buttons."""

import asyncio
import base64
import io
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import discord
import yarl

from hermesctl.bot import slash
from hermesctl.bot.chat import Attachment, Chat, Event, Message
from hermesctl.bot.outbox import Delayed, Outbox, Rejected
from hermesctl.bot.platforms import BadToken, connected_as
from hermesctl.bot.render import Markup, Part, Style
from hermesctl.commands.registry import Registry
from hermesctl.commands.reply import Address, File
from hermesctl.commands.setup import BotIdentity
from hermesctl.fleet.http import proxy_for
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import DiscordSettings, Owners
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor

_DEFER_AFTER = 1.0  # Discord wants an answer within 3 s
_LONGEST_RECONNECT = 15
_UNREACHABLE = (aiohttp.ClientError, OSError, TimeoutError, discord.DiscordException)
_PAIRING = "To pair, add the bot to a server of yours, then send it {code} in a direct message:"
_LINE_MARKUP = re.compile(r"(?m)^(\s*)(#|-#|>)")
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class _ShortBackoff(discord.backoff.ExponentialBackoff[bool]):
    """The library's own grows to 17 minutes, so the bot would stay away long after an outage."""

    def delay(self) -> float:
        return min(float(super().delay()), _LONGEST_RECONNECT)


def _shortened(record: logging.LogRecord) -> bool:
    """A traceback for each try in an outage would rotate everything else out of the log."""
    if record.exc_info and record.getMessage().startswith("Attempting a reconnect"):
        record.msg, record.args = f"{record.getMessage()}: {record.exc_info[1]}", None
        record.exc_info = None
    return True


vars(discord.client)["ExponentialBackoff"] = _ShortBackoff
logging.getLogger("discord.client").addFilter(_shortened)


def _wrap(text: str, style: Style) -> str:
    if style == "code":
        return "```\n" + text.replace("``", "`\u200b`\u200b") + "\n```"
    # In our own sentences, backticks mark code.
    pieces = re.split(
        r"(`[^`\n]+`|https?://[^\s<>]+)" if style == "plain" else r"(https?://[^\s<>]+)", text
    )
    pieces[::2] = [re.sub(r"[\\*_~|`\[<]", r"\\\g<0>", piece) for piece in pieces[::2]]
    lines = _LINE_MARKUP.sub(r"\1\\\2", "".join(pieces)).split("\n")
    if style == "heading":
        return "\n".join(f"**{line}**" if line.strip() else line for line in lines)
    return "\n".join(f"> {line}" if style == "quote" else line for line in lines)


class Pending:
    """An interaction that has to be answered in time, and only once."""

    def __init__(self, interaction: discord.Interaction) -> None:
        self._interaction, self._turn = interaction, asyncio.Lock()

    async def defer_soon(self) -> None:
        await asyncio.sleep(_DEFER_AFTER)
        async with self._turn:
            if not self._interaction.response.is_done():
                with suppress(*_UNREACHABLE):
                    await self._interaction.response.defer(thinking=True)

    async def answer(self, **message: Any) -> int | None:
        async with self._turn:
            if self._interaction.response.is_done():
                sent: discord.WebhookMessage = await self._interaction.followup.send(
                    wait=True, **message
                )
                return sent.id
            return (await self._interaction.response.send_message(**message)).message_id


class Client(discord.Client):
    markup = Markup(limit=2000, most_rows=5, wrap=_wrap)

    def __init__(
        self, registry: Registry, owners: Owners, chat: Chat, supervisor: Supervisor
    ) -> None:
        super().__init__(
            intents=discord.Intents(guilds=True, dm_messages=True, guild_messages=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            proxy=proxy_for(discord.http.Route.BASE),
        )
        self._registry, self._owners = registry, owners
        self._chat, self._supervisor = chat, supervisor

    async def setup_hook(self) -> None:
        commands: Any = slash.definitions(self._registry)
        await self.http.bulk_upsert_global_commands(self.application_id or 0, commands)

    async def on_connect(self) -> None:
        self._supervisor.report("discord", connected_as(str(self.user), "discord", self._owners))

    on_resumed = on_connect

    async def on_disconnect(self) -> None:
        self._supervisor.report("discord", "reconnecting")

    async def on_message(self, message: discord.Message) -> None:
        if message.author.bot or not self.user:
            return

        async def delete() -> bool:
            with suppress(*_UNREACHABLE):
                await message.delete()
                return True
            return False

        answered = message.reference.resolved if message.reference else None
        is_ours = isinstance(answered, discord.Message) and answered.author.id == self.user.id
        forwarded = "\n".join(snapshot.content for snapshot in message.message_snapshots)
        said = Message(
            text=forwarded or re.sub(rf"^\s*<@!?{self.user.id}>\s*", "", message.content),
            sent_at=message.created_at.timestamp(),
            delete=delete,
            is_forward=bool(message.message_snapshots),
            replies_to=str(answered.id) if answered and is_ours else "",
        )
        place = "" if isinstance(message.channel, discord.DMChannel) else str(message.channel.id)
        files = [
            Attachment(each.filename, each.size, each.read, _is_sound(each))
            for each in message.attachments
        ]
        event = Event(
            "discord", place, message.author.id, message.author.name, str(message.id), None, files
        )
        self._supervisor.spawn(self._chat.on_message(event, said))

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        """Commands, buttons and autocomplete all pass this one check."""
        data: Any = interaction.data or {}
        user, pending = interaction.user, Pending(interaction)
        place = str(interaction.channel_id) if interaction.guild_id else ""
        attached = data.get("resolved", {}).get("attachments", {}).values()
        files = [discord.Attachment(data=each, state=self._connection) for each in attached]
        attachments = [Attachment(each.filename, each.size, each.read) for each in files]
        event = Event(
            "discord", place, user.id, user.name, str(interaction.id), pending, attachments
        )
        if not self._chat.hears(event):
            return
        values = {option["name"]: option["value"] for option in data.get("options", ())}
        members = self._registry.families("discord").get(data.get("name", "").removeprefix("cli-"))
        if interaction.type is discord.InteractionType.autocomplete and members:
            focused = next(option["name"] for option in data["options"] if option.get("focused"))
            words = slash.words_before(members, values, focused)
            found = self._chat.suggest(event, words, str(values[focused]))
            choices = [discord.app_commands.Choice(name=v, value=v) for v in found if len(v) <= 100]
            with suppress(*_UNREACHABLE):
                await interaction.response.autocomplete(choices[:25])
            return

        async def toast(text: str) -> None:
            if text:
                with suppress(*_UNREACHABLE):
                    await pending.answer(content=text, ephemeral=True)

        self._supervisor.spawn(pending.defer_soon())
        if members:
            self._supervisor.spawn(self._chat.on_line(event, slash.line(members, values)))
        else:
            self._supervisor.spawn(self._chat.on_tap(event, data.get("custom_id", ""), toast))

    async def send(self, to: Address, part: Part, origin: object) -> str:
        if part.file and part.file.kind == "voice" and not part.rows:
            # Where voice messages are not allowed, it goes as a plain file.
            with suppress(Rejected), _translated():
                return await self._send_voice(to, part.file, origin)
        if isinstance(origin, Pending):
            # Past its 15 minutes, or its first 3 seconds, the channel still takes the reply.
            with suppress(discord.HTTPException), _translated(passing=discord.HTTPException):
                return str(await origin.answer(**_message(part)))
        with _translated():
            return str((await (await self._channel(to)).send(**_message(part))).id)

    async def edit(self, to: Address, message: str, part: Part) -> None:
        with _translated():
            target = (await self._channel(to)).get_partial_message(int(message))
            await target.edit(content=part.text, view=_view(part))

    async def _send_voice(self, to: Address, voice: File, origin: object) -> str:
        """discord.py can read voice messages but not send them, so the request is made here."""
        channel = await self._channel(to)
        file = discord.File(io.BytesIO(voice.data), voice.name)
        waveform = base64.b64encode(voice.waveform).decode()
        sound = file.to_dict(0) | {"duration_secs": voice.seconds, "waveform": waveform}
        payload = {"flags": discord.MessageFlags(voice=True).value, "attachments": [sound]}
        form: list[dict[str, Any]] = [
            {"name": "payload_json", "value": json.dumps(payload)},
            {
                "name": "files[0]",
                "value": file.fp,
                "filename": voice.name,
                "content_type": "audio/ogg",
            },
        ]
        request = discord.http.MultipartParameters(None, form, [file])
        sent = await self.http.send_message(channel.id, params=request)
        if isinstance(origin, Pending):  # a voice message can hold no text, and so is no answer
            with suppress(*_UNREACHABLE):
                await origin.answer(content="🔊", ephemeral=True)
        return str(sent["id"])

    async def _channel(self, to: Address) -> discord.PartialMessageable:
        id = int(to.chat) if to.chat else (await self.create_dm(discord.Object(to.user))).id
        return self.get_partial_messageable(id)


async def identify(settings: Settings, token: str) -> BotIdentity:
    _point_at(settings.read(DiscordSettings))
    proxy = proxy_for(discord.http.Route.BASE)
    try:
        async with discord.Client(intents=discord.Intents.none(), proxy=proxy) as client:
            await client.login(token)
            rights = discord.Permissions(view_channel=True, send_messages=True, attach_files=True)
            rights.send_voice_messages = True
            link = discord.utils.oauth_url(client.application_id or 0, permissions=rights)
            return BotIdentity(str(client.user), _PAIRING, link)
    except discord.LoginFailure:
        raise BadToken("discord") from None
    except _UNREACHABLE as failure:
        raise Refusal(f"Cannot reach Discord ({failure}). Check the network, and retry.") from None


async def serve(
    settings: Settings,
    registry: Registry,
    owners: Owners,
    chat: Chat,
    outbox: Outbox,
    supervisor: Supervisor,
    /,
) -> None:
    _point_at(settings.read(DiscordSettings))
    try:
        async with Client(registry, owners, chat, supervisor) as client:
            await client.login(owners.token("discord"))
            outbox.attach("discord", client)
            await client.connect()
    except discord.LoginFailure:
        raise BadToken("discord") from None
    # discord.py raises AttributeError when its very first gateway connection fails.
    except (*_UNREACHABLE, AttributeError) as failure:
        raise Refusal(f"cannot be reached ({failure}), trying again") from None
    finally:
        outbox.detach("discord")
    raise Refusal("closed the connection, trying again")


def _is_sound(attachment: discord.Attachment) -> bool:
    return (attachment.content_type or "").startswith("audio/")


def _point_at(chosen: DiscordSettings) -> None:
    if url := chosen.api_url.rstrip("/"):
        discord.http.Route.BASE = url if "/api" in url else f"{url}/api/v10"
    if chosen.gateway_url:
        discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(chosen.gateway_url)


def _message(part: Part) -> dict[str, Any]:
    message: dict[str, Any] = {"content": part.text, "suppress_embeds": not part.file}
    if part.file:
        message["file"] = discord.File(io.BytesIO(part.file.data), part.file.name)
    return message | ({"view": view} if (view := _view(part)) else {})


def _view(part: Part) -> discord.ui.View | None:
    if not part.rows:
        return None
    view = discord.ui.View(timeout=None)
    for number, row in enumerate(part.rows):
        for button, tap_id in row:
            target: dict[str, Any] = {"url": button.url} if button.url else {"custom_id": tap_id}
            view.add_item(discord.ui.Button(label=button.label[:80], row=number, **target))
    view.stop()  # taps come through `on_interaction`, so the library need not keep it
    return view


@contextmanager
def _translated(passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    try:
        yield
    except passing:
        raise
    except discord.HTTPException as failure:
        if failure.status in (401, 429) or failure.status >= 500:
            raise Delayed from None
        raise Rejected(failure.text) from None
    except (*_UNREACHABLE, RuntimeError):  # RuntimeError: the client was closed meanwhile
        raise Delayed from None
