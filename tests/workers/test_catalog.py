import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermesctl.fleet.workers.catalog import Catalog, merged
from hermesctl.fleet.workers.invocation import LEAD, Request, invocation
from hermesctl.state.errors import Refusal
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import Settings

PLUGIN_ENTRY = {
    "id": "aider",
    "name": "Aider",
    "bin": "aider",
    "category": "AI Tools",
    "alt_bins": ["aider-chat"],
    "version_args": ["--version"],
    "auth": None,
    "auth_command": None,
    "install": {"pipx": "pipx install aider-chat"},
    "install_meta": {"pipx": {"label": "pipx", "platforms": ["mac", "linux"]}},
    "provider": "any",
    "plan": "free",
    "verified": True,
    "hide_when_missing": False,
}


@pytest.fixture
def catalog(tmp_path):
    return Catalog(Settings({"HOME": str(tmp_path)}, Secrets()))


def test_the_built_in_catalog(catalog):
    assert not catalog.problems()
    assert [cli.id for cli in catalog.workers()][:4] == ["codex", "claude", "qwen", "opencode"]
    assert {id for id, cli in catalog.all().items() if not cli.run} == {
        "gh",
        "glab",
        "antigravity-ide",
    }
    assert catalog.get(" AGY").id == catalog.get("Antigravity").id == "antigravity"
    with pytest.raises(Refusal, match="not a worker"):
        catalog.worker("gh")
    with pytest.raises(Refusal, match="Did you mean claude"):
        catalog.get("cluade")


def test_the_owner_adds_and_overrides_and_bad_entries_are_named(catalog):
    entries = [
        {"id": "nameless", "bin": "x"},
        PLUGIN_ENTRY,
        {"id": "Claude", "bin": "~/mine/claude", "priority": 0, "auth": {"file": "~/.key"}},
        {"id": "codex", "instal": {}},
        "pi",
        {"id": "qwen", "run": None},
    ]
    text = "\ufeff" + json.dumps(entries, indent=2).replace("\n", "\r\n")
    catalog.path.write_bytes(text.encode())
    aider, claude = catalog.get("aider"), catalog.workers()[0]
    assert (aider.run, aider.default_caps) == (None, (60, 300, 5000))
    assert (claude.bin, claude.name, claude.run.events) == (
        "~/mine/claude",
        "Claude Code",
        "claude",
    )
    assert catalog.get("codex").install and not catalog.get("qwen").run
    first, second, third = catalog.problems()
    assert "entry 1 (nameless)" in first and "`name`" in first
    assert "entry 4 (codex)" in second and "`instal`" in second
    assert "entry 5" in third


@pytest.mark.parametrize(
    "text", [b'[{"id": "a",}]', b"[" * 100_000, b"\xff\xfe[", b" " * (2 << 20)], ids=len
)
def test_a_broken_file_leaves_the_built_in_entries(catalog, text):
    built_in = catalog.all()
    catalog.path.write_bytes(text)
    assert catalog.all() == built_in and "codex" in built_in
    assert "catalog.json" in catalog.problems()[0]


def call(name, task="go", **request):
    return invocation(merged({"id": name}), Path("/bin") / name, Request(task, **request))


@given(
    st.sampled_from(
        ["codex", "claude", "opencode", "pi", "copilot", "hermes", "cursor-agent", "llm"]
    ),
    st.text(st.sampled_from("-/@{}\\'\" \nhere$!é"), min_size=1),
)
def test_the_task_arrives_whole_and_never_leads(name, task):
    made = call(name, task, level="read-only")
    carriers = [made.stdin, made.argv[-1].removeprefix("--query=")]
    assert carriers.count(LEAD + task) == 1
    assert made.argv[:-1] == call(name, level="read-only", new_session=made.session).argv[:-1]


@pytest.mark.parametrize("name", ["qwen", "gemini"])
def test_an_at_sign_is_escaped_where_it_would_name_a_file(name):
    assert "use \\@cache" in call(name, "use @cache").stdin
    assert call(name, "plain").stdin == LEAD + "plain"


def test_models_and_providers():
    assert "--model=acme/big" in call("opencode", model="big", provider="acme").argv
    assert "--model=acme/big" in call("opencode", model="acme/big", provider="acme").argv
    assert 'model_provider="acme"' in call("codex", provider="acme").argv


@pytest.mark.parametrize(
    ("name", "request_", "message"),
    [
        ("crush", {"level": "read-only"}, "cannot be held to reading"),
        ("amp", {}, "cannot be kept from running commands"),
        ("llm", {"session": "1"}, "cannot continue"),
        ("claude", {"provider": "acme"}, "takes no -p"),
        ("ollama", {}, "needs a model"),
        ("pi", {"model": "--tools=bash"}, "not the name of a model"),
        ("codex", {"provider": 'a"\nb'}, "not the name of a model"),
        ("hermes", {"task": "x" * 200_000}, "up to 120 kB"),
    ],
)
def test_what_a_cli_cannot_do_is_refused(name, request_, message):
    with pytest.raises(Refusal, match=message):
        call(name, **request_)
