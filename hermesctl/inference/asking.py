"""Asking one brain directly, with no agent around it and no fallback behind it."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec

from hermesctl.fleet.failures import LABELS, OK, classify
from hermesctl.fleet.health import backend_id
from hermesctl.fleet.http import Http
from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.probes import Prober
from hermesctl.fleet.standings import Standings
from hermesctl.hermes import hosted, pool
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.home import Home
from hermesctl.hermes.program import Program
from hermesctl.inference.answer import as_stream
from hermesctl.inference.pool import Pool
from hermesctl.inference.request import ChatRequest, Rejection
from hermesctl.inference.rests import Rests
from hermesctl.inference.rosters import Rosters
from hermesctl.inference.thinking import Split, ThinkSplitter
from hermesctl.state import instance
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import General, Settings
from hermesctl.state.supervisor import Supervisor

Json = dict[str, Any]
_LONGEST_ANSWER = 8192  # tokens, for the protocols that need a limit
_PATIENCE = 300  # seconds for a whole answer through Hermes's client


@dataclass(frozen=True)
class Target:
    brain: Brain
    model: str
    is_ours: bool = False  # the pool, `local` or `webgpu`: the running process holds them

    @property
    def title(self) -> str:
        return self.model if self.is_ours else f"{self.brain.name} ({self.model})"


class Asker:
    def __init__(
        self,
        pool: Pool,
        rosters: Rosters,
        rests: Rests,
        prober: Prober,
        program: Program,
        ledger: Ledger,
        standings: Standings,
        http: Http,
        settings: Settings,
        supervisor: Supervisor,
    ) -> None:
        self._pool, self._rosters, self._rests, self._program = pool, rosters, rests, program
        self._prober, self._ledger, self._standings = prober, ledger, standings
        self._http, self._settings, self._supervisor = http, settings, supervisor

    async def target(self, home: Home, name: str, model: str = "") -> Target:
        """The brain that the owner means. With no name, Hermes's own."""
        brains, (word, slash, route) = home.brains(), name.lower().rstrip(".,").partition("/")
        own_pool = brains.available.get(pool.PROVIDER)
        if word == pool.NAME and (not own_pool or pool.is_pool(own_pool)):
            if model:
                raise Refusal("The pool chooses the model. Name a brain, or pool/<category>.")
            return Target(Brain(pool.PROVIDER, pool.NAME), word + slash + route, is_ours=True)
        if name:
            brain = hosted.find(brains, name)
        elif brains.primary:
            brain = brains.of(brains.primary)
        else:
            raise Refusal("Hermes has no brain yet. /cli-brain shows what it could use.")
        if served := hosted.name_in(brains, brain.id):
            if model:
                raise Refusal(f"{served} answers with the model it has loaded. See /cli-{served}.")
            return Target(brain, served, is_ours=True)
        model = await self._standings.model_for(home, brain, model)
        if not model:
            some = ", ".join((await self._prober.list_models(brain))[:8])
            raise Refusal(f"Name a model for {brain.name}{', such as ' * bool(some)}{some}.")
        return Target(brains.of(brains.route_to(brain, model)), model, pool.is_pool(brain))

    async def ask(self, home: Home, target: Target, messages: list[Json]) -> AsyncGenerator[Split]:
        """Its thinking and its answer as they come. Closing this hangs up."""
        options = {"stream": True, "stream_options": {"include_usage": True}}
        body = msgspec.json.encode({"model": target.model, "messages": messages} | options)
        is_elsewhere = not self._supervisor.is_daemon and instance.running_pid(self._settings.home)
        if target.is_ours and is_elsewhere:
            events = self._through_process(home, body)
        elif target.is_ours or not self._rosters.obstacle(home.brains(), target.brain):
            events = self._through_pool(home, target, body)
        else:
            events = self._through_hermes(home, target, messages)
        splitter, ending, has_answered = ThinkSplitter(), None, False
        async with aclosing(events):
            async for batch in events:
                for chunk in _chunks(batch):
                    choice = (chunk.get("choices") or [{}])[0]
                    ending = choice.get("finish_reason") or ending
                    split = _split(splitter, choice.get("delta") or {})
                    has_answered = has_answered or bool(split.answer)
                    yield split
        yield (rest := splitter.end())
        if ending == "length":
            raise Refusal(f"{target.title} stopped at its length limit. Ask for less at once.")
        if not (has_answered or rest.answer):
            raise Refusal(f"{target.title} gave no answer. Ask again, or try another brain.")

    async def renew_sign_in(self, home: Home, brain: Brain, model: str) -> None:
        """A probe is guarded and never cut short, so it does a due refresh before a long call."""
        if brain.signs_in and home.credentials().refresh_is_due(brain.id):
            probe = await self._prober.probe(home, brain, model)
            if probe.skipped:
                raise Refusal(f"{brain.name} was not asked: {probe.skipped}. Try another brain.")

    async def _through_pool(self, home: Home, target: Target, body: bytes) -> AsyncGenerator[bytes]:
        member = None
        if not target.is_ours:
            roster = await self._rosters.serving(home)
            member = self._rosters.member(home, roster, target.brain, target.model)
            await self._rosters.listed()
        try:
            async with (
                self._pool.serve(home, ChatRequest.parse(body), member) as served,
                aclosing(served.events()) as events,
            ):
                async for batch in events:
                    yield batch
        except Rejection as rejection:
            if member and rejection.status == 429:
                rest = self._rests.of(member)
                raise _unavailable(target, rest.why if rest else LABELS["overloaded"]) from None
            raise _complaint(msgspec.json.decode(rejection.body())) from None

    async def _through_process(self, home: Home, body: bytes) -> AsyncGenerator[bytes]:
        general = self._settings.read(General)
        url = f"{pool.url(general.port, home.profile)}/chat/completions"
        headers = {"Authorization": f"Bearer {general.api_key}"}
        try:
            async with self._http.request("POST", url, data=body, headers=headers) as response:
                if response.status != 200:
                    raise _complaint(await response.json())
                unread = b""
                async for data in response.content.iter_any():
                    batch, _, unread = (unread + data).rpartition(b"\n")
                    yield batch
        except aiohttp.ClientError:
            advice = "/cli-status shows how it is doing."
            raise Refusal(f"hermesctl does not answer on port {general.port}. {advice}") from None

    async def _through_hermes(
        self, home: Home, target: Target, messages: list[Json]
    ) -> AsyncGenerator[bytes]:
        """Sign-ins, and protocols that only Hermes speaks. The answer comes whole."""
        brain, id, key = target.brain, backend_id(home, target.brain), ""
        if not brain.signs_in:
            account = brain.accounts_to_try[0]
            brain, key = brain.for_account(account), account.key
        await self.renew_sign_in(home, brain, target.model)
        if denial := await self._ledger.admit(id):
            raise _unavailable(target, denial.why)
        started = time.monotonic()
        request = {"provider": brain.provider, "model": target.model, "messages": messages}
        place = {"key": key, "base_url": brain.own_url, "api_mode": brain.api_mode}
        limits = {"max_tokens": _LONGEST_ANSWER, "timeout": _PATIENCE}
        reply = await self._program.run_script(
            home, "probe.py", request | place | limits, _PATIENCE + 90
        )
        if "unable" in reply:
            await self._ledger.release(id)
            raise Refusal(f"This Hermes cannot call {brain.name} ({reply['unable']}). Use --agent.")
        outcome = OK
        if reply["status"] != 200:
            outcome = classify(reply["status"], reply["headers"], reply["body"], brain.id)
        is_our_fault = outcome.kind in ("bad_request", "context_too_long", "model_gone")
        await self._ledger.record(
            id,
            target.model,
            outcome,
            input_tokens=reply.get("input_tokens", 0),
            output_tokens=reply.get("output_tokens", 0),
            seconds=time.monotonic() - started,
            rests=not is_our_fault,
        )
        if not outcome.ok:
            denial = None if is_our_fault else self._ledger.check(id)
            why = denial.why if denial else f"{LABELS[outcome.kind]} ({outcome.detail})"
            raise _unavailable(target, why)
        yield as_stream(msgspec.json.encode({"choices": [reply["choice"]]}))


def _chunks(batch: bytes) -> Iterator[Json]:
    for line in batch.split(b"\n"):
        if line.startswith(b"data: {"):
            if (chunk := msgspec.json.decode(line[6:])).get("error"):
                raise _complaint(chunk)
            yield chunk


def _split(splitter: ThinkSplitter, delta: Json) -> Split:
    """Thinking comes in a field of its own, in parts of its own, or between tags."""
    thought = _text(delta.get("reasoning_content") or delta.get("reasoning"))
    if isinstance(content := delta.get("content"), list):
        thought += "".join(_text(p.get("thinking")) for p in content if isinstance(p, dict))
    split = splitter.feed(_text(content))
    return Split(thought + split.reasoning, split.answer)


def _text(value: object) -> str:
    if isinstance(value, list):
        return "".join(_text(part.get("text")) for part in value if isinstance(part, dict))
    return value if isinstance(value, str) else ""


def _complaint(reply: Json) -> Refusal:
    error = reply["error"]
    return Refusal(str(error.get("message", error) if isinstance(error, dict) else error)[:1000])


def _unavailable(target: Target, why: str) -> Refusal:
    return Refusal(
        f"{target.title}: {why}. Try another brain. /cli-brain test {target.brain.name} checks it."
    )
