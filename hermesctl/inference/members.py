"""What the pool needs of a member: a model, one or more seats to call, and what it can take."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from hermesctl.inference.dialects import Dialect
from hermesctl.inference.request import ChatRequest

_SHORTEST_REPLY = 1024  # tokens to leave free
_ENOUGH_HISTORY = 5


@dataclass
class Refused(Exception):
    """A member's own error."""

    status: int
    headers: Mapping[str, str]
    text: str


@dataclass(frozen=True)
class Seat:
    """One account. `send` takes a chat request and yields the bytes of OpenAI's event stream.

    It raises `Refused` or `OSError`, and closing it cancels the call.
    """

    backend: str  # in the ledger
    send: Callable[[bytes], AsyncGenerator[bytes]] = field(repr=False)


@dataclass
class Traits:
    """What is known of a member, from its listing, its refusals and its answers."""

    dialect: Dialect = field(default_factory=Dialect)
    context: int | None = None
    max_output: int | None = None
    vision: bool | None = None
    tools: bool | None = None
    heals_itself: bool = False  # it drops its own broken parts, and says at once if none is left
    bytes_per_token: float = 3.8
    waits: deque[float] = field(default_factory=lambda: deque(maxlen=20))  # for a first token
    answered_at: float | None = None
    overdue: int = 0  # calls that are silent past their deadline right now

    def tokens(self, size: int) -> int:
        return round(size / self.bytes_per_token)

    def correct(self, size: int, tokens: int) -> None:
        """Move toward the count that the member reported. A short prompt is mostly template."""
        if tokens > 200:
            self.bytes_per_token += (min(max(size / tokens, 1), 8) - self.bytes_per_token) * 0.7

    def room(self, request: ChatRequest) -> int | None:
        """The bytes of prompt that it can take and still answer."""
        if self.context is None:
            return None
        reply = min(request.max_tokens or _SHORTEST_REPLY, _SHORTEST_REPLY, self.context // 4)
        return int((self.context - reply) * self.bytes_per_token)

    def fits(self, request: ChatRequest) -> bool:
        return (room := self.room(request)) is None or request.size <= room

    def lacks(self, request: ChatRequest) -> str:
        if self.vision is False and request.history.turn_has_image:
            return "does not support images"
        return "does not support tools" if self.tools is False and request.tools_size else ""

    def output_limit(self, request: ChatRequest) -> int | None:
        """`max_tokens` for this member, if the client gave one."""
        if not request.max_tokens:
            return None
        limits = [request.max_tokens, self.max_output or request.max_tokens]
        if self.context:
            free = self.context - self.tokens(request.size)
            limits.append(max(free - self.tokens(request.size) // 8, free // 2, 1))
        return min(limits)

    def deadline(self, start: float) -> float:
        """Seconds of silence before it is raced. A quick member earns less, a slow one more."""
        least = start / 3 if len(self.waits) >= _ENOUGH_HISTORY else start
        return max(least, 2 * max(self.waits, default=0))


@dataclass(frozen=True, eq=False)
class Member:
    backend: str  # in the ledger; its seats are this or its accounts
    name: str
    model: str
    seats: tuple[Seat, ...]
    is_paid: bool = False  # per token, so it is never raced onto
    is_local: bool = False
    traits: Traits = field(default_factory=Traits)
    extra_body: Mapping[str, object] = field(default_factory=dict, repr=False)
    is_hosted: bool = False  # hermesctl itself serves it

    @cached_property
    def id(self) -> str:
        """As a client names it."""
        return f"{self.name}/{self.model}"

    @property
    def title(self) -> str:
        return f"{self.name} ({self.model})"
