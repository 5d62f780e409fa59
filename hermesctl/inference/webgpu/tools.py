"""Describing tools in a prompt, in as much detail as there is room for."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec

# What an agent can least do without, in order.
_ESSENTIAL = (
    *("terminal", "read_file", "write_file", "patch", "search_files", "web_search"),
    *("web_extract", "memory", "clarify", "cronjob", "skill_view", "skills_list"),
)
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)\.\s|\n")
_LONGEST_DESCRIPTION = 160


class Function(msgspec.Struct, omit_defaults=True):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


@dataclass(frozen=True)
class Described:
    text: str  # one line of JSON for each tool
    is_shortened: bool
    left_out: list[str]


def describe(tools: list[Function], room: int, needed: Collection[str]) -> Described:
    """Descriptions give way first, and then whole tools. The `needed` ones go last."""
    for detail in ("all", "brief", "bare"):
        lines = [msgspec.json.encode(_reduced(tool, detail)) for tool in tools]
        if sum(map(len, lines)) + len(lines) <= room:
            return Described(b"\n".join(lines).decode(), detail != "all", [])
    ranks = {name: rank for rank, name in enumerate(_ESSENTIAL)}
    names = [tool.name for tool in tools]
    kept, left_out = [], []
    for name, line in sorted(
        zip(names, lines, strict=True),
        key=lambda each: (each[0] not in needed, ranks.get(each[0], len(ranks))),
    ):
        if len(line) < room:
            kept.append(line)
            room -= len(line) + 1
        else:
            left_out.append(name)
    return Described(b"\n".join(kept).decode(), True, left_out)


def _reduced(tool: Function, detail: str) -> Function:
    if detail == "all":
        return tool
    schema = _schema(tool.parameters, keeps_descriptions=detail == "brief")
    return Function(tool.name, _first_sentence(tool.description or ""), schema)


def _schema(value: Any, keeps_descriptions: bool) -> Any:
    if isinstance(value, list):
        return [_schema(item, keeps_descriptions) for item in value]
    if not isinstance(value, dict):
        return value
    reduced = {}
    for key, item in value.items():
        if key != "description" or not isinstance(item, str):  # a parameter may have that name
            reduced[key] = _schema(item, keeps_descriptions)
        elif keeps_descriptions:
            reduced[key] = _first_sentence(item)
    return reduced


def _first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text.strip()[:_LONGEST_DESCRIPTION], maxsplit=1)[0]
