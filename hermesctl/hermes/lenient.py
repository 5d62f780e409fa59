"""Hermes's status files, and the numbers and times in them. What is garbled counts as absent."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from hermesctl.hermes.config import Json, as_mapping
from hermesctl.state.errors import Refusal
from hermesctl.state.files import read_text


def read_json(path: Path) -> Json:
    """Like Hermes, take a status file that is missing or broken for an empty one."""
    try:
        return as_mapping(json.loads(read_text(path)))
    except (Refusal, ValueError, RecursionError):
        return {}


def epoch(value: object) -> float:
    """Seconds since 1970, from seconds, milliseconds or ISO text. Zero when there is none."""
    if seconds := number(value):
        return seconds / 1000 if seconds > 1e12 else seconds
    try:
        return datetime.fromisoformat(str(value)).timestamp()
    except ValueError:
        return 0


def number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return 0
