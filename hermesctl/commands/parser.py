"""From what the owner typed, on a phone or in a shell, to a command and its arguments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from hermesctl.commands.registry import Command, Parameter, Registry
from hermesctl.commands.reply import Call
from hermesctl.state.errors import UsageError, closest, did_you_mean

MAX_LINE = 200_000
_LARGEST_NUMBER = 2**63 - 1  # that SQLite holds
_DASHES = r"\-‐‑‒–—―−"
_JOINER = re.compile(rf"[_{_DASHES}]")
_PREFIX = re.compile(
    rf"(?i)[\s\u200b-\u200f\ufeff]*/cli(?:[_{_DASHES}]([\w{_DASHES}]*))?(?:@(\w+))?[.!?]?(?=\s|$)"
)
_COPYCODE = re.compile(r"(?i)\A\s*/copycode\b")
# A quote opens a word only at its start and closes it only at its end, so "don't" is a word.
_WORD = re.compile(r"""["“”„«]([^"“”„«»]*)["“”»](?=\s|$)|['‘’]([^'‘’]*)['‘’](?=\s|$)|\S+""")
# Autocorrect turns `--` into one long dash.
_OPTION = re.compile(rf"([{_DASHES}]{{1,2}})(?:([A-Za-z][\w{_DASHES}]*)(?:=(.*))?)?", re.S)


@dataclass(frozen=True)
class Word:
    text: str
    start: int
    quoted: bool = False


@dataclass(frozen=True)
class Line:
    """What follows `/cli-`: its text as typed, and its words."""

    text: str
    words: Sequence[Word]

    @classmethod
    def typed(cls, text: str) -> "Line":
        if len(text) > MAX_LINE:
            raise UsageError(f"That is over {MAX_LINE:,} characters. Send long text as a file.")
        matches = _WORD.finditer(text)
        return cls(text, [Word(m[m.lastindex or 0], m.start(), bool(m.lastindex)) for m in matches])

    @classmethod
    def from_argv(cls, argv: Sequence[str]) -> "Line":
        words, start = [], 0
        for text in argv:
            words.append(Word(text, start))
            start += len(text) + 1
        return cls(" ".join(argv), words)


def strip_prefix(message: str, bot_name: str = "") -> str | None:
    """The line after `/cli-`, `/cli_` or `/cli `. None if it is no command, or another bot's."""
    message = _COPYCODE.sub("/cli-copycode", message, count=1)
    prefix = _PREFIX.match(message)
    if not prefix or (bot_name and (prefix[2] or bot_name).lower() != bot_name.lower()):
        return None
    return (prefix[1] or "") + message[prefix.end() :]


def parse(registry: Registry, line: Line) -> Call:
    command, words = _find(registry, list(line.words))
    if any(word.text.lower() in ("--help", "-h", "—help") for word in words[:1]):
        return Call("help", {"command": command.family})
    try:
        return Call(command.name, dict(_arguments(command, words, line.text)))
    except UsageError as problem:
        raise UsageError(f"{problem}\nUsage: {command.usage}") from None


def _find(registry: Registry, words: list[Word]) -> tuple[Command, list[Word]]:
    if not words:
        return registry.commands["status"], []
    # `/cli-brain-test` is `/cli-brain test`.
    name, *joined = _JOINER.split(_plain(words[0]).partition("@")[0], maxsplit=1)
    words = [*(Word(verb, words[0].start + len(name) + 1) for verb in joined), *words[1:]]
    family = registry.family(name)
    verbs = {command.verb: command for command in family}
    for length in (2, 1):
        verb = " ".join(map(_plain, words[:length])).replace("re-", "re")
        if verb in verbs and verb and len(words) >= length and not words[0].quoted:
            return verbs[verb], words[length:]
    implied = next((command for command in family if command.implied), None)
    has_value = any(not _OPTION.fullmatch(word.text) for word in words)
    if implied and (has_value or "" not in verbs or (words and not verbs[""].options)):
        return implied, words
    if "" in verbs and (not has_value or verbs[""].parameters or len(verbs) == 1):
        return verbs[""], words
    if words and words[0].text.lower() in ("--help", "-h"):
        return family[0], words
    known = [verb for verb in verbs if verb]
    match = closest(words[0].text, known) if words else None
    hint = f"Did you mean /cli-{name} {match}?" if match else f"Use one of: {', '.join(known)}."
    raise UsageError(f"/cli-{name} needs {'another' if words else 'a'} verb. {hint}")


def _plain(word: Word) -> str:
    """A name in lower case, without the full stop that phones add."""
    return word.text.lower().rstrip(".!?")


def _arguments(command: Command, words: list[Word], text: str) -> Iterator[tuple[str, Any]]:
    waiting, options_ended = list(command.positionals), False
    many: list[str] = []
    remaining = iter(words)
    for word in remaining:
        option = None if options_ended or word.quoted else _OPTION.fullmatch(word.text)
        if option and option[2]:
            yield _option(command, option, remaining)
        elif option and word.text != "-":
            options_ended = True
        elif not waiting:
            raise UsageError(f"/cli-{command.name} does not take “{word.text[:60]}”.")
        elif waiting[0].arg.rest:
            if waiting[0].arg.is_prose and not options_ended:
                _refuse_late_options(command, waiting[0], remaining)
            yield waiting.pop(0).name, text[word.start :]
            break
        elif waiting[0].is_many:
            many.append(word.text)
        else:
            parameter = waiting.pop(0)
            may_be_left_out = parameter.choices and not parameter.required
            if may_be_left_out and word.text.isdecimal() and waiting and waiting[0].type is int:
                parameter = waiting.pop(0)  # `/cli-logs 50`
            yield parameter.name, _value(parameter, word.text)
    if many:
        yield waiting.pop(0).name, many
    if missing := [p for p in waiting if p.required]:
        raise UsageError(f"The {missing[0].name} is missing: {missing[0].arg.help}.")


def _refuse_late_options(command: Command, rest: Parameter, others: Iterator[Word]) -> None:
    """Taken as text, a --shape would do nothing."""
    for word in others:
        typed = None if word.quoted else _OPTION.fullmatch(word.text)
        if typed and typed[2] and (parameter := _named(command, typed[2])):
            raise UsageError(
                f"Put {parameter.flag} before the {rest.name}. "
                f"If it is part of the {rest.name}, put -- before that."
            )


def _named(command: Command, typed: str) -> Parameter | None:
    name = _JOINER.sub("-", typed.lower())
    return next((p for p in command.options if name in (p.flag[2:], p.arg.short)), None)


def _option(command: Command, typed: re.Match[str], remaining: Iterator[Word]) -> tuple[str, Any]:
    if not (parameter := _named(command, typed[2])):
        hint = did_you_mean(typed[2], [p.flag[2:] for p in command.options], "--")
        if command.rest and not hint:
            hint = " Put -- before text that begins with a dash."
        raise UsageError(f"/cli-{command.name} has no option {typed[1]}{typed[2][:40]}.{hint}")
    if parameter.type is bool and typed[3] is None:
        return parameter.name, True
    if typed[3] is not None:
        return parameter.name, _value(parameter, typed[3].strip("\"'“”‘’"))
    if (value := next(remaining, None)) is None:
        raise UsageError(f"{parameter.flag} needs a value: {parameter.arg.help}.")
    return parameter.name, _value(parameter, value.text)


def _value(parameter: Parameter, text: str) -> Any:
    if parameter.type is str:
        return text
    try:
        value = msgspec.convert(text.lower().strip("#").rstrip("."), parameter.type, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        kinds = {int: "a whole number", float: "a number", bool: "true or false"}
        wanted = kinds.get(parameter.type) or " or ".join(parameter.choices)
        hint = did_you_mean(text, parameter.choices)
        raise UsageError(
            f"The {parameter.name} must be {wanted}, not “{text[:60]}”.{hint}"
        ) from None
    if isinstance(value, int | float) and not abs(value) <= _LARGEST_NUMBER:
        raise UsageError(f"The {parameter.name} is out of range: “{text[:60]}”.")
    return value
