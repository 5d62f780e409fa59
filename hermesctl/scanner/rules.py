"""Reads `rules.toml` into the form that both engines take."""

import re
import sys
import tomllib
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Ranges = list[tuple[str, str]]
OPENING = 4  # characters, blanks not counted
INVISIBLE, FOREIGN = 0, 0x7F  # what these fold to
_LEAD = 40  # characters between `only_after` and the match
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^]])+]|\(\?:|.")
_LETTERS = set("abcdefghijklmnopqrstuvwxyz:'>")
_BLANKS = re.compile("[ \t\n][ \t\n]+")
_PUNCTUATION = r"""(?:\s?[_,"'-]){0,2}"""


@dataclass(frozen=True)
class Rule:
    name: str
    severity: str
    unless: str = ""
    unless_after: str = ""
    only_after: str = ""


@dataclass(frozen=True)
class Rules:
    rules: list[Rule]  # one for each pattern, and then the one for invisible characters
    patterns: list[str]
    openings: dict[str, list[int]]  # the patterns that can begin with these characters
    folding: bytes  # by code point
    invisible: Ranges
    joiners: list[tuple[Ranges, Ranges]]
    innocent: str
    reach: int

    def fold(self, text: str) -> str:
        """The text as patterns see it."""
        return _BLANKS.sub(_one_blank, text.translate(self.folding).replace("\0", "\t"))


def _one_blank(run: re.Match[str]) -> str:
    return "\n" if "\n" in run[0] else " " if " " in run[0] else "\t"


def load() -> Rules:
    data = tomllib.loads(Path(__file__).with_name("rules.toml").read_text("utf-8"))
    words, characters = data["words"], data["characters"]
    rules, patterns = [], []
    openings: dict[str, list[int]] = defaultdict(list)
    for number, rule in enumerate(data["rule"]):
        unless, after = (_expanded(rule.get(key, ""), words) for key in ("unless", "unless_after"))
        verb = _spaced(_expanded(rule.get("only_after", ""), words), opening=True)
        between = "" if verb.endswith("$") else rf"\b[^.!?\n]{{0,{_LEAD}}}\Z"
        lead = verb and rf"\b(?:{verb}){between}"
        rules.append(Rule(rule["name"], rule["severity"], unless, after, lead))
        firsts = re.sub(r"\s", "", rule["first"]).split("|")
        spaced = "|".join(r"\s?".join(map(re.escape, first)) for first in firsts)
        patterns.append(f"(?:{spaced})(?:{_spaced(_expanded(rule['then'], words))})")
        for opening in {each[:OPENING] for first in firsts for each in _padded(first)}:
            openings[opening].append(number)
    return Rules(
        rules=[*rules, Rule("invisible_unicode", "medium")],
        patterns=patterns,
        openings=dict(openings),
        folding=_folding(characters),
        invisible=_ranges(characters["invisible"]),
        joiners=[(_ranges(j["these"]), _ranges(j["after"])) for j in characters["joiners"]],
        innocent=characters["innocent"],
        reach=data["reach"],
    )


def _expanded(pattern: str, words: dict[str, str]) -> str:
    def entry(name: re.Match[str]) -> str:
        return f"(?:{_expanded(words[name[1]], words)})"

    return re.sub(r"\{([a-z_]+)}", entry, pattern.replace("\n", ""))


def _spaced(pattern: str, opening: bool = False) -> str:
    """If it is an `opening`, no blank leads its first letters: `re` then finds them much sooner."""
    groups = [opening]  # for each open group, whether the pattern can begin with it

    def loosened(token: re.Match[str]) -> str:
        nonlocal opening
        text, was_opening = token[0], opening
        if text == "(?:":
            groups.append(opening)
        elif text == ")":
            groups.pop()
        opening = text in ("(?:", "|") and groups[-1]
        if text == " ":
            return f"(?:{_PUNCTUATION})"
        return rf"\s?{text}" if text in _LETTERS and not was_opening else text

    return _TOKEN.sub(loosened, pattern)


def _padded(first: str) -> list[str]:
    if len(first) >= OPENING:
        return [first]
    return [each for code in range(0x21, 0x80) for each in _padded(first + chr(code).lower())]


def _ranges(text: str) -> Ranges:
    spans = [[chr(int(code, 16)) for code in span.split("-")] for span in text.split()]
    return [(span[0], span[-1]) for span in spans]


def _codes(text: str) -> list[int]:
    return [code for low, high in _ranges(text) for code in range(ord(low), ord(high) + 1)]


def _folding(characters: dict[str, Any]) -> bytes:
    table = bytearray(bytes(range(128)).lower().ljust(sys.maxunicode + 1, bytes([FOREIGN])))
    for code in _codes(characters["decomposed"]):
        base, *marks = list(unicodedata.normalize("NFKD", chr(code)))
        if base.isascii() and all(map(unicodedata.combining, marks)):
            table[code] = ord(base.lower())
    for lookalike, letter in characters["lookalikes"].split():
        table[ord(lookalike)] = table[ord(lookalike.upper())] = ord(letter)
    for code in _codes(characters["blank"]):
        table[code] = ord("\n" if chr(code) == "\n" else " ")
    for code in _codes(characters["widthless"]):
        table[code] = ord("\t")
    for code in _codes(characters["invisible"]):
        table[code] = INVISIBLE
    return bytes(table)
