"""Hermes's keys and sign-ins. Read only: tokens are Hermes's alone to refresh."""

import base64
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hermesctl.hermes import providers
from hermesctl.hermes.config import Config, Json, as_list, as_mapping
from hermesctl.hermes.lenient import epoch, number, read_json

_PLACEHOLDERS = (
    *("changeme", "placeholder", "example", "dummy", "null", "none"),
    *("your_api_key", "your_api_key_here", "your-api-key"),
)
# Sign-ins that Hermes borrows from other tools, relative to the user's home.
BORROWED = {"qwen-oauth": ".qwen/oauth_creds.json", "anthropic": ".claude/.credentials.json"}
# Hermes refreshes 2 minutes before expiry (xAI: an hour). The rest is room for a slow probe.
_REFRESH_AHEAD, _XAI_REFRESH_AHEAD = 600, 4200


@dataclass(frozen=True)
class Account:
    """One key or sign-in of a provider."""

    label: str
    key: str = field(default="", repr=False)  # empty for a sign-in
    rests_until: float = 0  # Hermes's own mark
    is_dead: bool = False
    status_code: int = 0
    error: str = ""
    marked_at: float = 0
    base_url: str = ""
    states_reset: bool = False  # `rests_until` is the provider's word, and not Hermes's guess

    @property
    def usable(self) -> bool:
        return not self.is_dead and self.rests_until <= time.time()


@dataclass(frozen=True)
class Credentials:
    store: Json  # auth.json
    borrowed: dict[str, Json]

    def accounts(self, provider: str, config: Config) -> list[Account]:
        """The provider's entries in Hermes's credential pool, in the order Hermes tries them."""
        entries = sorted(self._pool(provider), key=lambda entry: number(entry.get("priority")))
        accounts = [_account(entry, provider, config) for entry in entries]
        pairs = zip(accounts, entries, strict=True)
        return [account for account, e in pairs if account.key or e.get("auth_type") == "oauth"]

    def sign_ins(self, provider: str) -> list[Json]:
        """Every token set that Hermes might use for the provider."""
        state = self.state(provider)
        borrowed = self.borrowed.get(provider, {})
        found = [state, as_mapping(state.get("tokens"))]
        found += [as_mapping(borrowed.get("claudeAiOauth")) or borrowed]
        found += [entry for entry in self._pool(provider) if entry.get("auth_type") == "oauth"]
        names = ("access_token", "accessToken", "refresh_token")
        return [tokens for tokens in found if any(tokens.get(name) for name in names)]

    def refresh_is_due(self, provider: str) -> bool:
        """Whether using the provider now could spend a single-use refresh token."""
        ahead = _XAI_REFRESH_AHEAD if provider == "xai-oauth" else _REFRESH_AHEAD
        return any(
            _expiry(tokens) < time.time() + ahead
            for tokens in self.sign_ins(provider)
            if tokens.get("refresh_token") or tokens.get("refreshToken")
        )

    def state(self, provider: str) -> Json:
        return as_mapping(as_mapping(self.store.get("providers")).get(provider))

    def _pool(self, provider: str) -> list[Json]:
        pools, name = as_mapping(self.store.get("credential_pool")), provider.partition(":")[2]
        # Newer Hermes keeps a named endpoint's keys under its bare name, and looks there first.
        bare = pools.get(name) if name and name not in providers.catalog() else None
        entries = as_list(bare or pools.get(provider))
        return [entry for entry in entries if isinstance(entry, dict)]


def load(auth_path: Path, root_auth_path: Path, user_home: Path) -> Credentials:
    """A profile uses the root home's credentials for providers where it has none of its own."""
    store, shared = read_json(auth_path), read_json(root_auth_path)
    for part in ("providers", "credential_pool"):
        own = {name: value for name, value in as_mapping(store.get(part)).items() if value}
        store[part] = as_mapping(shared.get(part)) | own
    return Credentials(store, {id: read_json(user_home / path) for id, path in BORROWED.items()})


def is_usable_key(value: str) -> bool:
    return len(value) >= 4 and value.lower() not in _PLACEHOLDERS and "${" not in value


def _account(entry: Json, provider: str, config: Config) -> Account:
    source, key = str(entry.get("source", "")), str(entry.get("access_token") or "")
    if source.startswith("env:"):
        key = config.env.get(source.removeprefix("env:"), "").strip()
    elif source.startswith("config:") and (named := config.endpoints.get(provider[7:])):
        key = named.key
    status = int(number(entry.get("last_error_code")))
    marked_at = epoch(entry.get("last_status_at"))
    rests_until = 0.0
    if entry.get("last_status") == "exhausted":
        stated = epoch(entry.get("last_error_reset_at"))
        rests_until = stated or marked_at + (300 if status == 401 else 3600)
    said = (entry.get("last_error_reason"), entry.get("last_error_message"))
    return Account(
        label=str(entry.get("label") or entry.get("id") or source),
        key="" if entry.get("auth_type") == "oauth" else key,
        rests_until=rests_until,
        is_dead=entry.get("last_status") == "dead",
        status_code=status,
        error=": ".join(str(part) for part in said if part),
        marked_at=marked_at,
        states_reset=bool(rests_until and entry.get("last_error_reset_at")),
        base_url=str(entry.get("base_url") or "").rstrip("/"),
    )


def _expiry(tokens: Json) -> float:
    """The earliest expiry that a token set states. None stated counts as expired."""
    names = ("expires_at", "expires_at_ms", "expiry_date", "expiresAt", "agent_key_expires_at")
    stated = [epoch(tokens.get(name)) for name in names]
    with suppress(ValueError, LookupError, TypeError):
        claims = base64.urlsafe_b64decode(str(tokens["access_token"]).split(".")[1] + "==")
        stated.append(epoch(json.loads(claims)["exp"]))
    return min(filter(None, stated), default=0)
