"""The pool: from a client's request to the call that answers it."""

import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from hermesctl.hermes.home import Home
from hermesctl.inference import fitting
from hermesctl.inference.answer import DONE
from hermesctl.inference.calls import Call, Failure
from hermesctl.inference.history import message_size
from hermesctl.inference.incidents import Incidents
from hermesctl.inference.members import Member, Refused
from hermesctl.inference.race import PoolSettings, Race
from hermesctl.inference.recent import Recent
from hermesctl.inference.request import ChatRequest, Rejection
from hermesctl.inference.rests import Rests
from hermesctl.inference.rosters import Rosters
from hermesctl.inference.router import Choice, Router
from hermesctl.state import clock
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor

log = logging.getLogger(__name__)
_SUMMARY_PROMPT = (
    "Summarise this part of a conversation for the assistant that will carry it on. Keep the "
    "user's goals, decisions, names, numbers, file paths and open tasks. Write only the summary."
)


class Decision(msgspec.Struct):
    """What became of one request."""

    at: float
    category: str
    reason: str
    is_pooled: bool  # False: the client named the one member
    member: str = ""  # empty: nobody answered
    notes: list[str] = []  # on the members that were passed over
    fitted: str = ""


@dataclass
class Served:
    decision: Decision
    call: Call

    async def events(self) -> AsyncGenerator[bytes]:
        """For a client that streams. They end in `[DONE]` or in an error, never in neither."""
        answer = self.call.answer
        try:
            while not self.call.has_said_all:
                if events := answer.take():
                    yield events
                await self.call.proceed()
            yield answer.take() + DONE
        except Failure as failure:
            self.decision.notes.append(f"{self.call.member.title}: broke off, {failure}")
            message = f"{self.call.member.title} broke off in mid-answer: {failure}. Ask again."
            error = Rejection(502, "upstream_error", message).body()
            yield answer.take() + b"data: %b\n\n" % error


class Pool:
    def __init__(
        self,
        router: Router,
        rosters: Rosters,
        rests: Rests,
        incidents: Incidents,
        settings: Settings,
        secrets: Secrets,
        supervisor: Supervisor,
    ) -> None:
        self.decisions: dict[Home, deque[Decision]] = defaultdict(lambda: deque(maxlen=50))
        self._router, self._rests, self._incidents = router, rests, incidents
        self._rosters = rosters
        self._settings, self._secrets, self._supervisor = settings, secrets, supervisor
        self._holders: Recent[int, str] = Recent(2000)  # the member that has each conversation
        self._signatures: Recent[str, Any] = Recent(2000)
        self._summaries: Recent[bytes, str] = Recent(100)

    @asynccontextmanager
    async def serve(
        self, home: Home, request: ChatRequest, only: Member | None = None
    ) -> AsyncIterator[Served]:
        """Enters at the first token, or at the last if the client does not stream.

        Leaving cancels the call. With no answer to give, it raises `Rejection`.
        """
        if named := only or self._rosters.hosted(home, request.model):
            choice = Choice("", "asked for by name", [named], is_pooled=False)
            if named.is_hosted:  # trying costs no quota, and it knows best whether it is up
                await self._rests.wake(named)
        else:
            choice = await self._router.choose(home, request)
        decision = Decision(time.time(), choice.category, choice.reason, choice.is_pooled)
        self.decisions[home].append(decision)
        # A change to the members or their order frees every conversation.
        history = request.history
        conversation = hash((home.profile, history.conversation, *[m.id for m in choice.members]))
        holder = self._holders.get(conversation) if history.was_answered else None
        members = sorted(choice.members, key=lambda member: member.id != holder)
        try:
            call = await self._answer(home, request, choice, members, decision)
        except Refused as refusal:
            raise self._handed_back(refusal) from None
        try:
            decision.member = self._holders[conversation] = call.member.id
            if call.member is not choice.members[0] and call.member.id == holder:
                decision.notes.append("The conversation stays where its prompt is cached.")
            self._incidents.answered(home, choice, call.member, decision.notes)
            yield Served(decision, call)
            await call.finish()
        finally:
            self._signatures.update(call.answer.signatures)
            await call.close()

    async def _answer(
        self,
        home: Home,
        request: ChatRequest,
        choice: Choice,
        members: list[Member],
        decision: Decision,
    ) -> Call:
        call, race = await self._race(request, members)
        decision.notes = race.notes
        if call:
            return call
        smaller = sorted(race.too_small, key=lambda member: -(member.traits.context or 0))
        # A second go at each, since a refusal corrects our count of its tokens.
        for member in [each for each in smaller for _ in range(2)]:
            room = member.traits.room(request)
            if not room or self._rests.of(member):
                continue
            budget = min(room, request.size) * 9 // 10 - request.tools_size
            summarise = partial(self._summarise, members)
            try:
                fitted = await fitting.fit(
                    request.plain_messages(), budget, message_size, summarise, self._summaries
                )
            except fitting.CannotFit:
                continue
            shorter = msgspec.Raw(msgspec.json.encode(fitted.messages))
            call, _ = await self._race(request.with_messages(shorter), [member])
            if call:
                decision.fitted = f"{fitted.method}; messages={fitted.left_out}"
                log.info("Fitted a request to %s: %s", member.title, decision.fitted)
                return call
        raise self._nobody(home, request, choice, race)

    async def _race(self, request: ChatRequest, members: list[Member]) -> tuple[Call | None, Race]:
        settings = self._settings.read(PoolSettings)
        race = Race(members, self._rests, settings, self._signatures, self._supervisor.spawn)
        while call := await race.first_token(request):
            try:
                if not request.stream:  # the client has seen nothing, so we can still fail over
                    await call.hear_out()
                return call, race
            except Failure as failure:
                race.note_failure(call, failure)
            except BaseException:
                await call.close()
                raise
        return None, race

    async def _summarise(
        self, members: list[Member], messages: list[fitting.Message], room: int
    ) -> str | None:
        for member in members:
            limit = int((member.traits.context or 32_000) * member.traits.bytes_per_token * 0.5)
            prompt = [
                {"role": "system", "content": _SUMMARY_PROMPT},
                {"role": "user", "content": fitting.transcript(messages, limit)},
            ]
            body = {"messages": prompt, "max_tokens": min(member.traits.tokens(room), 2000)}
            try:
                call, _ = await self._race(ChatRequest.parse(msgspec.json.encode(body)), [member])
            except Refused:
                continue
            if call:
                await call.close()
                if text := call.answer.completion()["choices"][0]["message"]["content"]:
                    return str(text)
        return None

    def _nobody(self, home: Home, request: ChatRequest, choice: Choice, race: Race) -> Rejection:
        able = [member for member in choice.members if not member.traits.lacks(request)]
        rests = {member: rest for member in able if (rest := self._rests.of(member))}
        if not able:
            lacks = "; ".join(race.notes)
            return Rejection(400, "invalid_request_error", f"No member can take this. {lacks}.")
        if not rests and all(member in race.too_small for member in able):
            most = max(member.traits.context or 0 for member in able)
            message = f"This is over the maximum context length of {most} tokens. Shorten it."
            return Rejection(400, "context_length_exceeded", message)
        if not choice.is_pooled and able[0].is_hosted:
            why = race.refusal.text if race.refusal else f"{'; '.join(race.notes)}."
            return Rejection(503, "unavailable", self._secrets.mask(why[:4000]))
        wait = math.ceil(min((r.until for r in rests.values()), default=0) - time.time())
        wait = max(wait, 1)
        self._incidents.all_out(home, choice, {m.title: rest.why for m, rest in rests.items()})
        # Hermes reads an error's words too, so the members' own stay out of this one.
        message = f"Every member of the pool is out. The first is back in {clock.duration(wait)}."
        return Rejection(429, "rate_limit_exceeded", message, wait)

    def _handed_back(self, refusal: Refused) -> Rejection:
        status = refusal.status if 400 <= refusal.status < 500 else 400
        return Rejection(status, "invalid_request_error", self._secrets.mask(refusal.text[:4000]))
