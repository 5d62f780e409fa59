"""Hermes's own record of its model calls, read from its database and never written."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from hermesctl.hermes import providers
from hermesctl.hermes.brains import Brain, Brains
from hermesctl.hermes.config import Route
from hermesctl.hermes.home import Home
from hermesctl.state.errors import Refusal

_CRON_SESSION = re.compile(r"cron_(.+)_\d{8}_\d{6}")
_DEEPEST_PARENT = 100
_ROWS = """
    SELECT json_array(session_id, u.model, u.billing_provider, u.billing_base_url, u.billing_mode,
                      task, first_seen),
           u.model, u.billing_provider, u.billing_base_url, u.api_call_count,
           u.input_tokens + u.cache_read_tokens + u.cache_write_tokens, u.output_tokens,
           coalesce(nullif(u.actual_cost_usd, 0), u.estimated_cost_usd),
           coalesce(first_seen, last_seen), last_seen, session_id
    FROM session_model_usage u WHERE last_seen >= ?
"""


class Row(NamedTuple):
    """The running totals of one session's successful calls to one model."""

    key: str
    model: str
    provider: str
    base_url: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float
    first_seen: float
    last_seen: float
    cron: str  # the id of the job that it belongs to, if any


def database_files(home: Home) -> tuple[Path, Path]:
    return home.path / "state.db", home.path / "state.db-wal"


def rows_since(home: Home, moment: float) -> list[Row]:
    """The rows that changed at or after `moment`. It blocks."""
    path = database_files(home)[0]
    if not path.exists():
        return []
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=2)) as database:
            rows = database.execute(_ROWS, (moment,)).fetchall()
            return [Row._make((*row[:-1], _cron_of(database, row[-1]))) for row in rows]
    except sqlite3.Error as error:
        raise Refusal(f"Hermes's own calls are missing: cannot read {path} ({error}).") from None


def brain_of(brains: Brains, provider: str, base_url: str, model: str) -> Brain:
    """A named endpoint is recorded as plain `custom` when it is the primary, so go by address."""
    id = brains.config.provider_id(provider)
    if id in providers.catalog() or id.startswith("custom:"):
        return brains.of(Route(provider, model))
    if base_url and (there := [b for b in brains.available.values() if b.is_at(base_url)]):
        return min(there, key=lambda brain: model not in brain.models)
    if base_url:
        return brains.of(Route("custom", model, {"base_url": base_url}))
    return Brain(id or "unknown", id or "unknown")


def _cron_of(database: sqlite3.Connection, session: str | None) -> str:
    """Compression and subagents carry a cron's work on in child sessions."""
    for _ in range(_DEEPEST_PARENT):
        if not session:
            break
        if named := _CRON_SESSION.fullmatch(session):
            return named[1]
        found = database.execute("SELECT parent_session_id FROM sessions WHERE id = ?", (session,))
        (session,) = found.fetchone() or (None,)
    return ""
