"""What the pool needs to know of a request's messages. It does not keep them."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Raw

# What some providers refuse in past turns.
Quirk = Literal["parts", "images", "signed", "reasoning", "odd ids", "long ids"]
NULL, _ABSENT = Raw(b"null"), Raw()
PLAIN_IDS = re.compile(rb'(?:"[A-Za-z0-9_-]{1,40}+")*+')
SHORT_IDS = re.compile(rb'(?:"[A-Za-z0-9]{9}")*+')
_IMAGE_BYTES = 4000  # the text that costs about as many tokens as an image
_BRACKET = ord("[")


class Part(msgspec.Struct):
    type: str = ""
    text: str | None = None  # some SDKs write every unused field as null

    @property
    def is_image(self) -> bool:
        return "image" in self.type


class _Call(msgspec.Struct, gc=False):
    id: Raw = NULL
    extra_content: Raw = _ABSENT


class _Message(msgspec.Struct, gc=False):
    role: str | None = None
    content: Raw = NULL
    tool_calls: list[_Call] | None = None
    tool_call_id: Raw = _ABSENT
    reasoning: Raw = _ABSENT
    reasoning_content: Raw = _ABSENT
    reasoning_details: Raw = _ABSENT
    extra_content: Raw = _ABSENT


_MESSAGES = msgspec.json.Decoder(list[_Message])


class UserTurn(msgspec.Struct, frozen=True):
    content: Raw | str  # a string is the text of its parts
    has_image: bool

    @property
    def text(self) -> str:
        text = self.content if isinstance(self.content, str) else msgspec.json.decode(self.content)
        return text if isinstance(text, str) else ""


class History(msgspec.Struct):
    length: int  # of their JSON
    turns: list[UserTurn] = []
    quirks: set[Quirk] = set()
    conversation: int = 0  # equal for the requests of one conversation, since they open alike
    was_answered: bool = False
    opens_a_turn: bool = False  # its last message is the user's
    turn_has_image: bool = False  # in the last user turn, or after it
    _image_excess: int = 0  # what its images weigh beyond what they cost

    @classmethod
    def read(cls, json: Raw) -> "History":
        if not (messages := _MESSAGES.decode(json)):
            raise ValueError("`messages` is missing or empty")
        return cls(len(json))._take_in(messages)

    def continued(self, json: Raw) -> "History":
        """Reads only what `json` adds to our own messages, with which it must begin."""
        if not self.turns:
            return self.read(json)
        try:
            _, *added = _MESSAGES.decode(b"[{}" + memoryview(json)[self.length - 1 :])
        except ValueError:
            return self.read(json)  # whose error counts from the first message
        longer = msgspec.structs.replace(
            self, length=len(json), turns=[*self.turns], quirks={*self.quirks}
        )
        return longer._take_in(added)

    @property
    def size(self) -> int:
        """Its bytes, with each image at what it costs rather than what it weighs."""
        return self.length - self._image_excess

    def _take_in(self, messages: list[_Message]) -> "History":
        if not self.turns:
            first = next((n for n, each in enumerate(messages) if each.role == "user"), 0)
            self.conversation = hash(tuple(bytes(each.content) for each in messages[: first + 1]))
        ids = []
        for message in messages:
            ids.append(message.tool_call_id)
            parts = self._parts(message.content) if is_list(message.content) else None
            if message.role == "user":
                self.turn_has_image = any(part.is_image for part in parts or ())
                text = "\n".join(p.text or "" for p in parts) if parts else message.content.copy()
                self.turns.append(UserTurn(text, self.turn_has_image))
            elif message.role == "assistant":
                self.was_answered = True
                if message.reasoning or message.reasoning_content:
                    self.quirks.add("reasoning")
                if message.reasoning_details or message.extra_content:
                    self.quirks.add("signed")
                for call in message.tool_calls or ():
                    ids.append(call.id)
                    if call.extra_content:
                        self.quirks.add("signed")
        if messages:
            self.opens_a_turn = messages[-1].role == "user"
        if not SHORT_IDS.fullmatch(joined := b"".join(ids)):
            self.quirks.add("long ids")
            if not PLAIN_IDS.fullmatch(joined):
                self.quirks.add("odd ids")
        return self

    def _parts(self, content: Raw) -> list[Part]:
        parts = msgspec.json.decode(content, type=list[Part])
        self.quirks.add("parts")
        if any(part.is_image for part in parts):
            self.quirks.add("images")
            self.turn_has_image = True
            cost = sum(_IMAGE_BYTES if p.is_image else len(p.text or "") for p in parts)
            self._image_excess += len(content) - cost
        return parts


def is_list(json: Raw) -> bool:
    return memoryview(json)[0] == _BRACKET


def message_size(message: dict[str, Any]) -> int:
    """A plain message's share of `History.size`."""
    if isinstance(content := message.get("content"), list):
        kept = [p for p in content if "image" not in p.get("type", "")]
        images = len(content) - len(kept)
        return len(msgspec.json.encode(message | {"content": kept})) + images * _IMAGE_BYTES
    return len(msgspec.json.encode(message)) + 1
