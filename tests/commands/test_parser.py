import runpy
import shlex
from pathlib import Path
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermesctl.commands import parser
from hermesctl.commands.registry import Arg, Command, Registry, command
from hermesctl.commands.reply import Call
from hermesctl.state.errors import UsageError


@command("note")
async def note(
    text: Annotated[str, Arg("Text", rest=True)],
    *,
    to: Annotated[str, Arg("Whom", short="t")] = "",
):
    """A command that takes free text."""


REGISTRY = Registry()
REGISTRY.commands["note"] = note
REGISTRY.families()["note"] = [note]


def parsed(message):
    return parser.parse(REGISTRY, parser.Line.typed(parser.strip_prefix(message, "my_bot")))


@pytest.mark.parametrize(
    "message",
    [
        "/cli-brain beta big-1 --force",
        "/cli_brain@My_Bot beta big-1 --force",
        "/cli@my_bot brain beta big-1 --force",
        " /CLI Brain  beta\u00a0big-1\n--Force",
        "/Cli–brain “beta” ‘big-1’ —force",
        "/cli-brain –force beta big-1",
        "/cli-brain switch beta big-1 --force=true",
    ],
)
def test_phone_typing(message):
    assert parsed(message) == Call(
        "brain switch", {"provider": "beta", "model": "big-1", "force": True}
    )


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("/cli", Call("status")),
        ("/cli-status.", Call("status")),
        ("/cli-brain Restart.", Call("brain restart")),
        ("/cli_brain_test all", Call("brain test", {"provider": "all"})),
        ("/cli-logs 50", Call("logs", {"lines": 50})),
        ("/cli-crons --help", Call("help", {"command": "crons"})),
        ("/cli-note run mkdir -t --force", Call("note", {"text": "run mkdir -t --force"})),
        ("/cli-note add a --to flag", Call("note", {"text": "add a --to flag"})),
        ("/cli-note -t me -- --x", Call("note", {"to": "me", "text": "--x"})),
    ],
)
def test_forms(message, call):
    assert parsed(message) == call


@pytest.mark.parametrize("message", ["/cli-brain@other_bot", "/client", "say /cli-brain", ""])
def test_other_messages_are_not_commands(message):
    assert parser.strip_prefix(message, "my_bot") is None


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("/cli-brian", "Did you mean /cli-brain?"),
        ("/cli-crons puase x", "Did you mean /cli-crons pause?"),
        ("/cli-brain beta --froce", "Did you mean --force?"),
        ("/cli-brain a b c", "does not take “c”"),
        ("/cli-image a red fox —shape=wide", "Put --shape before the prompt"),
        ("/cli-image “a red fox” -b flux", "Put --backend before the prompt"),
        ("/cli-crons pin", "The job is missing"),
        ("/cli-undo last", "a whole number"),
        ("/cli-note " + "x" * 300_000, "over 200,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_explained(message, said):
    with pytest.raises(UsageError) as raised:
        parsed(message)
    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("unpair 7", "must be telegram or discord"),
        ("jobs result " + "9" * 30, "out of range"),
        ("rl train --learning-rate nan", "out of range"),
        ("logs \ud800", "must be"),
    ],
)
def test_a_value_that_no_command_could_use_is_refused(line, said):
    with pytest.raises(UsageError, match=said):
        parsed(f"/cli-{line}")


@given(st.text(min_size=1).filter(lambda text: not text[0].isspace()))
def test_free_text_arrives_unchanged(text):
    assert parsed(f"/cli-note -- {text}").arguments == {"text": text}


@given(
    st.sampled_from(sorted(REGISTRY.commands)),
    st.lists(st.text(max_size=5) | st.sampled_from(["--", "-", "—", '"', "--force", "7", "--for"])),
)
def test_any_line_is_a_call_or_a_usage_error(name, words):
    try:
        call = parsed(" ".join([f"/cli-{name}", *words]))
    except UsageError:
        return
    assert call.arguments.keys() <= {p.name for p in REGISTRY.commands[call.command].parameters}


def test_each_command_has_its_own_name_and_a_summary():
    declared = {each for each in REGISTRY.declared if isinstance(each, Command)}
    assert len({each.name for each in declared}) == len(declared)
    assert [each.name for each in declared if not each.summary] == []


def test_the_manual_lists_todays_commands():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "docs/generate.py"))
    assert generator["PAGE"].read_text() == generator["page"]()


@pytest.mark.parametrize(
    "call",
    [
        Call("project add", {"folder": "a b", "allow_commands": False, "check": ""}),
        Call("project add", {"folder": "-odd", "allow_commands": True}),
        Call("delegate", {"task": "add a --review flag", "worker": "ada"}),
        Call("brain chain add", {"provider": "beta", "at": 0}),
    ],
    ids=str,
)
def test_a_call_written_as_a_line_is_the_same_call(call):
    line = parser.Line.from_argv(shlex.split(REGISTRY.line(call)))
    assert parser.parse(REGISTRY, line) == call
