"""The pool's side of the ledger: who may be called, and whom a failure is to rest."""

import re
import time

import msgspec

from hermesctl.fleet.failures import Outcome
from hermesctl.fleet.health import Health, HealthBook
from hermesctl.fleet.ledger import Ledger
from hermesctl.inference.members import Member, Seat

_GONE_FOR = 3600


class Rest(msgspec.Struct, frozen=True):
    why: str
    until: float
    is_guess: bool = False  # a passing fault with no stated end: worth a try if nobody else is left


class Admission(msgspec.Struct, frozen=True):
    member: Member
    seat: Seat
    is_counted: bool  # already, for the sake of a cap. Otherwise the call's end counts it


class Rests:
    """Quota and keys rest an account. An outage rests one model, and not its provider's others."""

    def __init__(self, ledger: Ledger, health: HealthBook) -> None:
        self._ledger, self._health = ledger, health

    async def admit(self, member: Member, seat: Seat, last_resort: bool) -> Admission | Rest:
        """Allow a call that is about to be made, or say why it may not be."""
        if self._ledger.is_free(seat.backend, _model_id(member, seat)):
            return Admission(member, seat, is_counted=False)
        rest = self._of_model(member, seat)
        if rest and not (last_resort and rest.is_guess):
            return self.of_seat(member, seat) or rest
        denial = await self._ledger.admit(seat.backend)
        if rest and not denial:
            await self._health.wake(_model_id(member, seat))
        return Rest(denial.why, denial.until) if denial else Admission(member, seat, True)

    async def wake(self, member: Member) -> None:
        """End its cooldowns. The owner's caps stay."""
        for seat in member.seats:
            for backend in (seat.backend, _model_id(member, seat)):
                if (health := self._health.of(backend)) and health.is_resting:
                    await self._health.wake(backend)

    def of_seat(self, member: Member, seat: Seat) -> Rest | None:
        denial, rest = self._ledger.check(seat.backend), self._of_model(member, seat)
        if denial and not (rest and not rest.is_guess and rest.until > denial.until):
            return Rest(denial.why, denial.until)
        return rest

    def of(self, member: Member) -> Rest | None:
        """Why none of its seats can be called, if that is so."""
        rests = [rest for seat in member.seats if (rest := self.of_seat(member, seat))]
        return min(rests, key=lambda r: r.until) if len(rests) == len(member.seats) else None

    def last_answer(self, member: Member) -> float | None:
        health = self._health.of(member.backend)
        is_its_own = health and health.kind == "ok" and health.model == member.model
        return health.verified_at if health and is_its_own else member.traits.answered_at

    async def ended(
        self, admission: Admission, outcome: Outcome | None, usage: dict[str, float]
    ) -> None:
        """With no `outcome`, the call was cancelled."""
        member, seat = admission.member, admission.seat
        if outcome:
            member.traits.answered_at = time.time()
        await self._ledger.record(
            seat.backend,
            member.model,
            outcome,
            input_tokens=int(usage.get("prompt_tokens", 0)),
            output_tokens=int(usage.get("completion_tokens", 0)),
            cost=usage.get("cost", 0),
            seconds=usage.get("seconds"),
            admitted=admission.is_counted,
        )

    async def failed(self, admission: Admission, outcome: Outcome | None, said: str) -> None:
        """With no `outcome`, the request was at fault, and nobody rests."""
        member, seat, counted = admission.member, admission.seat, outcome or Outcome("bad_request")
        await self._ledger.record(
            seat.backend, member.model, counted, admitted=admission.is_counted, rests=False
        )
        if not outcome or member.traits.heals_itself:
            return
        if outcome.kind == "model_gone":
            outcome = Outcome(outcome.kind, _GONE_FOR, outcome.detail)
        if outcome.kind in ("overloaded", "model_gone"):
            resting = [_model_id(member, each) for each in member.seats]
        elif outcome.kind in ("hard_quota", "rate_limit") and _is_per_model(member, said):
            resting = [_model_id(member, seat)]
        else:
            resting = [seat.backend if len(member.seats) > 1 else member.backend]
        for backend in resting:
            await self._health.record(backend, member.model, outcome)

    def _of_model(self, member: Member, seat: Seat) -> Rest | None:
        health = self._health.of(_model_id(member, seat))
        if not health or not health.is_resting or self._answered_since(member, seat, health):
            return None
        is_guess = health.kind == "overloaded" and not health.reset_is_known
        return Rest(health.describe(), health.rests_until, is_guess)

    def _answered_since(self, member: Member, seat: Seat, failure: Health) -> bool:
        """As after a `/cli-brain test`."""
        latest = self._health.of(seat.backend if len(member.seats) > 1 else member.backend)
        works = latest and latest.kind == "ok" and latest.model == member.model
        return bool(latest and works and latest.checked_at > failure.checked_at)


def _model_id(member: Member, seat: Seat) -> str:
    return f"model:{seat.backend}/{member.model}"


def _is_per_model(member: Member, said: str) -> bool:
    return bool(re.search(rf"(?i)permodel|for (model )?\W?{re.escape(member.model)}", said))
