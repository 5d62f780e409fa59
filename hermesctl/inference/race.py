"""Getting a first token from somebody: fail over from the failing, and race the silent."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from hermesctl.inference.calls import Call, Failure
from hermesctl.inference.members import Member, Refused, Seat
from hermesctl.inference.request import ChatRequest
from hermesctl.inference.rests import Rest, Rests
from hermesctl.inference.shaping import shape
from hermesctl.state.settings import Section
from hermesctl.state.waiting import at_most

Seconds = Annotated[float, msgspec.Meta(gt=0)]
_LOCAL_FACTOR = 8  # a local model reads a long prompt slowly
# How many deadlines a silent call gets: fewer when a paid member is waiting for it to fail.
_PATIENCE, _PATIENCE_BEFORE_PAID = 12, 4
_MOST_LESSONS = 8


class PoolSettings(Section):
    section = "pool"
    deadline: Seconds = 15
    stall: Seconds = 120
    router_model: str = "Xenova/all-MiniLM-L6-v2"


class Race:
    """One request's way through the members. `notes` says what became of each."""

    def __init__(
        self,
        members: list[Member],
        rests: Rests,
        settings: PoolSettings,
        signatures: Mapping[str, Any],
        spawn: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self.notes: list[str] = []
        self.too_small: list[Member] = []
        self.refusal: Refused | None = None  # the last one
        self._waiting = [(member, seat) for member in members for seat in member.seats]
        self._doubtful: list[tuple[Member, Seat]] = []  # resting on a guess
        self._running: dict[asyncio.Task[None], Call] = {}
        self._rests, self._settings, self._signatures = rests, settings, signatures
        self._spawn, self._lessons, self._news = spawn, 0, asyncio.Event()

    async def first_token(self, request: ChatRequest) -> Call | None:
        """The call that answered first, or None with nobody left. Ask again to fail over."""
        winner, due = None, 0.0
        try:
            while not winner:
                if time.monotonic() >= due or not self._running:
                    due = time.monotonic() + await self._start_next(request)
                if not self._running:
                    return None
                if not (done := await self._ended_by(due)):
                    self._mark_silence()
                elif good := [task for task in done if not task.exception()]:
                    winner = self._running.pop(good[0])
                elif isinstance(failure := (task := done.pop()).exception(), Failure):
                    self.note_failure(self._running.pop(task), failure)
                    due = 0
                else:
                    task.result()
            return winner
        finally:
            while self._running:
                task, call = self._running.popitem()
                if not winner:
                    task.cancel()
                else:  # it may yet be needed, if the winner breaks off
                    self._doubtful.append((call.member, call.seat))
                self._spawn(_see_out(task, call))

    def note_failure(self, call: Call, failure: Failure) -> None:
        member, outcome, self.refusal = call.member, failure.outcome, failure.refusal
        has_healed = member.traits.heals_itself and call.answer.has_begun
        if (failure.taught or has_healed) and self._lessons < _MOST_LESSONS:
            self._lessons += 1
            self._waiting.insert(0, (member, call.seat))
            return
        self._note(member, str(failure))
        if outcome.kind in ("overloaded", "model_gone", "context_too_long"):
            self._drop(member)
        if outcome.kind == "context_too_long":
            self.too_small.append(member)
        elif outcome.kind == "bad_request" and not self._running:
            raise failure.refusal or Refused(400, {}, outcome.detail)

    async def _ended_by(self, due: float) -> list[asyncio.Task[None]]:
        """As `asyncio.wait`, which would hand on a first token one turn of the loop later."""
        while not (done := [task for task in self._running if task.done()]):
            if (left := due - time.monotonic()) <= 0:
                break
            self._news.clear()
            await at_most(left, self._news.wait())
        return done

    async def _begin(self, call: Call, patience: float) -> None:
        try:
            await call.begin(patience)
        finally:
            self._news.set()

    async def _start_next(self, request: ChatRequest) -> float:
        """Returns the seconds until the one after it is due."""
        while picked := self._pick():
            member, seat, last_resort = picked
            if (lack := member.traits.lacks(request)) or not member.traits.fits(request):
                self.too_small += [member] * (not lack)
                self._note(member, lack or "too small for it")
                self._drop(member)
                continue
            admission = await self._rests.admit(member, seat, last_resort)
            if isinstance(admission, Rest):
                self._doubtful += [(member, seat)] * (admission.is_guess and not last_resort)
                self._note(member, admission.why)
                continue
            start = self._settings.deadline * (_LOCAL_FACTOR if member.is_local else 1)
            deadline = member.traits.deadline(start)
            paid_waits = any(each.is_paid and each is not member for each, _ in self._waiting)
            patience = max(start, deadline) * (_PATIENCE_BEFORE_PAID if paid_waits else _PATIENCE)
            body = shape(request, member, self._signatures)
            call = Call(admission, request, body, self._rests, self._settings.stall)
            self._running[asyncio.create_task(self._begin(call, patience))] = call
            return deadline
        return math.inf

    def _pick(self) -> tuple[Member, Seat, bool] | None:
        busy = [call.member for call in self._running.values()]
        choices = self._waiting
        if busy or (choices and choices[0][0].traits.overdue):
            rivals = [(m, seat) for m, seat in choices if not m.is_paid and m not in busy]
            prompt = [(m, seat) for m, seat in rivals if not m.traits.overdue]
            if prompt and not busy:
                self._note(choices[0][0], "still silent")
            choices = prompt or (rivals if busy else choices)
        if choices:
            self._waiting.remove(picked := choices[0])
            return (*picked, False)
        return (*self._doubtful.pop(0), True) if self._doubtful and not busy else None

    def _mark_silence(self) -> None:
        for call in self._running.values():
            call.mark_overdue()
            self._note(call.member, "silent past its deadline")

    def _drop(self, member: Member) -> None:
        self._waiting = [each for each in self._waiting if each[0] is not member]
        self._doubtful = [each for each in self._doubtful if each[0] is not member]

    def _note(self, member: Member, what: str) -> None:
        if (note := f"{member.title}: {what}") not in self.notes:
            self.notes.append(note)


async def _see_out(task: asyncio.Task[None], call: Call) -> None:
    """A loser is cancelled at its own first token: a slow one earns time, a dead one rests."""
    try:
        with suppress(Failure):
            await task
    finally:
        await call.close()
