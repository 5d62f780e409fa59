"""`/cli-skills`: importing Claude Code's commands and skills."""

import asyncio
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec

from hermesctl.commands.check import finding_blocks, finding_data
from hermesctl.commands.registry import Arg, Caller, Effect, command
from hermesctl.commands.reply import (
    Block,
    Reply,
    Table,
    Text,
    button,
    heading,
    listing,
    plural,
    undo_button,
)
from hermesctl.hermes import folders
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home
from hermesctl.hermes.journal import Journal
from hermesctl.hermes.skills import converting, importing
from hermesctl.hermes.skills.importing import Offer
from hermesctl.hermes.skills.sources import Remote, Source
from hermesctl.scanner import Scanner
from hermesctl.scanner.files import Located, Report
from hermesctl.state.errors import Refusal, did_you_mean
from hermesctl.state.settings import Settings

_STATES = {"edited": "you edited it, so it stays", "taken": "Hermes has another of that name"}
_SHOWN = 40


@dataclass
class _Preview:
    offers: dict[str, Offer] = field(default_factory=dict)
    findings: list[Located] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Previews:
    def __init__(self, scanner: Scanner, journal: Journal, settings: Settings) -> None:
        self._scanner, self._journal, self._settings = scanner, journal, settings

    async def of(self, typed: str, caller: Caller) -> tuple[str, _Preview]:
        path = caller.path(typed) if typed else self._default
        remote, is_terminal = Remote.named(typed), caller.surface == "terminal"
        if typed in ("", "~/.claude") or (is_terminal and path.exists()):
            path = path.parent if path.name.lower() == "skill.md" else path
            if not path.is_dir():
                raise Refusal(
                    f"There is no folder {path}. Name one, or a git URL, or anthropics/skills."
                )
            label = str(path.resolve())
            return label, await asyncio.to_thread(self._read, Source(path), "", label)
        if not is_terminal and (not remote or remote.url.startswith("file:")):
            raise Refusal("Give a git URL, or anthropics/skills. Folders work only in a terminal.")
        if not remote:
            raise Refusal(f"{typed} is neither a folder nor a git URL. Check the spelling.")
        with tempfile.TemporaryDirectory(dir=self._settings.home) as scratch:
            clone = Path(scratch, Path(remote.url).stem.strip(".") or "source")
            await remote.clone(clone, self._settings.child_environment())
            read = asyncio.to_thread(self._read, Source(clone), remote.folder, remote.label)
            return remote.label, await read

    @property
    def _default(self) -> Path:
        chosen = self._settings.environ.get("CLAUDE_CONFIG_DIR")
        return Path(chosen or self._settings.user_home / ".claude")

    def _read(self, source: Source, within: str, label: str) -> _Preview:
        self._journal.sweep()
        preview = _Preview()
        for found in source.found(within):
            name, description, tree = converting.converted(found, label)
            if name in preview.offers:
                preview.notes.append(f"Left out, as a second {name}: {found.path}")
                continue
            report = Report()
            for file, entry in found.files.items():
                path = found.path if file == "SKILL.md" else str(Path(found.path).parent / file)
                report.add(self._scanner, path, entry.data)
            if not report.findings:  # YAML's escapes could have hidden something
                report.add(self._scanner, found.path, description.encode())
            preview.findings += report.findings
            shelved = self._journal.shelf.put(tree)
            preview.offers[name] = Offer(name, shelved, label, bool(report.findings))
        if source.left_out:
            preview.notes.append(
                f"Links that lead out were not followed: {listing(source.left_out)}"
            )
        return preview


@command("skills")
async def skills(home: Home, /) -> Reply:
    """List the skills that were imported."""

    def rows() -> list[list[str]]:
        paths = sorted(home.path.glob(f"{importing.FOLDER}/*/"))
        origins = [(path.name, *converting.origin(folders.read(path))) for path in paths]
        return [[name, source + ", edited" * edited] for name, source, edited in origins if source]

    found = await asyncio.to_thread(rows)
    blocks: list[Block] = [heading("Imported skills")]
    blocks.append(Table(["Skill", "From"], found) if found else "None yet.")
    buttons = [
        button("Preview ~/.claude", "skills import"),
        button("Preview Anthropic's", "skills import", source="anthropics/skills"),
    ]
    return Reply(blocks, buttons, data={"skills": [row[0] for row in found]})


@command("skills import")
async def preview_import(
    previews: Previews,
    journal: Journal,
    home: Home,
    caller: Caller,
    /,
    source: Annotated[str, Arg("A folder, git URL or anthropics/skills; or else ~/.claude")] = "",
) -> Reply:
    """Preview and scan Claude Code's commands and skills, to bring them into Hermes."""
    home.require()
    label, preview = await previews.of(source, caller)
    offers, notes = list(preview.offers.values()), [Text(n, "verbatim") for n in preview.notes[:5]]
    if not offers:
        text = f"{label} has no SKILL.md and no Claude Code command. Name another source."
        return Reply([Text(text, "verbatim"), *notes], ok=False)
    states = await asyncio.to_thread(importing.states, home, offers)
    id = journal.shelf.put({"offers": folders.Entry(msgspec.json.encode(offers))})
    ready = [offer for offer in offers if states[offer.name] in ("new", "update")]
    clean = [offer for offer in ready if not offer.is_flagged]
    rows = [
        [o.name, _STATES.get(states[o.name], states[o.name]) + ", ⚠️ flagged" * o.is_flagged]
        for o in offers
    ]
    blocks: list[Block] = [heading(f"{plural(len(offers), 'skill')} in {label}")]
    blocks.append(Table(["Skill", "State"], rows[:_SHOWN]))
    blocks += [f"And {len(rows) - _SHOWN} more."] * (len(rows) > _SHOWN)
    blocks += [*finding_blocks(preview.findings, 10), *notes]
    blocks.append("Nothing is imported yet." if ready else "There is nothing new to import.")
    buttons = [button(f"Import {plural(len(clean), 'skill')}", "skills add", preview=id)] * bool(
        clean
    )
    for offer in [each for each in ready if each.is_flagged][:5]:
        label = f"Import {offer.name} anyway"
        buttons.append(button(label, "skills add", preview=id, names=[offer.name], anyway=True))
    listed = [{"name": o.name, "state": states[o.name], "flagged": o.is_flagged} for o in offers]
    data = {"preview": id, "skills": listed, "findings": finding_data(preview.findings)}
    return Reply(blocks, buttons, data=data)


copycode = command("copycode")(preview_import.run)


@command("skills add", Effect.CHANGES)
async def add(
    changes: Changes,
    journal: Journal,
    home: Home,
    author: Author,
    /,
    preview: Annotated[str, Arg("The code of a preview, from /cli-skills import")],
    names: Annotated[tuple[str, ...], Arg("Only these skills")] = (),
    *,
    anyway: Annotated[bool, Arg("Also those that the scan flagged")] = False,
) -> Reply:
    """Import the skills of a preview, exactly as they were scanned."""
    try:
        offers = msgspec.json.decode(journal.shelf.get(preview)["offers"].data, type=list[Offer])
    except (Refusal, KeyError):
        raise Refusal("There is no such preview. /cli-skills import makes one.") from None
    known, wanted = [offer.name for offer in offers], [name.lower() for name in names]
    for name in set(wanted) - set(known):
        raise Refusal(f"That preview has no skill {name}.{did_you_mean(name, known)}")
    offers = [offer for offer in offers if offer.name in (wanted or known)]

    def plan(draft: Draft) -> list[str]:
        added = importing.plan_import(draft, [o for o in offers if anyway or not o.is_flagged])
        draft.summary = f"import skills: {listing(added)}"
        return added

    added, change = await changes.make(home, author, plan)
    flagged = [offer.name for offer in offers if offer.is_flagged and not anyway]
    left = [offer.name for offer in offers if offer.name not in added + flagged]
    blocks: list[Block] = [heading(f"Imported {plural(len(added), 'skill')}")]
    blocks += [f"{listing(added, 20)}. New chats on {home.label} have them."] * bool(added)
    blocks += [f"Flagged, so they need --anyway: {listing(flagged)}."] * bool(flagged)
    blocks += [f"Left as Hermes has them: {listing(left)}."] * bool(left)
    buttons = undo_button(change)
    data = {"imported": added, "flagged": flagged, "left": left}
    return Reply(blocks, buttons, data=data, ok=bool(added) or not flagged)
