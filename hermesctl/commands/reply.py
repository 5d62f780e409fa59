"""What a command answers. Each surface draws it in its own way; all text is plain text."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import msgspec

from hermesctl.hermes.journal import Change
from hermesctl.state.owners import PLATFORMS
from hermesctl.state.secrets import Secrets


class Call(msgspec.Struct, frozen=True):
    """A command, by name, with its arguments."""

    command: str
    arguments: dict[str, Any] = {}


class Button(msgspec.Struct, frozen=True):
    """A stored command, or a link. One that changes something works once."""

    label: str
    call: Call | None = None
    url: str = ""
    is_mini_app: bool = False


def button(label: str, command: str, /, **arguments: Any) -> Button:
    return Button(label, Call(command, arguments))


def undo_button(change: Change | None) -> list[Button]:
    return [button("Undo", "undo", number=change.number)] if change else []


class Text(msgspec.Struct, frozen=True, tag=True):
    """Text in a style. Use `verbatim` for what others wrote: nothing in it is read as a command."""

    text: str
    style: Literal["heading", "code", "quote", "verbatim"]


class Table(msgspec.Struct, frozen=True, tag=True):
    """Columns in a terminal. On a phone, each row is a line led by its first cell."""

    columns: list[str]
    rows: list[list[str]]


class File(msgspec.Struct, frozen=True):
    name: str
    data: bytes
    kind: Literal["document", "photo", "voice", "audio", "video"] = "document"
    seconds: float = 0  # a voice message's length
    waveform: bytes = b""  # and its loudness over time


# In a plain string, `backticks` mark code, and /cli-names are spelled as the surface needs.
Block = str | Text | Table


def heading(text: str) -> Text:
    return Text(text, "heading")


def code(text: str) -> Text:
    return Text(text, "code")


class Reply(msgspec.Struct):
    blocks: list[Block]
    buttons: list[Button] = []
    files: list[File] = []
    data: dict[str, Any] = {}  # for scripts and the dashboard
    ok: bool = True
    private: bool = False  # it grants access, so it goes to a private chat only
    live: str = ""  # replies with the same name edit one message
    follow_up: Call | None = None  # takes the owner's answer to this message as its free text

    def masked(self, secrets: Secrets) -> "Reply":
        blocks = msgspec.convert(secrets.mask_within(msgspec.to_builtins(self.blocks)), list[Block])
        buttons = [msgspec.structs.replace(b, label=secrets.mask(b.label)) for b in self.buttons]
        data = secrets.mask_within(self.data)
        return msgspec.structs.replace(self, blocks=blocks, buttons=buttons, data=data)


class Address(msgspec.Struct, frozen=True):
    """Where a reply goes, and whose taps its buttons take."""

    platform: str
    chat: str = ""  # empty: the user's private chat
    user: int = 0

    @property
    def is_chat(self) -> bool:
        return self.platform in PLATFORMS


class Notifier(Protocol):
    """For replies that come later than their command, or from no command. Never loses one."""

    async def send(self, reply: Reply, to: Address | None = None, hermes_home: str = "") -> None:
        """Without `to`, every paired owner gets it. Its buttons act on `hermes_home`."""


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listing(names: Sequence[str], most: int = 5) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")
