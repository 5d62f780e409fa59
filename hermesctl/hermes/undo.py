"""Taking a change back without trampling what was changed since."""

from dataclasses import dataclass

from hermesctl.hermes import routes
from hermesctl.hermes.config import CHAIN_KEYS, Config, as_list
from hermesctl.hermes.crons import Cron
from hermesctl.hermes.draft import Draft, paths
from hermesctl.hermes.journal import Change, Edit, Journal
from hermesctl.state.errors import Refusal
from hermesctl.state.files import read_text


@dataclass(frozen=True)
class Undone:
    change: Change
    left: list[Edit]  # changed by someone else since, so not restored
    repinned: list[Cron]
    cron_problem: str


def plan_undo(draft: Draft, journal: Journal, number: int | None) -> Undone:
    """Undo change `number`, or else the latest one that still stands."""
    change = _find(draft, journal, number)
    draft.undoes, draft.summary = change.number, f"undo #{change.number}: {change.summary}"
    switched = is_switch(change)
    # A primary's keys move together or not at all: a mix could send one host another's key.
    # The chain then stays too, since it holds the demoted brain's settings.
    frozen = switched and _primary_was_changed(draft, change)
    if frozen and number is not None:
        _refuse_out_of_order(draft, journal, change)
    left = []
    for edit in change.edits:
        if switched and edit.file == "crons":
            continue  # re-pinned afresh below
        tied = edit.file == "config" and (
            routes.is_route_path(edit.path) or edit.path[0] in CHAIN_KEYS
        )
        back = edit.reversed()
        if switched and tied and edit.path[0] in CHAIN_KEYS:
            back = _around_later_entries(back, draft)
        if (frozen and tied) or not draft.apply(back):
            left.append(edit)
    for file, (before, after) in change.texts.items():
        if read_text(paths(draft.home)[file]) == after:
            draft.originals[file], draft.verbatim[file] = after, before
    repinned = draft.repin_crons() if switched else []
    return Undone(change, left, repinned, draft.cron_problem)


def is_switch(change: Change) -> bool:
    return any(e.file == "config" and routes.is_route_path(e.path) for e in change.edits)


def _refuse_out_of_order(draft: Draft, journal: Journal, change: Change) -> None:
    """An old Undo button would restore nothing, and use up the way back."""
    for later, undone in journal.history(draft.home.path):
        if later.number > change.number and is_switch(later) and not (undone or later.undoes):
            raise Refusal(
                f"The brain was switched again since #{change.number}, so nothing was changed. "
                f"Take that back first: /cli-undo {later.number}"
            )


def _around_later_entries(back: Edit, draft: Draft) -> Edit:
    """The promoted entry has to return to an edited chain too: its key is nowhere else."""
    now = draft.value(back.file, back.path)
    if now == back.before or len(back.path) > 1:
        return back
    ours, original = as_list(back.before), as_list(back.after)
    chain = [entry for entry in as_list(now) if entry in original or entry not in ours]
    for place, entry in enumerate(original):
        if entry not in ours and entry not in chain:
            chain.insert(place, entry)
    return Edit(back.file, back.path, now, chain)


def _find(draft: Draft, journal: Journal, number: int | None) -> Change:
    for change, undone in journal.history(draft.home.path):
        if change.number == number and undone:
            raise Refusal(f"Change #{number} is already undone.")
        if change.number == number or (number is None and not (undone or change.undoes)):
            return change
    if number is not None:
        raise Refusal(f"This profile has no change #{number}. /cli-history lists them.")
    raise Refusal("There is nothing to undo.")


def _primary_was_changed(draft: Draft, change: Change) -> bool:
    ours = Config(draft.home.parse_config(change.texts["config"][1]).data, {}).primary
    return ours != Config(draft.config, {}).primary
