"""The engine for installs without Rust. `scanner_rs` gives the same results."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from hermesctl.scanner.rules import Ranges, Rules

# A match ends before its opening has come up this many more times, which keeps time linear.
_REPEATS = 3


class Engine:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._pattern = cache(lambda number: re.compile(rules.patterns[number], re.ASCII))
        # Each takes up a character first, which lets `re` skip ahead to the next such one.
        words = [each for each in rules.openings if each[0].isalpha()]
        marks = rules.openings.keys() - words
        initials = re.escape("".join({each[0] for each in marks}))
        self._openings = [
            re.compile(f"[^a-z](?=({_tree(words)}))"),
            re.compile(f"[{initials}](?<=(?=({_tree(marks)})).)"),
        ]
        needed = "|".join(f"{_any_of(after)}{_any_of(these)}" for these, after in rules.joiners)
        self._invisible = re.compile(f"{_any_of(rules.invisible)}(?<!{needed})")

    def hits(self, text: str) -> list[tuple[int, int]]:
        """Each match's offset and its rule's number, in order."""
        folded = self._rules.fold(text)
        matches = sorted(self._matches(folded))
        hits = list(self._located(matches, folded, text)) if matches else []
        if not text.isascii():
            last = len(self._rules.patterns)
            hits += [(found.start(), last) for found in self._invisible.finditer(text)]
        return sorted(hits)

    def _matches(self, folded: str) -> Iterator[tuple[int, int]]:
        starts: dict[str, list[int]] = defaultdict(list)
        for pattern in self._openings:
            for found in pattern.finditer(" " + folded):
                starts["".join(found[1].split())].append(found.start(1) - 1)
        for opening, offsets in starts.items():
            limits = [start + self._rules.reach for start in offsets]
            ends = [*map(min, offsets[_REPEATS:], limits), *limits[-_REPEATS:]]
            for number in self._rules.openings[opening]:
                tried = map(self._pattern(number).match, itertools.repeat(folded), offsets, ends)
                for start in itertools.compress(offsets, tried):
                    yield start, number

    def _located(
        self, matches: list[tuple[int, int]], folded: str, text: str
    ) -> Iterator[tuple[int, int]]:
        """Folding changes only the number of blanks, so count the other characters."""
        unfolded = text.translate(self._rules.folding)
        before = offset = 0
        for start, number in matches:
            count = len("".join(folded[before:start].split()))
            while count:
                stretch = unfolded[offset : offset + count]
                offset, count = offset + count, sum(map(stretch.count, "\0\t \n"))
            while unfolded[offset] <= " ":
                offset += 1
            before = start
            yield offset, number


def estimate_tokens(text: str) -> int:
    """About four ASCII characters to a token. Other scripts take more, much as they do bytes."""
    extra_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return (len(text) + 3 * extra_bytes // 2 + 3) // 4


def truncate(text: str, limit: int) -> str:
    """At most `limit` characters: 70% of that from the head, 20% from the tail, and a note."""
    if len(text) <= limit:
        return text
    limit = max(limit, 0)
    head, tail = limit * 7 // 10, limit * 2 // 10
    note = f"\n[… {len(text) - head - tail:,} characters left out …]\n"
    fitting = note if len(note) <= limit - head - tail else "…"[:limit]
    return text[:head] + fitting + text[len(text) - tail :]


def _any_of(ranges: Ranges) -> str:
    return "[" + "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in ranges) + "]"


def _tree(words: Iterable[str]) -> str:
    """A pattern for words of one length that tries each shared beginning once."""
    branches = []
    for head, group in itertools.groupby(sorted(words), lambda word: word[0]):
        tails = [word[1:] for word in group if word[1:]]
        branches.append(re.escape(head) + (rf"\s?(?:{_tree(tails)})" if tails else ""))
    return "|".join(branches)
