"""The catalog of media backends, with the owner's own lines laid over it."""

import importlib.util
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from hermesctl.hermes.keys import numbered_keys
from hermesctl.state.errors import Refusal, did_you_mean
from hermesctl.state.settings import Section, Settings

MediaKind = Literal["image", "video", "music", "speech", "transcription"]
_HOST_KEYS = {
    "fal": {"key": "FAL_KEY", "get_key": "https://fal.ai/dashboard/keys"},
    "replicate": {
        "key": "REPLICATE_API_TOKEN",
        "get_key": "https://replicate.com/account/api-tokens",
    },
}


class MediaSettings(Section):
    section = "media"
    pollinations_url: str = "https://gen.pollinations.ai"
    pollinations_keyless_url: str = "https://image.pollinations.ai"
    fal_url: str = "https://queue.fal.run"
    fal_api_url: str = "https://api.fal.ai"
    replicate_url: str = "https://api.replicate.com"
    backends: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)


class Length(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    field: str
    per_second: int = 1
    least: int = 1
    most: int = 30


class Medium(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One backend. `media.toml` explains the fields."""

    name: str
    kind: MediaKind
    host: Literal["", "pollinations", "fal", "replicate", "openai", "built-in"] = ""
    model: str = ""
    url: str = ""
    input: dict[str, Any] = {}
    length: Length | None = None
    shapes: dict[str, dict[str, Any]] = {}
    free: bool = False
    key: str = ""
    get_key: str = ""
    module: str = ""  # of the extra that it needs
    hermes: str = ""
    note: str = ""

    @property
    def id(self) -> str:
        return f"media:{self.name}"

    @property
    def category(self) -> str:
        """The route that it can be on."""
        return self.kind if self.kind in ("image", "video") else "audio"

    def key_variables(self, env: Mapping[str, str]) -> list[str]:
        """Those that are set, of KEY, KEY_2, KEY_3 and so on."""
        return list(numbered_keys(env, self.key)) if self.key else []

    def is_set_up(self, env: Mapping[str, str]) -> bool:
        if self.module:
            return importlib.util.find_spec(self.module) is not None
        if self.key and self.host != "pollinations":
            return bool(self.key_variables(env))
        return bool(self.host)


class MediaCatalog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._built: tuple[MediaSettings, dict[str, Medium]] | None = None

    def all(self) -> dict[str, Medium]:
        chosen = self._settings.read(MediaSettings)
        if not self._built or self._built[0] is not chosen:
            own = {name.lower(): fields for name, fields in chosen.backends.items()}
            lines = {n: _shipped().get(n, {}) | own.get(n, {}) for n in _shipped() | own}
            self._built = chosen, {name: self._checked(name, line) for name, line in lines.items()}
        return self._built[1]

    def find(self, typed: str) -> Medium:
        name = typed.strip().lower().rstrip(".").removeprefix("media:")
        if name not in self.all():
            hint = did_you_mean(name, self.all()) or " /cli-media lists them."
            raise Refusal(f"There is no media backend called {typed[:60]}.{hint}")
        return self.all()[name]

    def _checked(self, name: str, line: dict[str, Any]) -> Medium:
        place = f"{self._settings.config_path}: media.backends.{name}"
        try:
            fields = _HOST_KEYS.get(str(line.get("host")), {}) | line | {"name": name}
            medium = msgspec.convert(fields, Medium, strict=False)
        except msgspec.ValidationError as error:
            raise Refusal(f"{place} is not valid: {error}. Correct or remove it.") from None
        if medium.host not in ("", "built-in") and not medium.model:
            raise Refusal(f"{place} names no model. Add one.")
        if medium.host == "openai" and not (medium.url and medium.kind == "image"):
            raise Refusal(f"{place} needs a url, and the kind image.")
        return medium


@cache
def _shipped() -> dict[str, dict[str, Any]]:
    source = Path(__file__).with_name("media.toml").read_bytes()
    return msgspec.toml.decode(source, type=dict[str, dict[str, Any]])
