"""The CLIs we know: `catalog.toml`, with the owner's `catalog.json` laid over it."""

import json
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from hermesctl.state.errors import Refusal, UsageError, did_you_mean
from hermesctl.state.files import Cached, read_text
from hermesctl.state.settings import Settings

Level = Literal["read-only", "edit", "commands"]
Format = Literal[
    "text",
    "antigravity",
    "claude",
    "codex",
    "copilot",
    "gemini",
    "hermes",
    "opencode",
    "pi",
    "qwen",
]
Words = tuple[str, ...]
Filled = Annotated[str, msgspec.Meta(min_length=1, pattern=r"^[^\0]*$")]
Cap = Annotated[int, msgspec.Meta(ge=0)]
MAX_CATALOG_BYTES = 1 << 20
_CAPS_BY_CATEGORY = {
    "AI IDE": (100, 1000, 30000),
    "AI Tools": (60, 300, 5000),
    "Version Control": (1000, 5000, 100000),
    "Local Models": (999, 9999, 999999),
}
# Fields of the CLI Orchestrator plugin that have no use here.
_IGNORED = ("provider", "plan", "verified")


class Mode(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    argv: Words = ()
    env: dict[str, str] = {}


class Run(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How to run a CLI with no terminal. In each list of words, `{}` stands for the value."""

    events: Format = "text"
    argv: Words = ()
    env: dict[str, str] = {}
    env_unless: Words = ()  # files that `env` would hide: with one of them, it is left out
    modes: dict[Level, Mode] = msgspec.field(
        default_factory=lambda: {"edit": Mode(), "commands": Mode()}
    )
    model: Words = ()
    provider: Words = ()
    resume: Words = ()
    new_session: Words = ()
    file: Words = ()
    image: Words = ()
    folder: Words = ()  # lets it read the folder of an attached file
    last: Words = ()  # with `{}` the task goes here, and otherwise to stdin
    provider_in_model: bool = False
    needs_model: bool = False
    expands_at: bool = False  # it reads `@name` as a file
    answers_only: bool = False  # it has no tools


class Auth(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Signs of a sign-in. The command decides if there is one."""

    cmd: Words = ()
    file: str = ""
    env: Words = ()


class Manager(msgspec.Struct, frozen=True):
    platforms: Words = ()


class Cli(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    name: Filled
    bin: Filled
    category: str = "AI Coding"
    alt_bins: tuple[Filled, ...] = ()
    version_args: Words = ("--version",)
    priority: int = 50  # the lowest is picked first
    caps: tuple[Cap, Cap, Cap] | None = None
    install: dict[str, Filled] = {}
    install_meta: dict[str, Manager] = {}
    install_hint: str = ""
    auth: Auth | None = None
    auth_command: str = ""
    auth_hint: str = ""
    docs: str = ""
    tested: str = ""  # the version that `run` was tried with
    deprecated: bool = False
    hide_when_missing: bool = False
    run: Run | None = None  # only workers have one

    @property
    def backend(self) -> str:
        """Its name in the books."""
        return f"worker:{self.id}"

    @property
    def default_caps(self) -> tuple[int, int, int]:
        return self.caps or _CAPS_BY_CATEGORY.get(self.category, (20, 100, 2000))

    @property
    def is_ide(self) -> bool:
        return self.category == "AI IDE"

    def can(self, level: Level) -> bool:
        """Whether it can be held to that level."""
        return self.run is not None and (self.run.answers_only or level in self.run.modes)


class Catalog:
    """A change to `catalog.json` takes effect at the next read."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.home / "catalog.json"
        self._loaded = Cached(self._load, self.path)

    def all(self) -> dict[str, Cli]:
        """By id, in order of priority."""
        return self._loaded()[0]

    def workers(self) -> list[Cli]:
        return [cli for cli in self.all().values() if cli.run]

    def problems(self) -> list[str]:
        return self._loaded()[1]

    def get(self, name: str) -> Cli:
        """By id, program or name, in any letter case."""
        known, wanted = self.all(), name.strip().lower().removeprefix("worker:")
        named = (cli for cli in known.values() if wanted in (cli.bin.lower(), cli.name.lower()))
        if found := known.get(wanted) or next(named, None):
            return found
        hint = did_you_mean(wanted, known) or " /cli-scan lists them."
        raise UsageError(f"The catalog has no CLI called {name[:60]}.{hint}")

    def worker(self, name: str) -> Cli:
        cli = self.get(name)
        if not cli.run:
            raise Refusal(
                f"{cli.name} is not a worker, so it takes no tasks. /cli-scan lists them."
            )
        return cli

    def _load(self) -> tuple[dict[str, Cli], list[str]]:
        found = {id: msgspec.convert(entry | {"id": id}, Cli) for id, entry in _built_in().items()}
        try:
            entries, problems = _entries(self.path), []
        except Refusal as problem:
            entries, problems = [], [f"{problem} Only the built-in CLIs are in use."]
        for number, entry in enumerate(entries, 1):
            try:
                cli = merged(entry)
                found[cli.id] = cli
            except ValueError as error:
                named = f" ({str(entry.get('id'))[:40]})" if _has_id(entry) else ""
                problems.append(f"{self.path.name}: entry {number}{named} is left out: {error}.")
        return dict(sorted(found.items(), key=lambda pair: pair[1].priority)), problems


def merged(entry: Any) -> Cli:
    """An owner's entry over the built-in one of its id, field by field."""
    if not _has_id(entry):
        raise ValueError("it must be an object with an `id`")
    id = str(entry["id"]).strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,39}", id) or id == "all":
        raise ValueError("an `id` is up to 40 letters, digits and dashes, and not `all`")
    fields = _built_in().get(id, {}) | {name.lower(): value for name, value in entry.items()}
    kept = {n: value for n, value in fields.items() if value is not None and n not in _IGNORED}
    return msgspec.convert(kept | {"id": id}, Cli, strict=False)


def _has_id(entry: Any) -> bool:
    return isinstance(entry, dict) and bool(entry.get("id"))


def _entries(path: Path) -> list[Any]:
    try:
        entries = json.loads(read_text(path, MAX_CATALOG_BYTES).lstrip("\ufeff").strip() or "[]")
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not valid JSON: {error}.") from None
    return entries if isinstance(entries, list) else [entries]


@cache
def _built_in() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("catalog.toml").read_text())
