"""What all workers' output comes down to: events while it runs, and a verdict at the end.

A failure is judged from error events and stderr only, since an answer may be about errors.
"""

import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from hermesctl.fleet.failures import OK, Kind, Outcome, classify
from hermesctl.fleet.ledger import MOST_USAGE
from hermesctl.hermes.home import Home
from hermesctl.state import clock
from hermesctl.state.follow import Follower, Position

MAX_ANSWER = 1_000_000  # characters
LAST_TIME = 1e10  # in seconds: a later one is garbled
_BACKLOG = 1 << 18
Json = dict[str, Any]
# How many failed model calls in a row make it pointless to wait. A CLI may renew its sign-in
# after the first 401, and short limits pass.
_PATIENCE: dict[Kind, int] = {
    "hard_quota": 1,
    "no_credit": 1,
    "bad_key": 2,
    "rate_limit": 3,
    "overloaded": 5,
}
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
_NO_SESSION = re.compile(
    r"(?i)no (rollout|conversation|(saved |previous )?sessions?)\b.{0,30}\b(found|matched)"
    r"|session not found|invalid session identifier"
)
_SIGNED_OUT = re.compile(
    r"(?i)no providers? configured|set an auth method|no (inference provider|models available)"
    r"|no key found|isn't configured yet"
)
_UNREACHABLE = re.compile(
    r"(?i)overload|capacity|unavailable|high demand|(^|status:? |http |error:? )5\d\d\b"
    r"|connection (error|refused|failed)|cannot connect|fetch failed|stream disconnected"
)


class Event(msgspec.Struct, frozen=True):
    """`blocked` has an `outcome`, and means: stop it and hand over. `done` closes a turn."""

    kind: Literal["session", "step", "text", "refused", "retry", "blocked", "done"]
    text: str = ""
    outcome: Outcome | None = None


class Tokens(msgspec.Struct, frozen=True):
    input: int = 0
    output: int = 0


class Window(msgspec.Struct, frozen=True):
    """A plan's allowance, as its CLI reports it."""

    name: str
    used_percent: float
    resets_at: float

    def __post_init__(self) -> None:
        if not (0 <= self.used_percent < 1e4 and 0 <= self.resets_at < LAST_TIME):
            raise ValueError("not a share and a time")


class Verdict(msgspec.Struct, frozen=True):
    kind: Kind | Literal["failed", "no_session"]
    outcome: Outcome | None  # for the books; None if the run says nothing about the backend
    detail: str
    answer: str
    session: str
    tokens: Tokens
    refused: list[str]
    windows: list[Window]

    @property
    def hands_over(self) -> bool:
        return self.kind in _PATIENCE


class Context(msgspec.Struct, frozen=True):
    env: Mapping[str, str] = {}
    started_at: float = 0
    session: str = ""  # if it is known beforehand
    earlier: Tokens = Tokens()  # what this session's earlier runs took
    folder: str = ""
    home: Home | None = None  # for Hermes as a worker


class Reader:
    """One run's reader, in bounded memory. A subclass knows one CLI's events."""

    counts_whole_session = False
    lingers = False  # it can hang on for seconds after its last event

    def __init__(self, context: Context) -> None:
        self.context, self.session = context, context.session
        self._events: list[Event] = []
        self._answer: list[str] = []
        self._answer_size = 0
        self._tokens = Tokens()
        self._refused: dict[str, None] = {}
        self._calls: dict[str, str] = {}
        self._windows: list[Window] = []
        self._complaints: deque[str] = deque(maxlen=40)
        self._failures = 0
        self._blocked: Outcome | None = None
        self._error: tuple[str, Outcome | None] | None = None
        self._finished = False
        self._log: Follower | None = None

    def stdout(self, line: str) -> list[Event]:
        self.on_line(line.rstrip("\r\n"))
        return self._taken()

    def stderr(self, line: str) -> list[Event]:
        if line := without_escapes(line[:4000]).strip():
            self.on_stderr(line)
        return self._taken()

    def poll(self) -> list[Event]:
        """Call it a few times a second, for what a CLI tells only its own files."""
        self.on_poll()
        for line in self._log.read().split("\n") if self._log else ():
            self.on_log(line)
        return self._taken()

    def close(self) -> None:
        if self._log:
            self._log.close()

    def verdict(self, exit_code: int | None) -> Verdict:
        """The last closing event decides. The exit code does only where there is none."""
        answer, detail, lost = self.answer().strip(), "", None
        outcome: Outcome | None = OK
        if self._error:
            detail, outcome = self._error
            lost = _NO_SESSION.search(detail)
        elif self._blocked and not self._finished:
            detail, outcome = self._blocked.detail, self._blocked
        elif not self.succeeded(exit_code, answer):
            said = self.complaint()
            outcome = judge(said)
            ending = "without an answer" if exit_code == 0 else f"with exit code {exit_code}"
            detail = outcome.detail if outcome else f"It ended {ending}. {said[-600:]}".strip()
            lost = _NO_SESSION.search(said)
        earlier = self.context.earlier if self.counts_whole_session else Tokens()
        tokens = Tokens(
            max(0, self._tokens.input - earlier.input), max(0, self._tokens.output - earlier.output)
        )
        return Verdict(
            kind="no_session" if lost else outcome.kind if outcome else "failed",
            outcome=None if lost else outcome,
            detail=detail[:1000],
            answer=answer,
            session="" if lost else self.session,
            tokens=tokens,
            refused=list(self._refused),
            windows=self._windows,
        )

    # What a subclass may override

    def on_line(self, line: str) -> None:
        # Other lines, and events of a shape that a newer version brings, are skipped.
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self.on_event(msgspec.json.decode(line))

    def on_event(self, event: Json) -> None:
        pass

    def on_stderr(self, line: str) -> None:
        if not line.startswith("at "):  # a stack trace would crowd out its message
            self._complaints.append(line)

    def on_poll(self) -> None:
        pass

    def on_log(self, line: str) -> None:
        pass

    def answer(self) -> str:
        cut = "\n[The rest is cut off.]" * (self._answer_size > MAX_ANSWER)
        return "".join(self._answer)[:MAX_ANSWER] + cut

    def succeeded(self, exit_code: int | None, answer: str) -> bool:
        return self._finished

    def complaint(self) -> str:
        errors = [line for line in self._complaints if not line.lower().startswith("warning")]
        return " ".join(errors or self._complaints)[-2000:]

    # What a subclass reports

    def follow(self, log: Path, position: Position | None) -> None:
        """A file that the CLI appends to, whose lines go to `on_log`."""
        self._log = Follower(log, position, _BACKLOG)

    def in_session(self, session: str) -> None:
        if session and session != self.session and session.strip().isprintable():
            self.session = session.strip()[:200]
            self._events.append(Event("session", self.session))

    def say(self, text: str, *, continues: bool = False) -> None:
        """The answer is the last message."""
        if text.strip() and not continues:
            self.forget_answer()
        if self._answer_size <= MAX_ANSWER and text:
            self._answer.append(text[: MAX_ANSWER + 1])
            self._answer_size += len(text)
        if text.strip():
            self._progress(Event("text", text))

    def forget_answer(self) -> None:
        self._answer, self._answer_size = [], 0

    def step(self, tool: str, arguments: Any = None, call: str = "") -> None:
        described = describe(tool, arguments)
        self._calls[call] = described
        if len(self._calls) > 100:
            del self._calls[next(iter(self._calls))]
        self._progress(Event("step", described))

    def refuse(self, action: str = "", *, call: str = "") -> None:
        action = (action or self._calls.get(call) or "a tool call")[:200]
        if action not in self._refused and len(self._refused) < 20:
            self._refused[action] = None
            self._events.append(Event("refused", action))

    def count(self, input: int, output: int, *, adds: bool = False) -> None:
        before = self._tokens if adds else Tokens()
        if all(0 <= int(each) < MOST_USAGE for each in (input, output)):
            self._tokens = Tokens(before.input + int(input), before.output + int(output))

    def retrying(self, outcome: Outcome | None) -> None:
        """A model call failed, and the CLI will try again."""
        if outcome and outcome.kind in _PATIENCE:
            self._failures += 1
            self._events.append(Event("retry", outcome.detail, outcome))
            if self._failures >= _PATIENCE[outcome.kind]:
                self._block(outcome)

    def fail(self, said: str, outcome: Outcome | None) -> None:
        """The CLI gave up."""
        self._error = (outcome.detail if outcome else str(said), outcome)
        if outcome and outcome.kind in _PATIENCE:
            self._block(outcome)

    def finish(self) -> None:
        self._finished, self._error = True, None
        self._events.append(Event("done"))

    def _progress(self, event: Event) -> None:
        self._failures, self._finished = 0, False
        self._events.append(event)

    def _block(self, outcome: Outcome) -> None:
        if not self._blocked:
            self._blocked = outcome
            self._events.append(Event("blocked", outcome.detail, outcome))

    def _taken(self) -> list[Event]:
        events, self._events = self._events, []
        return events


def judge(
    said: str, status: int | None = 0, headers: Mapping[str, str] | None = None
) -> Outcome | None:
    """What an error says about the backend. None if it is not about the backend at all."""
    outcome = classify(status or 0, headers or {}, said)
    if outcome.kind == "overloaded" and not status and not _UNREACHABLE.search(said):
        return Outcome("bad_key", detail=outcome.detail) if _SIGNED_OUT.search(said) else None
    return outcome


def timed_window(minutes: float, used_percent: float, resets_at: float) -> Window:
    return Window(clock.duration(60 * minutes), float(used_percent), float(resets_at))


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


def describe(tool: str, arguments: Any) -> str:
    """One short line for a tool call: the tool, and what it acts on."""
    names = ("command", "file_path", "filePath", "path", "pattern", "query", "url", "description")
    if isinstance(arguments, dict):
        arguments = next((arguments[name] for name in names if arguments.get(name)), "")
    return " ".join(f"{tool} {str(arguments or '')[:400]}".split())[:200]
