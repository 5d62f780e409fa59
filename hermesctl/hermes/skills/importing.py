"""Which previewed skills may be written, and writing them as one change set."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from hermesctl.hermes import folders
from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home
from hermesctl.hermes.skills.converting import declared_name, origin

FOLDER = "skills/imported"
State = Literal["new", "update", "unchanged", "edited", "taken"]


class Offer(msgspec.Struct, frozen=True):
    """A converted skill that waits on the shelf, exactly as it was scanned."""

    name: str
    shelved: str
    source: str
    is_flagged: bool


def states(home: Home, offers: Iterable[Offer]) -> dict[str, State]:
    taken = {*_other_names(str(home.path / "skills"))}

    def state(offer: Offer) -> State:
        if not (tree := folders.read(home.path / FOLDER / offer.name)):
            return "taken" if offer.name in taken else "new"
        source, is_edited = origin(tree)
        if source != offer.source:
            return "taken"
        if is_edited:
            return "edited"
        return "unchanged" if folders.digest(tree) == offer.shelved else "update"

    return {offer.name: state(offer) for offer in offers}


def plan_import(draft: Draft, offers: list[Offer]) -> list[str]:
    """The names of those that are written."""
    now = states(draft.home, offers)
    chosen = [offer for offer in offers if now[offer.name] in ("new", "update")]
    for offer in chosen:
        draft.swap_folder(f"{FOLDER}/{offer.name}", offer.shelved)
    return [offer.name for offer in chosen]


def _other_names(root: str) -> Iterator[str]:
    """What the skills that we did not import are called. `Path.glob` takes far longer."""
    for folder, inner, files in os.walk(root):
        if folder == root:
            inner[:] = [name for name in inner if name != "imported" and name[0] != "."]
        if "SKILL.md" in files and (path := Path(folder, "SKILL.md")).is_file():
            yield from (path.parent.name, declared_name(path.read_bytes().decode(errors="replace")))
