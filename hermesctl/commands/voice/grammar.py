"""From plain words to commands, with no model. Everything but the synonyms is the registry's.

A reading finds a command's name and its arguments in a sentence, in any order. The words that it
leaves over count against it: "please" hardly, "nginx" a lot, and "not" or "fix" rule it out. The
more a reading has found, the more it may leave over.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, product
from math import inf

from hermesctl.commands.registry import Command, Effect, Parameter
from hermesctl.commands.reply import Call
from hermesctl.commands.voice.sentence import MOST_WORDS, Sentence, Span, stem, stems
from hermesctl.commands.voice.vocabulary import (
    BLOCKING,
    IDIOMS,
    LIGHT,
    MAKING,
    QUALIFYING,
    SYNONYMS,
)

Values = Callable[[Command, Parameter, list[str]], list[str]]  # what an argument may be right now

# What a word costs that is left over.
_SLIGHT, _REMARK, _TOPIC, _STRAY, _OBJECT = 0.04, 0.2, 0.3, 0.6, 1.0
_SLACK = (0.25, 0.7, 1.3)  # for one thing found, two, and more. Slight words are not counted
_CLOSE_CALL, _LITTLE_DOUBT, _SURE = 0.025, 0.1, 0.15
_LONGEST_HEAD, _MOST_NAMINGS, _MOST_READINGS = 12, 24, 100
_VAGUE_VERBS = ("add", "remove", "move", "set", "list", "open")  # they need their family said
_LEAD_IN = re.compile(r"(?i)^(?: (?:of|to) (?=\S)| (?:this|it|a task)[:,.]| me(?= ))?[:,.;!–—\s]*")
_ORDERS = ("off", "until", "till")  # these make a sentence an order, unless it asks
_LIGHT = stems(" ".join(LIGHT))


@dataclass(frozen=True)
class _Reading:
    command: Command
    said: Span
    found: int  # words of its name, and arguments
    needs_name: bool = False  # its family is unsaid, so a name from the fleet has to show it
    arguments: dict[str, Span] = field(default_factory=dict)


class Grammar:
    def __init__(self, sentence: Sentence, commands: Collection[Command], values: Values) -> None:
        self._sentence, self._commands, self._values = sentence, commands, values
        self._words = sentence.words
        self._fleet = {at for name in sentence.fleet for at in name.places}
        self._verbs = stems(" ".join(command.verb for command in commands))
        self._meaningful = stems(" ".join([*(c.name for c in commands), *SYNONYMS.values()]))

    def calls(self) -> tuple[list[Call], bool]:
        """The best reading and any nearly as good, and whether it left a word of weight over."""
        if not self._words:
            return [], True
        scored = [
            judged
            for command in self._commands
            for reading in islice(self._readings(command), _MOST_READINGS)
            if (judged := self._judge(reading))
        ]
        scored.sort(key=lambda each: each[0])
        close = [call for doubt, _, call in scored if doubt <= scored[0][0] + _CLOSE_CALL]
        unique = [call for place, call in enumerate(close) if call not in close[:place]]
        return unique, not scored or scored[0][1]

    def _readings(self, command: Command) -> Iterator[_Reading]:
        if len(self._words) < MOST_WORDS or command.free_text:
            for naming in islice(self._namings(command), _MOST_NAMINGS):
                yield from self._filled(naming, _spoken(command))

    def _namings(self, command: Command) -> Iterator[_Reading]:
        for span in self._sentence.phrases(IDIOMS.get(command.name, "")):
            yield _Reading(command, span, 1)
        name = command.name.split()
        ways = [(name, 0.0, False)]
        if command.implied:  # "brain copilot"
            ways.append((name[:1], 0.02, False))
        if command.verb and command.verb not in _VAGUE_VERBS:  # "pause the digest"
            is_plain = command.family == "brain" and name[1] in ("chain", "test")
            ways.append((name[1:], 0 if is_plain else 0.05, not is_plain or name[1] == "test"))
        if command.name == "crons show" and self._sentence.asks(0):  # "how did the digest go?"
            ways.append(([], 0.05, True))
        for words, doubt, needs_name in ways:
            for spans in product(*map(self._sentence.saying, words)):
                said = sum(spans, Span(doubt=doubt))
                if len(said.places) == sum(len(span.places) for span in spans):
                    yield _Reading(command, said, len(words), needs_name)

    def _filled(self, now: _Reading, waiting: list[Parameter]) -> Iterator[_Reading]:
        if not waiting:
            yield now
            return
        wanted, *others = waiting
        for span in self._candidates(now, wanted):
            # "Errors" and "uncap" say both a command and its argument.
            if span.places.isdisjoint(now.said.places) or wanted.choices or span.value == "off":
                said, arguments = now.said + span, now.arguments | {wanted.name: span}
                filled = replace(now, said=said, found=now.found + 1, arguments=arguments)
                yield from self._filled(filled, others)
        if not wanted.required:
            can_skip = wanted.is_option or wanted.choices
            yield from self._filled(now, [p for p in others if can_skip or p.is_option])

    def _candidates(self, now: _Reading, wanted: Parameter) -> Iterator[Span]:
        sentence = self._sentence
        if wanted.type is bool:
            yield from (Span(s.places, s.doubt, True) for s in sentence.saying(wanted.flag))
            return
        if wanted.flag == "--for":
            yield from sentence.durations()
            return
        # Its help says when it takes one of these.
        for word in [*wanted.choices, *re.findall(r"(?<=or )all\b|\boff\b", wanted.arg.help)]:
            # One "off" lifts every cap, and "drop the cap to ten" lifts none.
            if word != "off" or not (sentence.numbers or len(now.arguments) > 1):
                yield from (replace(span, value=word) for span in sentence.saying(word))
        if wanted.arg.suggest:
            yield from self._names(now, wanted)
        elif wanted.type is int or wanted.arg.help.startswith("Calls"):  # a cap may be `off`
            yield from self._numbers(wanted)

    def _names(self, now: _Reading, wanted: Parameter) -> Iterator[Span]:
        command, sentence = now.command, self._sentence
        given = [now.arguments[p.name] for p in command.positionals if p.name in now.arguments]
        names = sentence.names(self._values(command, wanted, [span.value for span in given]))
        spans = sorted(names, key=lambda span: min(span.places))
        for span in spans:
            if command.verb != "switch" or span.places.isdisjoint(sentence.asides):
                is_early = any(min(span.places) < min(other.places) for other in given)
                value = [span.value] if wanted.is_many else span.value
                yield replace(span, doubt=span.doubt + 0.05 * is_early, value=value)
        exact = [span for span in spans if not span.doubt]
        # A cron's argument is many words, and one name.
        if wanted.is_many and len(exact) > 1 and wanted.name != "job":
            yield replace(sum(exact, Span()), value=[span.value for span in exact])

    def _numbers(self, wanted: Parameter) -> Iterator[Span]:
        """By themselves, or with the argument's name beside them: "200 a day", "50 lines"."""
        numbers = self._sentence.numbers
        for number in numbers[:4]:
            span = replace(number, value=number.value if wanted.type is int else str(number.value))
            before = self._sentence.before(span)
            # In "the last two" and "that one", no number is meant.
            is_meant = before not in LIGHT or before in ("to", "number", "result", "is")
            if not wanted.is_option and (is_meant or (wanted.type is str and number.value != 1)):
                yield span
            for unit in self._sentence.saying(wanted.name.rstrip("_")):
                first, *_, last = sorted([*span.places, *unit.places])
                between = [n for n in numbers if n is not number and first < min(n.places) < last]
                is_trailing = min(unit.places) > first or self._words[first] == wanted.name
                if is_trailing and last - first < 9 and not between:
                    yield span + unit

    def _judge(self, reading: _Reading) -> tuple[float, bool, Call] | None:
        command, said, end = reading.command, reading.said, len(self._words)
        arguments = {name: span.value for name, span in reading.arguments.items()}
        has_name = any(p.arg.suggest and p.name in arguments for p in command.parameters)
        if (reading.needs_name and not has_name) or (command.name in LIGHT and end > 1):
            return None
        if said.doubt > _LITTLE_DOUBT and reading.found == 1 and end > 1:
            return None  # nothing else shows that "delete" was "delegate" misheard
        found = max(1, reading.found - bool(said.about))  # "on Gemini" is little more than a name
        doubt, slack = said.doubt, _SLACK[min(found, len(_SLACK)) - 1]
        if rest := command.free_text:
            end, slack = max(said.places) + 1, 0
            arguments[rest.name] = self._text_after(reading)
            doubt += 0.5 - 0.3 * len(reading.arguments)  # "ask Gemini …" names a brain
            if not arguments[rest.name]:
                return None
        is_asked = self._sentence.asks(min(said.places))
        if is_asked and not _only_looks(command):
            return None
        if command.effect is not Effect.READS and not said.about <= said.places:
            return None
        own = self._own_words(command, is_asked)
        costs = [
            self._cost(at, reading, own, is_asked) for at in range(end) if at not in said.places
        ]
        weighty = sum(cost for cost in costs if cost > _SLIGHT)
        if weighty > slack * (said.doubt <= _SURE):  # "change the button" names no beta
            return None
        doubt += sum(costs) - _SLIGHT * len(reading.arguments)
        return doubt, weighty > 0, Call(command.name, arguments)

    def _text_after(self, reading: _Reading) -> str:
        """The rest as it was written, without a lead-in such as the `of` in "a picture of"."""
        sentence, said = self._sentence, reading.said
        first, last = min(said.places), max(said.places)
        is_cut = sentence.clauses[first] != sentence.clauses[last]  # "delegate: codex is slow"
        # "Make the image smaller" asks for no picture.
        if is_cut or last >= _LONGEST_HEAD or sentence.before(said) == "the":
            return ""
        rest = sentence.text[sentence.found[last].end() :]
        text = _LEAD_IN.sub("", rest, count=1).rstrip()
        return "" if rest.startswith(("'", "’")) else text

    def _own_words(self, command: Command, is_asked: bool) -> frozenset[str]:
        """What may be said of a command beside its name: its synonyms, and its summary's words."""
        words = [command.name, *(SYNONYMS.get(word, "") for word in command.name.split())]
        words.append(IDIOMS.get(command.name, ""))
        if command.effect is Effect.READS:
            # "Cancel the job" lacks a number, and the list of jobs is the way to it.
            words += [
                f"{other.verb} {SYNONYMS.get(other.verb, '')}"
                for other in self._commands
                if other.family == command.family
                and (is_asked or (not command.verb and any(p.required for p in other.parameters)))
            ]
        return stems(" ".join(words)) | (stems(command.summary) - self._verbs)

    def _cost(self, at: int, reading: _Reading, own: frozenset[str], is_asked: bool) -> float:
        sentence, word, places = self._sentence, self._words[at], reading.said.places
        is_apart = sentence.clauses[at] not in {sentence.clauses[place] for place in places}
        is_preface = is_apart and at < min(places)  # "Copilot isn't well, so use Gemini"
        if at in sentence.asides and word not in ("until", "till"):
            return _SLIGHT
        if word in ("no", "not", "never"):
            return _SLIGHT if is_preface and sentence.states(at) else inf
        if word in BLOCKING:
            return inf
        if word.removesuffix("s") in QUALIFYING:
            is_harmless = _only_looks(reading.command) and (is_asked or word not in _ORDERS)
            return _SLIGHT if is_harmless else inf
        if at in self._fleet:
            is_about = is_preface or (is_asked and reading.command.effect is Effect.READS)
            return _REMARK if is_about else inf
        if any(at in number.places for number in sentence.numbers) and word != "one":
            return inf
        if word in MAKING:  # "make a dashboard" is a task, and "make Gemini the brain" is not
            is_task = at < min(places) and not (reading.arguments or reading.command.free_text)
            return _STRAY if is_task else _SLIGHT
        if stem(word) in _LIGHT or stem(word) in own:
            return _SLIGHT
        if stem(word) in self._meaningful and not is_apart:
            return _STRAY
        if sentence.is_noun(at, follows_command=at - 1 in places):
            return _TOPIC if is_apart else _OBJECT
        return _REMARK if is_apart or is_asked else _STRAY


def _only_looks(command: Command) -> bool:
    return command.effect is Effect.READS or command.verb == "test"


def _spoken(command: Command) -> list[Parameter]:
    """In "delegate: review the tests", review is the task's word. And "yes" is never --yes."""
    rest = command.free_text
    return [
        p
        for p in command.positionals + command.options
        if not (p.arg.hidden or p is rest or (p.is_option and p.name in LIGHT))
        and (p.arg.suggest or p.name == "seconds" or not (rest and p.is_option))
    ]
