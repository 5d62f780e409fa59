"""One call to one seat of one member, from its first byte to its entry in the ledger."""

import asyncio
import time
from collections.abc import Callable

from hermesctl.fleet.failures import LABELS, OK, Outcome, classify
from hermesctl.fleet.ledger import MOST_USAGE
from hermesctl.inference.answer import Answer
from hermesctl.inference.lessons import learn
from hermesctl.inference.members import Refused
from hermesctl.inference.request import ChatRequest
from hermesctl.inference.rests import Admission, Rests

_SILENT_REST = 300  # finding out that it is still silent costs a whole deadline
_GOODBYE = 1  # seconds for a finished stream to close


class Failure(Exception):
    """The call is over, and booked."""

    def __init__(self, outcome: Outcome, refusal: Refused | None, taught: bool) -> None:
        super().__init__(LABELS[outcome.kind])
        self.outcome, self.refusal, self.taught = outcome, refusal, taught


class Call:
    def __init__(
        self, admission: Admission, request: ChatRequest, body: bytes, rests: Rests, stall: float
    ) -> None:
        self.member, self.seat, self.request = admission.member, admission.seat, request
        self._admission = admission
        self.answer = Answer(request.wants_usage, keeps_chunks=not request.stream)
        self.is_over = False
        self._chunks, self._rests, self._stall = self.seat.send(body), rests, stall
        self._started = time.monotonic()
        self._is_overdue = self._is_booked = False
        self._fault: Exception | None = None

    async def begin(self, patience: float) -> None:
        """Wait for the first real token."""
        try:
            await self._read_until(lambda: self.answer.has_begun, patience)
            self.member.traits.waits.append(time.monotonic() - self._started)
        finally:
            self.member.traits.overdue -= self._is_overdue
            self._is_overdue = False

    def mark_overdue(self) -> None:
        self.member.traits.overdue += not self._is_overdue
        self._is_overdue = True

    async def proceed(self) -> None:
        """Wait for the next event, or the end."""
        answer = self.answer
        before = answer.events, answer.has_ended
        await self._read_until(
            lambda: self.is_over or before != (answer.events, answer.has_ended),
            _GOODBYE if answer.has_ended else self._stall,
        )

    @property
    def has_said_all(self) -> bool:
        return self.is_over or (self.answer.has_ended and self.answer.is_whole)

    async def hear_out(self) -> None:
        while not self.has_said_all:
            await self.proceed()

    async def finish(self) -> None:
        """Let a whole answer's stream close, so that its connection is used again."""
        while self.has_said_all and not self.is_over:
            await self.proceed()

    async def close(self) -> None:
        """Hang up if it is still going, and book it."""
        self.is_over = True
        try:
            await self._chunks.aclose()
        finally:
            if not self._is_booked:
                self._is_booked = True
                outcome = OK if self.answer.is_whole else None
                await self._rests.ended(self._admission, outcome, self._usage())

    async def _read(self) -> None:
        """A fault comes out at the next read, so that the tokens ahead of it come first."""
        if self._fault:
            raise self._fault
        data = await anext(self._chunks, None)
        try:
            self.answer.feed(b"\n" if data is None else data)
            if (data is None or self.answer.has_ended) and not self.answer.is_whole:
                raise ConnectionError("its reply broke off")
            self.is_over = data is None
        except (Refused, ConnectionError) as fault:
            self._fault = fault

    async def _read_until(self, is_enough: Callable[[], bool], patience: float) -> None:
        refusal = None
        try:
            async with asyncio.timeout(patience):
                while not is_enough():
                    await self._read()
            return
        except Refused as error:
            refusal = error
            outcome = classify(error.status, error.headers, error.text, self.member.name)
            if outcome.ok or 300 <= error.status < 400:
                outcome = Outcome("overloaded", None, "its reply held no answer")
        except TimeoutError:
            outcome = Outcome("overloaded", _SILENT_REST, f"silent for {patience:.0f} s")
        except OSError as error:
            outcome = Outcome("overloaded", None, str(error))
        if self.answer.is_whole:  # only its usage or its last line went missing
            self.is_over = True
        else:
            raise await self._fail(outcome, refusal)

    async def _fail(self, outcome: Outcome, refusal: Refused | None) -> Failure:
        self.is_over = True
        await self._chunks.aclose()
        self._is_booked = True
        said = refusal.text if refusal else ""
        taught = not self.answer.has_begun and learn(
            self.member.traits, self.request, outcome, said
        )
        is_ours = taught or outcome.kind in ("bad_request", "context_too_long")
        if is_ours and self.answer.has_begun:
            outcome, is_ours = Outcome("overloaded", None, outcome.detail), False
        await self._rests.failed(self._admission, None if is_ours else outcome, said)
        return Failure(outcome, refusal, taught)

    def _usage(self) -> dict[str, float]:
        """As reported. A member that reports none is booked at our estimate."""
        traits = self.member.traits
        reported = self.answer.usage.items()
        usage = {n: v for n, v in reported if type(v) in (int, float) and 0 <= v < MOST_USAGE}
        if tokens := usage.get("prompt_tokens"):
            traits.correct(self.request.size, tokens)
        elif self.answer.has_begun:
            usage["prompt_tokens"] = traits.tokens(self.request.size)
            usage["completion_tokens"] = self.answer.events
        if self.answer.is_whole:
            usage["seconds"] = time.monotonic() - self._started
        return usage
