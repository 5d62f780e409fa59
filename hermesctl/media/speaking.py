"""Text to a voice message: edge-tts, and offline Piper when that fails."""

import re
import time

import msgspec

from hermesctl.fleet.failures import OK, classify
from hermesctl.fleet.http import proxy_for
from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.media import MediaCatalog
from hermesctl.jobs import processes
from hermesctl.media.listening import child_environment
from hermesctl.media.speech import Order, Speech
from hermesctl.state import extras
from hermesctl.state.errors import Refusal, UsageError, did_you_mean
from hermesctl.state.settings import Section, Settings

MOST_CHARACTERS = 4000
_EDGE = "https://speech.platform.bing.com"
VOICES = {
    "emma": "en-US-EmmaMultilingualNeural",
    "andrew": "en-US-AndrewMultilingualNeural",
    "ava": "en-US-AvaMultilingualNeural",
    "brian": "en-US-BrianMultilingualNeural",
    "sonia": "en-GB-SoniaNeural",
    "ryan": "en-GB-RyanNeural",
}


def get_piper() -> str:
    return f"For an offline voice, run `{extras.command('piper')}`."


class TtsSettings(Section):
    section = "tts"
    voice: str = "emma"
    piper_voice: str = "en_US-ljspeech-medium"  # or the path of an .onnx file
    reply_by_voice: bool = False
    edge_url: str = ""


class Speaker:
    def __init__(self, settings: Settings, ledger: Ledger, catalog: MediaCatalog) -> None:
        self._settings, self._ledger, self._catalog = settings, ledger, catalog

    async def speak(self, text: str, voice: str = "", only: str = "") -> Speech:
        """`only` names the one backend to try, even if it is resting."""
        if len(text) > MOST_CHARACTERS:
            raise UsageError(f"That is over {MOST_CHARACTERS:,} characters. Send less.")
        if not any(map(str.isalnum, text)):
            raise UsageError("There is nothing to say in that. Give some words.")
        chosen = self._settings.read(TtsSettings)
        voices = {"edge": _edge_voice(voice or chosen.voice), "piper": chosen.piper_voice}
        has_piper = self._catalog.find("piper").is_set_up({})
        ids = [f"media:{only}"] if only else ["media:edge", *["media:piper"] * has_piper]
        picks = self._ledger.pick("audio", ids)
        proxy = proxy_for(chosen.edge_url.replace("ws", "http", 1) or _EDGE)
        problems = []
        for id in picks.ranked:
            name = id.removeprefix("media:")
            # With no other voice to turn to, a minute's rest would only be a minute's silence.
            if denial := await self._ledger.admit(id, despite_rest=len(ids) == 1):
                problems.append(f"{name} is {denial.why}.")
                continue
            try:
                speech = await self._synthesise(
                    id, Order(name, text, voices[name], chosen.edge_url, proxy)
                )
            except Refusal as problem:
                problems.append(f"{name} failed: {str(problem).rstrip('.')}.")
                continue
            if name == "piper" and not only and (problems or voice):
                speech.note = " ".join([*problems, "This is Piper's offline voice."])
            return speech
        raise Refusal(" ".join([*problems, "Try again later." if has_piper else get_piper()]))

    async def _synthesise(self, id: str, order: Order) -> Speech:
        started = time.monotonic()
        done = await processes.run(
            processes.own_module("media.synthesiser"),
            child_environment(self._settings),
            timeout=600,
            stdin=msgspec.json.encode(order).decode(),
        )
        said = done.complaint.splitlines()[-1] if done.code else ""
        if "No audio was received" in said:  # the request's fault, so edge need not rest
            await self._ledger.record(id, order.voice, classify(400, {}, said))
            raise Refusal(f"it has no voice {order.voice}, or that voice cannot read this text")
        outcome = classify(0, {}, said) if done.code else OK
        await self._ledger.record(id, order.voice, outcome, seconds=time.monotonic() - started)
        if done.code:
            raise Refusal(said)
        return msgspec.json.decode(done.stdout, type=Speech)


def _edge_voice(typed: str) -> str:
    if typed.lower() in VOICES:
        return VOICES[typed.lower()]
    if full := re.fullmatch(r"(?i)([a-z]{2,3})-([a-z]{2})-([a-z-]+?)(?:neural)?", typed):
        name = full[3].capitalize() if full[3].islower() else full[3]
        return f"{full[1].lower()}-{full[2].upper()}-{name.replace('multi', 'Multi')}Neural"
    hint = did_you_mean(typed, VOICES) or f" Use {', '.join(VOICES)}, or one like de-DE-Katja."
    raise UsageError(f"There is no voice called {typed[:60]}.{hint}")
