"""What Hermes's `config.yaml` and `.env` say, read the way Hermes reads them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hermesctl.hermes import providers

Json = dict[str, Any]
CHAIN_KEYS = ("fallback_providers", "fallback_model")
MODEL_NAME_KEYS = ("default", "model", "name")
# Keys under `model:` that belong to one endpoint, and to one model. They move with it.
ENDPOINT_KEYS = (
    *("base_url", "api_key", "key_env", "api_key_env", "api_mode"),
    *("auth_mode", "entra", "default_headers", "extra_headers"),
)
PER_MODEL_KEYS = ("context_length", "max_tokens", "supports_vision", "ollama_num_ctx")
OLD_SPELLINGS = {"api": "api_key", "api_base": "base_url"}
# Hermes still reads these at the top level when `model:` lacks them.
ROOT_KEYS = ("provider", "base_url", "api_base", "context_length")


@dataclass(frozen=True)
class Route:
    """A primary or fallback as it is written, `${VAR}` included."""

    provider: str
    model: str
    extras: Json = field(default_factory=dict)

    def as_entry(self) -> Json:
        return {"provider": self.provider, "model": self.model, **self.extras}


@dataclass(frozen=True)
class Endpoint:
    """A named custom endpoint, with variables expanded."""

    name: str
    display_name: str
    base_url: str
    key: str
    key_variable: str
    models: tuple[str, ...]  # the default first
    has_default: bool
    api_mode: str
    headers: dict[str, str]
    extra_body: Json


@dataclass(frozen=True)
class Config:
    data: Json
    env: Mapping[str, str]  # Hermes's `.env` over our own environment

    def expand(self, value: object) -> str:
        """A setting as text, with `${VAR}` filled in."""
        text = "" if value is None else str(value)
        return re.sub(r"\$\{([^}]+)\}", lambda m: self.env.get(m[1], m[0]), text).strip()

    @cached_property
    def primary(self) -> Route:
        section = self.data.get("model")
        section = section if isinstance(section, dict) else {"default": section}
        merged = {key: self.data[key] for key in ROOT_KEYS if key in self.data}
        merged |= {key: value for key, value in section.items() if value not in (None, "")}
        extras: Json = {}
        for key, value in merged.items():
            name = OLD_SPELLINGS.get(key, key)
            if name in ENDPOINT_KEYS + PER_MODEL_KEYS and value not in (None, ""):
                extras[name] = merged.get(name) or value
        model = next((merged[key] for key in MODEL_NAME_KEYS if key in merged), "")
        provider = merged.get("provider") or self.env.get("HERMES_INFERENCE_PROVIDER") or "auto"
        if isinstance(model, dict):  # newer Hermes takes a provider and a model as one value
            provider = model.get("provider") if provider == "auto" else provider
            model = model.get("model") or model.get("default") or ""
        return Route(str(provider or "auto").strip(), str(model).strip(), extras)

    @cached_property
    def for_crons(self) -> Route:
        """What newer Hermes gives unpinned crons in place of the primary. Either may be empty."""
        block = as_mapping(self.data.get("cron"))
        return Route(self.expand(block.get("model_provider")), self.expand(block.get("model")))

    @cached_property
    def chain(self) -> list[Route]:
        entries = [entry for key in CHAIN_KEYS for entry in as_list(self.data.get(key))]
        routes: dict[tuple[str, ...], Route] = {}
        for route in filter(None, map(route_of, entries)):
            routes.setdefault(self.identity(route), route)
        return list(routes.values())

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        """By lower-case name. `providers:` wins over the older `custom_providers:`."""
        listed = self.data.get("custom_providers")
        entries = [*as_mapping(self.data.get("providers")).items()]
        entries += [(as_mapping(e).get("name", ""), e) for e in as_list(listed) if e is not listed]
        found: dict[str, Endpoint] = {}
        for name, entry in entries:
            if name and isinstance(entry, dict) and is_enabled(entry):
                endpoint = self._endpoint(str(name), entry)
                if endpoint.base_url:
                    found.setdefault(endpoint.name, endpoint)
        return found

    def provider_id(self, written: str) -> str:
        """A built-in id, `custom:<name>`, `custom` or `auto`. An unknown name stays as it is."""
        name = _slug(self.expand(written))
        if name in providers.catalog():
            return name
        bare = name.removeprefix("custom:")
        for endpoint in self.endpoints.values():
            if bare and bare in (endpoint.name, _slug(endpoint.display_name)):
                return f"custom:{endpoint.name}"
        return providers.aliases().get(name, name)

    def identity(self, route: Route) -> tuple[str, str, str]:
        """Equal for routes that reach the same model in the same place."""
        provider = self.provider_id(route.provider)
        url = self.expand(route.extras.get("base_url")).rstrip("/").lower()
        if provider == "custom":
            named = (e for e in self.endpoints.values() if e.base_url.lower() == url)
            provider = next((f"custom:{endpoint.name}" for endpoint in named), provider)
        return provider, self.expand(route.model).lower(), url if provider == "custom" else ""

    def inline_key(self, settings: Json) -> str:
        variable = self.expand(settings.get("key_env") or settings.get("api_key_env"))
        return self.env.get(variable, "").strip() or self.expand(settings.get("api_key"))

    def headers(self, settings: Json) -> dict[str, str]:
        given = as_mapping(settings.get("default_headers")) | as_mapping(
            settings.get("extra_headers")
        )
        return {str(name): self.expand(value) for name, value in given.items()}

    def _endpoint(self, name: str, entry: Json) -> Endpoint:
        default = self.expand(entry.get("default_model") or entry.get("model"))
        listed = entry.get("models")
        models = [default, *(listed if isinstance(listed, list | dict) else ())]
        url = entry.get("api") or entry.get("url") or entry.get("base_url")
        return Endpoint(
            name=_slug(name),
            display_name=self.expand(entry.get("name")),
            base_url=self.expand(url).rstrip("/"),
            key=self.inline_key(entry),
            key_variable=self.expand(entry.get("key_env") or entry.get("api_key_env")),
            models=tuple(dict.fromkeys(m for m in models if m and isinstance(m, str))),
            has_default=bool(default),
            api_mode=self.expand(entry.get("api_mode") or entry.get("transport")),
            headers=self.headers(entry),
            extra_body=as_mapping(entry.get("extra_body")),
        )


def route_of(entry: object) -> Route | None:
    """A chain entry's route. Hermes drops entries that lack a provider or a model."""
    if not isinstance(entry, dict) or not (entry.get("provider") and entry.get("model")):
        return None
    extras = {key: value for key, value in entry.items() if key not in ("provider", "model")}
    return Route(str(entry["provider"]).strip(), str(entry["model"]).strip(), extras)


def is_enabled(entry: Json) -> bool:
    written = str(entry.get("enabled", True)).strip().lower()
    return written not in ("false", "0", "no", "off", "none")


def as_mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if isinstance(value, dict) else []


def _slug(name: str) -> str:
    return name.strip().lower().replace(" ", "-")
