"""What a voice note or a plain message leads to: a read at once, and anything else after a tap."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

from hermesctl.commands.dispatch import Dispatcher, refused
from hermesctl.commands.registry import Caller, Command, Effect, Parameter, Registry
from hermesctl.commands.reply import Block, Button, Call, Reply, Text, code
from hermesctl.commands.voice.grammar import Grammar
from hermesctl.commands.voice.say import voice_file
from hermesctl.commands.voice.sentence import Sentence
from hermesctl.media.listening import Transcriber
from hermesctl.media.speaking import Speaker, TtsSettings
from hermesctl.state.errors import Refusal, did_you_mean
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import Settings

_NAMED_BY = ("brain switch", "delegate", "crons pause")  # their arguments are the live fleet
_SLASH_COMMAND = re.compile(r"/([\w-]+)(@\w+)?[.!?]?(\s|$)")  # and not a path
_MOST_HINTS, _MOST_CHOICES, _MOST_SPOKEN = 24, 3, 600
_PHRASES = (
    "Switch to, use, limit, delegate, undo, restart, pause, cancel job, crons, usage, quota, logs, "
    "WebGPU, eval, status"
)


class Interpreter:
    def __init__(
        self,
        registry: Registry,
        dispatcher: Dispatcher,
        transcriber: Transcriber,
        speaker: Speaker,
        settings: Settings,
        secrets: Secrets,
    ) -> None:
        self._registry, self._dispatcher = registry, dispatcher
        self._transcriber, self._speaker = transcriber, speaker
        self._settings, self._secrets = settings, secrets

    async def hear(self, recording: bytes, caller: Caller, follow_up: Call | None) -> None:
        """Answer a voice note. `follow_up` takes its words, if it replies to a job's result."""
        heard = await self._transcriber.transcribe(
            recording, lambda note: caller.tell(Reply([note])), self.hints(caller)
        )
        if not heard.text:
            return await caller.tell(Reply(["I heard no speech in that, so nothing was run."]))
        if follow_up:
            send = Button("Send as follow-up", self._registry.with_text(follow_up, heard.text))
            reply = Reply(["Send this as the follow-up?"], [send])
        else:
            reply = await self.answer(heard.text, caller)
        spoken = _spoken(reply.masked(self._secrets))
        reply.blocks[:0] = ["🎙 I heard:", Text(heard.text, "quote")]
        await caller.tell(reply)
        if self._settings.read(TtsSettings).reply_by_voice and not reply.private:
            await caller.tell(await self._aloud(spoken))

    async def answer(self, text: str, caller: Caller) -> Reply:
        families = self._registry.families(caller.surface)
        typed = _SLASH_COMMAND.match(text)
        if typed and typed[1].lower() not in families:
            return _no_command(typed[1], families)
        calls, is_guess = self.understand(text, caller)
        commands = [self._registry.commands[call.command] for call in calls]
        if len(calls) == 1 and commands[0].effect is Effect.READS:
            reply = await self._dispatcher.run(calls[0], caller)
            reply.buttons += self._delegate(text) * (is_guess and not typed)
            return reply
        lines = [f"/cli-{self._registry.line(call)}"[:300] for call in calls]
        if len(calls) == 1:
            blocks: list[Block] = [code(lines[0]), f"{commands[0].summary} Tap to go ahead."]
            buttons = [Button("Do it", calls[0])]
        elif calls:
            blocks = ["Which one do you mean?"]
            buttons = [Button(x[5:], call) for x, call in zip(lines, calls, strict=True)]
        else:
            first, *others = text.split() or [""]
            word = first.strip("/.,!?") if typed or len(others) < 2 else ""
            blocks, buttons = _no_command(word, families).blocks, []
        # "Image uploads fail, fix that" begins like a command.
        may_be_task = all(each.rest and each.family != "delegate" for each in commands)
        if (may_be_task or is_guess) and text.strip() and not typed:
            buttons += self._delegate(text)
            blocks += ["Or tap to give it to a worker as a task."] * (not calls)
        return Reply(blocks, buttons)

    def understand(self, text: str, caller: Caller) -> tuple[list[Call], bool]:
        """What it may mean, and whether that is a guess which left words out."""

        @cache
        def known(command: str, name: str, *earlier: str) -> list[str]:
            wanted = next(p for p in commands[command].parameters if p.name == name)
            return self._dispatcher.values(wanted, list(earlier), caller)

        def values(command: Command, wanted: Parameter, earlier: list[str]) -> list[str]:
            return known(command.name, wanted.name, *earlier)

        commands = {
            n: c for n, c in self._registry.commands.items() if caller.surface in c.surfaces
        }
        sentence = Sentence(text, chain(*self._fleet(caller)))
        calls, is_guess = Grammar(sentence, commands.values(), values).calls()
        only_reads = all(commands[call.command].effect is Effect.READS for call in calls)
        return calls[: 1 if only_reads else _MOST_CHOICES], is_guess

    def hints(self, caller: Caller) -> str:
        names = [name for kind in self._fleet(caller) for name in kind[: _MOST_HINTS // 2]]
        return ", ".join([*list(dict.fromkeys(names))[:_MOST_HINTS], _PHRASES]) + "."

    def _fleet(self, caller: Caller) -> Iterator[list[str]]:
        """The names of the brains, of the workers, and of the crons."""
        for name in _NAMED_BY:
            wanted = next(p for p in self._registry.commands[name].parameters if p.arg.suggest)
            yield self._dispatcher.values(wanted, [], caller)

    def _delegate(self, text: str) -> list[Button]:
        return [Button("Delegate it", self._registry.with_text(Call("delegate"), text))]

    async def _aloud(self, text: str) -> Reply:
        try:
            return Reply([], files=[voice_file(await self._speaker.speak(text))])
        except Refusal as problem:
            return refused(problem)


def _no_command(word: str, families: Iterable[str]) -> Reply:
    hint = did_you_mean(word.lower(), families, "/cli-")
    return Reply([f"That is no command.{hint} /cli-help lists them."])


def _spoken(reply: Reply) -> str:
    """The start of a reply, without tables and what only an eye can use."""
    lines = [b if isinstance(b, str) else b.text for b in reply.blocks if isinstance(b, str | Text)]
    text = ". ".join(filter(None, (line.strip(" .") for line in lines))).replace("/cli-", "")
    if len(text) > _MOST_SPOKEN:
        text = text[:_MOST_SPOKEN].rpartition(" ")[0] + ". The rest is in the message"
    return "".join(c for c in text if c.isalnum() or c in " .,:;?!%$'()-") or "See the message"
