"""`/cli-plugin`: putting hermesctl into Hermes and pi, and taking it out."""

import json
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal

from msgspec import UNSET

from hermesctl.commands.registry import PLUGIN_READS, Arg, Effect, Registry, command
from hermesctl.commands.reply import Block, Reply, Text, button, heading
from hermesctl.hermes import folders
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.config import as_list, as_mapping
from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home
from hermesctl.hermes.journal import Journal
from hermesctl.hermes.lenient import read_json
from hermesctl.state.errors import Refusal
from hermesctl.state.files import read_text, write_atomically
from hermesctl.state.settings import General, Settings

NAME, RIVAL = "hermesctl", "cli-orchestrator"
_FOLDER = f"plugins/{NAME}"
_BRIDGE = Path(str(resources.files("hermesctl") / "bridge"))
_PI_MARK = "// Written by `hermesctl plugin install pi`"
Host = Annotated[Literal["hermes", "pi"], Arg("Where")]


@command("plugin install", Effect.CHANGES)
async def install(
    changes: Changes,
    journal: Journal,
    registry: Registry,
    settings: Settings,
    home: Home,
    author: Author,
    /,
    host: Host = "hermes",
    *,
    replace: Annotated[bool, Arg("Disable the CLI Orchestrator plugin")] = False,
) -> Reply:
    """Add hermesctl's tools and commands to Hermes, or /permes to pi."""
    if host == "pi":
        path = _pi_file(settings)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _pi_source(settings))
        said = Text(f"It is {path}. Type /reload in a running pi.", "verbatim")
        return Reply([heading("pi has /permes"), said], data={"path": str(path)})

    def plan(draft: Draft) -> bool:
        _require_ours(draft)
        draft.summary = "install the plugin" + f", disable {RIVAL}" * replace
        draft.swap_folder(_FOLDER, journal.shelf.put(_files(settings, registry)))
        _enable(draft, NAME, True)
        if replace:
            _enable(draft, RIVAL, False)
        return RIVAL in as_list(as_mapping(draft.config.get("plugins")).get("enabled"))

    has_rival, change = await changes.make(home, author, plan)
    blocks: list[Block] = [heading("The plugin is installed"), f"On {home.label}."]
    reply = Reply(blocks, data={"path": str(home.path / _FOLDER), "rival": has_rival})
    if has_rival:
        blocks.append("⚠️ CLI Orchestrator is enabled too, and uses the same names.")
        reply.buttons.append(button("Disable CLI Orchestrator", "plugin install", replace=True))
    return _with_next_steps(reply, change.number) if change else reply


@command("plugin uninstall", Effect.CHANGES)
async def uninstall(
    changes: Changes, settings: Settings, home: Home, author: Author, /, host: Host = "hermes"
) -> Reply:
    """Take hermesctl out of Hermes or pi."""
    if host == "pi":
        _pi_file(settings).unlink(missing_ok=True)
        return Reply(["pi no longer has /permes."])

    def plan(draft: Draft) -> None:
        _require_ours(draft)
        draft.summary = "uninstall the plugin"
        draft.swap_folder(_FOLDER, UNSET)
        _enable(draft, NAME, False)

    _, change = await changes.make(home, author, plan)
    if not change:
        return Reply([f"The plugin is not installed on {home.label}."])
    return _with_next_steps(Reply([heading("The plugin is removed")]), change.number)


class Refresher:
    """Rewrites the copies that speak to this hermesctl and differ from it. It installs none."""

    def __init__(
        self, changes: Changes, journal: Journal, registry: Registry, settings: Settings
    ) -> None:
        self._changes, self._journal = changes, journal
        self._registry, self._settings = registry, settings

    async def in_hermes(self, home: Home) -> bool:
        folder = home.path / _FOLDER
        if read_json(folder / "hermesctl.json").get("home") != str(self._settings.home):
            return False
        if (files := _files(self._settings, self._registry)) == folders.read(folder):
            return False

        def plan(draft: Draft) -> None:
            draft.summary = "refresh the plugin"
            draft.swap_folder(_FOLDER, self._journal.shelf.put(files))

        return bool((await self._changes.make(home, Author("hermesctl", "upgrade"), plan))[1])

    async def in_pi(self) -> bool:
        path = _pi_path(self._settings)
        text = read_text(path, errors="replace")
        is_ours = text.startswith(_PI_MARK) and json.dumps(str(self._settings.home)) in text
        if not is_ours or text == _pi_source(self._settings):
            return False
        write_atomically(path, _pi_source(self._settings))
        return True


def _with_next_steps(reply: Reply, change: int) -> Reply:
    reply.blocks.append("A running gateway needs a restart to see this.")
    reply.buttons += [button("Restart", "brain restart"), button("Undo", "undo", number=change)]
    return reply


def _files(settings: Settings, registry: Registry) -> folders.Tree:
    tree = folders.read(_BRIDGE / "plugin")
    link = json.dumps(f"http://127.0.0.1:{settings.read(General).port}/").encode()
    page = tree["dashboard/index.js"].data.replace(b"DASHBOARD_URL", link)
    commands = {n: registry.commands[n].summary for n in PLUGIN_READS if " " not in n}
    where = json.dumps({"home": str(settings.home), "commands": commands}, indent=2)
    made = {"dashboard/index.js": page, "hermesctl.json": where.encode()}
    return tree | {name: folders.Entry(data) for name, data in made.items()}


def _require_ours(draft: Draft) -> None:
    if (tree := draft.folder(_FOLDER)) and "hermesctl.json" not in tree:
        raise Refusal(f"{draft.home.path / _FOLDER} is not hermesctl's work. Move it away first.")


def _enable(draft: Draft, name: str, is_on: bool) -> None:
    block = dict(as_mapping(draft.config.get("plugins")))
    enabled, disabled = as_list(block.get("enabled")), as_list(block.get("disabled"))
    if is_on != (name in enabled):
        block["enabled"] = [each for each in enabled if each != name] + [name] * is_on
    if is_on and name in disabled:
        block["disabled"] = [each for each in disabled if each != name]
    if block:
        draft.config = draft.config | {"plugins": block}


def _pi_source(settings: Settings) -> str:
    where = json.dumps({"python": sys.executable, "home": str(settings.home)})
    return (_BRIDGE / "permes.ts").read_text("utf-8").replace("INSTALLED_AT", where)


def _pi_path(settings: Settings) -> Path:
    agent = settings.environ.get("PI_CODING_AGENT_DIR") or settings.user_home / ".pi/agent"
    return Path(agent).expanduser() / "extensions/permes.ts"


def _pi_file(settings: Settings) -> Path:
    path = _pi_path(settings)
    if path.exists() and not read_text(path).startswith(_PI_MARK):
        raise Refusal(f"{path} is not hermesctl's work. Move it away first.")
    return path
