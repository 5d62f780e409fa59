"""The last `config.yaml` that parsed, kept so that a broken one can be put right."""

import os
import shutil
import time
from pathlib import Path

from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home
from hermesctl.hermes.journal import Journal
from hermesctl.state import yaml_tree
from hermesctl.state.errors import Refusal
from hermesctl.state.files import locked, read_text, write_atomically
from hermesctl.state.settings import Settings


class GoodConfigs:
    def __init__(self, settings: Settings, journal: Journal) -> None:
        self._folder, self._journal = settings.folder("configs"), journal

    def keep(self, home: Home) -> None:
        """Copy the config as it is now. One that does not parse is a `Refusal`."""
        saved_at = home.config_path.stat().st_ctime if home.config_path.exists() else 0
        document, copy = home.document(), self._copy(home)
        if document.data and document.text != read_text(copy):
            with locked(self._folder / "lock", 5, "The copy of the config is busy."):
                write_atomically(copy, document.text)
                os.utime(copy, (saved_at, saved_at))  # a change made meanwhile is newer

    def latest(self, home: Home) -> tuple[float, str] | None:
        """The newest good text and its time: our copy, or what our last change wrote."""
        copy = self._copy(home)
        known = [(copy.stat().st_mtime, read_text(copy))] if copy.exists() else []
        for change, _ in self._journal.history(home.path):
            if any(edit.file == "config" for edit in change.edits):
                known.append((change.at, change.texts["config"][1]))
                break
        return max(known, default=None)

    def plan_restore(self, draft: Draft) -> Path:
        """Put the good text in the draft. Returns where the broken file is kept."""
        home, path = draft.home, draft.home.config_path
        if not config_problem(home):
            raise Refusal(f"{path} parses, so it is left alone. /cli-undo takes back a change.")
        if not (latest := self.latest(home)):
            raise Refusal(f"hermesctl has never seen {path} parse. {config_problem(home)}")
        kept = path.with_name(f"{path.name}.broken-{time.strftime('%Y%m%d-%H%M%S')}")
        shutil.copy2(path, kept)
        try:
            draft.originals["config"] = read_text(path)
        except Refusal:  # not even text, so the journal cannot hold it
            write_atomically(path, "")
            draft.originals["config"] = ""
        draft.verbatim["config"] = latest[1]
        draft.config = yaml_tree.parse(latest[1], path).data
        draft.repin_crons()
        draft.summary = "restored the last config that parsed"
        return kept

    def _copy(self, home: Home) -> Path:
        return self._folder / "-".join(home.path.parts[1:])[-200:]


def config_problem(home: Home) -> str:
    try:
        home.document()
    except Refusal as problem:
        return str(problem)
    return ""
