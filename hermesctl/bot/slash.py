"""Discord's slash commands, derived from the registry.

A slash command with subcommands cannot run bare, and `/cli-brain` must. So each family is one
slash command, whose first option also takes the family's verbs.
"""

from collections.abc import Mapping
from typing import Any

from hermesctl.commands.registry import Command, Parameter, Registry, main_of

_STRING, _BOOLEAN, _ATTACHMENT = 3, 5, 11
_VERB_SLOTS = (("action", "What to do"), ("arguments", "What to do it with"))


def definitions(registry: Registry) -> list[dict[str, Any]]:
    return [
        {
            "type": 1,
            "name": f"cli-{name}",
            "description": members[0].summary[:100],
            "options": _options(members),
        }
        for name, members in registry.families("discord").items()
    ]


def line(members: list[Command], values: Mapping[str, Any]) -> str:
    """The text command that a slash command's options amount to."""
    main = main_of(members)
    options = []
    for option in main.options if main else ():
        if (value := values.get(_name(option), False)) is not False:
            options.append(option.flag if value is True else f"{option.flag} {_quoted(value)}")
    given = [str(values[name]) for name, _ in _slots(members) if name in values]
    is_verb = given and any(c.verb.split()[:1] == given[0].lower().split()[:1] for c in members)
    if main and main.rest and _name(main.rest) in values:
        *before, text = given
        words = [*options, *map(_quoted, before), "--", text]
    elif main and main.positionals and not is_verb:
        words = [*map(_quoted, given), *options]
    else:
        words = given + options
    return " ".join([members[0].family, *words])


def words_before(members: list[Command], values: Mapping[str, Any], focused: str) -> list[str]:
    names = [name for name, _ in _slots(members)]
    earlier = names[: names.index(focused)] if focused in names else []
    return [members[0].family, *(w for name in earlier for w in str(values.get(name, "")).split())]


def _slots(members: list[Command]) -> list[tuple[str, str]]:
    main = main_of(members)
    slots = [(_name(p), p.arg.help) for p in main.positionals] if main else []
    others = [each for each in members if each.verb and each is not main]
    if others and slots and not (main and main.rest):
        verbs = ", ".join(dict.fromkeys(each.verb.split()[0] for each in others))
        slots[0] = (slots[0][0], f"{slots[0][1]}, or: {verbs}")
    return slots + list(_VERB_SLOTS[len(slots) :] if others and not (main and main.rest) else ())


def _options(members: list[Command]) -> list[dict[str, Any]]:
    main = main_of(members)
    free_text = _name(main.free_text) if main and main.free_text else None
    found = [
        {
            "type": _STRING,
            "name": name,
            "description": help[:100],
            "autocomplete": name != free_text,
        }
        for name, help in _slots(members)
    ]
    for option in main.options if main else ():
        if not option.arg.hidden:
            kind = _BOOLEAN if option.type is bool else _STRING
            found.append(
                {"type": kind, "name": _name(option), "description": option.arg.help[:100]}
            )
    if free_text:
        found.append({"type": _ATTACHMENT, "name": "attachment", "description": "A photo or file"})
    return found


def _name(parameter: Parameter) -> str:
    return parameter.flag[2:]


def _quoted(value: object) -> str:
    return f'"{value}"' if " " in str(value) else str(value)
