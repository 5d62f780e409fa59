"""The brains that one Hermes home can use, and how each is reached."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlsplit

from hermesctl.hermes import providers
from hermesctl.hermes.config import (
    ENDPOINT_KEYS,
    Config,
    Endpoint,
    Json,
    Route,
    as_mapping,
    is_enabled,
)
from hermesctl.hermes.credentials import Account, Credentials, is_usable_key
from hermesctl.state.errors import Refusal, did_you_mean

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_OTHER_PROTOCOL = re.compile(
    r"//api\.(x\.ai|openai\.com|anthropic\.com|kimi\.com/coding)\b|/anthropic(/v1)?$"
)


@dataclass(frozen=True)
class Brain:
    id: str  # a built-in id, `custom:<name>`, or `custom@<place>` for an unnamed endpoint
    name: str  # what the owner types
    tier: providers.Tier = "custom"
    base_url: str = ""
    own_url: str = ""  # a `base_url` written beside the provider's name
    accounts: tuple[Account, ...] = ()
    models: tuple[str, ...] = ()
    default_model: str = ""
    speaks_chat: bool = False  # OpenAI's chat completions, with a key that we may use
    signs_in: bool = False
    api_mode: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    extra_body: Json = field(default_factory=dict, repr=False)

    @property
    def provider(self) -> str:
        """Its name in `config.yaml`."""
        return self.id.partition("@")[0]

    @property
    def snapshot(self) -> str:
        """Its name in a cron job's `provider_snapshot`."""
        return self.provider.partition(":")[0]

    @property
    def chat_url(self) -> str:
        """The root of its OpenAI-compatible API."""
        is_gemini = self.id == "gemini" and self.base_url.endswith("/v1beta")
        return self.base_url + "/openai" * is_gemini

    @property
    def accounts_to_try(self) -> list[Account]:
        """In Hermes's order, with those that it has marked last. With none, one without a key."""
        return sorted(self.accounts, key=lambda each: not each.usable) or [Account("none")]

    @property
    def first_back(self) -> Account | None:
        """If Hermes has marked every account, the one that it will try again first."""
        if any(account.usable for account in self.accounts):
            return None
        return min(self.accounts, key=lambda each: (each.is_dead, each.rests_until), default=None)

    def is_at(self, url: str) -> bool:
        return url.rstrip("/").lower() in (self.base_url.lower(), self.chat_url.lower())

    def tier_of(self, model: str) -> providers.Tier:
        """OpenRouter charges for every model that is not marked free."""
        is_charged = self.id == "openrouter" and not model.endswith((":free", "/free"))
        return "paid" if is_charged else self.tier

    def for_account(self, account: Account) -> "Brain":
        """The brain at the address where Hermes sends this account's key."""
        url = account.base_url
        if not url or url == self.base_url or self.id not in providers.catalog():
            return self
        speaks_chat = self.speaks_chat and _is_chat(url, self.api_mode)
        return replace(self, base_url=url, own_url=url, speaks_chat=speaks_chat)


@dataclass(frozen=True)
class Brains:
    config: Config
    credentials: Credentials
    _reached: dict[str, Brain] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def primary(self) -> Route | None:
        """The primary route with `auto` resolved, or None when Hermes has no provider."""
        route = self.config.primary
        if self.config.provider_id(route.provider) != "auto":
            return route
        if self._auto_uses_own_url:
            return replace(route, provider="custom")
        provider = self._auto_provider()
        return replace(route, provider=provider) if provider else None

    @cached_property
    def snapshots(self) -> tuple[str, str]:
        """The provider and model that Hermes's drift guard compares a cron job with."""
        provider = self.of(self.primary).snapshot if self.primary else ""
        model = self.config.expand(self.config.primary.model) or self.config.env.get("HERMES_MODEL")
        return "openrouter" if self._auto_uses_own_url else provider, model or ""

    @cached_property
    def routes(self) -> list[Route]:
        """The primary, then the chain."""
        return [*filter(None, [self.primary]), *self.config.chain]

    @cached_property
    def available(self) -> dict[str, Brain]:
        """Brains in the primary and chain, named endpoints, and built-ins with a credential."""
        found: dict[str, Brain] = {}
        for brain in map(self.of, self.routes):
            found.setdefault(brain.id, brain)
        for endpoint in self.config.endpoints.values():
            found.setdefault(f"custom:{endpoint.name}", self._named(endpoint))
        blocks = as_mapping(self.config.data.get("providers"))
        for id in providers.catalog():
            brain = self._built_in(id, {})
            if (brain.accounts or self._has_cloud_login(id)) and is_enabled(
                as_mapping(blocks.get(id))
            ):
                found.setdefault(id, brain)
        return found

    def of(self, route: Route) -> Brain:
        """The brain that a route reaches when it is the primary."""
        written = repr((route.provider, route.extras))
        if written not in self._reached:
            self._reached[written] = self._reach(route)
        return self._reached[written]

    def _reach(self, route: Route) -> Brain:
        id = self.config.provider_id(route.provider)
        if id in providers.catalog():
            return self._built_in(id, route.extras)
        if endpoint := self.config.endpoints.get(id.removeprefix("custom:")):
            return self._named(endpoint)
        if id == "custom":
            return self._unnamed(route.extras)
        return Brain(id, id)  # a plugin's provider, or a typo: only Hermes can tell

    def find(self, typed: str) -> Brain:
        word = typed.strip().rstrip(".,").lower()
        id = self.config.provider_id(word)
        for matches in (
            [b for b in self.available.values() if word == b.name],
            [b for b in self.available.values() if id in (b.id, b.provider)],
        ):
            if len(matches) == 1:
                return matches[0]
        if provider := providers.catalog().get(id):
            if id == "copilot" or not (provider.key_variables or provider.sign_in):
                return self._built_in(id, {})  # its login may live where only Hermes looks
            link = f" Get one at {provider.get_key}." if provider.get_key else ""
            need = "sign-in" if provider.sign_in else "key"
            raise Refusal(
                f"Hermes has no {need} for {id}.{link} "
                f"Add it with `hermesctl keys add {id}` in a terminal."
            )
        names = [brain.name for brain in self.available.values()]
        known = [*names, *(a for a, id in providers.aliases().items() if id in self.available)]
        hint = did_you_mean(word, known) or f" Hermes can use: {', '.join(names) or 'none yet'}."
        raise Refusal(f"There is no brain called {typed}.{hint}")

    def known_models(self, brain: Brain) -> list[str]:
        routed = [self.config.expand(r.model) for r in self.routes if self.of(r).id == brain.id]
        return list(dict.fromkeys([*filter(None, routed), *brain.models]))

    def find_model(self, brain: Brain, typed: str) -> str:
        """Without the capitals and full stop that a phone adds. An unknown name keeps its case."""
        name, known = typed.rstrip(".,"), self.known_models(brain)
        same = (model for model in known if model.lower() == name.lower())
        return name if name in known else next(same, name)

    def route_to(self, brain: Brain, model: str) -> Route:
        """The primary route for a brain and model, with the settings it already has."""
        own = [route for route in self.routes if self.of(route).id == brain.id]
        same = [route for route in own if self.config.expand(route.model) == model]
        if same:
            extras, model = dict(same[0].extras), same[0].model
        else:
            extras = {k: v for k, v in (own[0].extras if own else {}).items() if k in ENDPOINT_KEYS}
        variable = extras.get("key_env") or extras.get("api_key_env")
        if variable and brain.provider == "custom":
            extras.setdefault("api_key", f"${{{variable}}}")  # a primary does not read key_env
        return Route(brain.provider, model, extras)

    @cached_property
    def _auto_uses_own_url(self) -> bool:
        route = self.config.primary
        host = _host(self.config.expand(route.extras.get("base_url")))
        is_cloud = host.endswith(("openrouter.ai", "anthropic.com", "openai.com"))
        return self.config.provider_id(route.provider) == "auto" and bool(host) and not is_cloud

    def _auto_provider(self) -> str:
        if self._key("OPENAI_API_KEY") or self._built_in("openrouter", {}).accounts:
            return "openrouter"
        for id, provider in providers.catalog().items():
            if id not in ("copilot", "lmstudio") and any(map(self._key, provider.key_variables)):
                return id
        active = str(self.credentials.store.get("active_provider"))
        if self.credentials.sign_ins(active):
            return active
        return "bedrock" if self._has_cloud_login("bedrock") else ""

    def _has_cloud_login(self, id: str) -> bool:
        variables = {
            "bedrock": ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"),
            "vertex": ("GOOGLE_APPLICATION_CREDENTIALS", "VERTEX_CREDENTIALS_PATH"),
        }
        return any(map(self.config.env.get, variables.get(id, ())))

    def _key(self, variable: str) -> str:
        key = self.config.env.get(variable, "").strip()
        return key if is_usable_key(key) else ""

    def _built_in(self, id: str, extras: Json) -> Brain:
        provider = providers.catalog()[id]
        accounts = self.credentials.accounts(id, self.config)
        for variable in provider.key_variables:
            key = self._key(variable)
            classic_token = id == "copilot" and key.startswith("ghp_")  # Copilot refuses these
            if key and not classic_token and all(key != account.key for account in accounts):
                accounts.append(Account(variable, key))
        sign_ins = self.credentials.sign_ins(id)
        if sign_ins and all(account.key for account in accounts):
            accounts.append(Account("sign-in"))
        keys = [account.key for account in accounts]
        signs_in = (
            provider.sign_in or bool(sign_ins) or any(k.startswith("sk-ant-oat") for k in keys)
        )
        own_url = self.config.expand(extras.get("base_url")) if id != "openrouter" else ""
        detected = as_mapping(self.credentials.state(id).get("detected_endpoint")).get("base_url")
        variable_url = self.config.env.get(provider.url_variable, "").rstrip("/")
        # `base_url` replaces only the provider's usual address.
        is_usual = variable_url in ("", provider.base_url)
        chosen = (own_url if is_usual else "") or variable_url or detected
        base_url = str(chosen or provider.base_url).rstrip("/")
        from_variables = [*map(self._key, provider.key_variables)]

        def placed(account: Account) -> Account:
            """A key from `hermes auth add` keeps its own address, whatever the variable says."""
            is_replaced = own_url and account.base_url == provider.base_url
            if account.key in from_variables or not account.key:
                return replace(account, base_url="")
            return replace(account, base_url=own_url.rstrip("/")) if is_replaced else account

        api_mode = self.config.expand(extras.get("api_mode"))
        # Hermes picks the address of these two by the kind of key.
        by_key = not chosen and (id == "zai" or any(k.startswith("sk-kimi-") for k in keys))
        return Brain(
            id=id,
            name=id,
            tier="subscription" if signs_in and provider.tier == "paid" else provider.tier,
            base_url=base_url,
            own_url=own_url,
            accounts=tuple(map(placed, accounts)),
            models=provider.models,
            default_model=provider.models[0] if provider.models else "",
            speaks_chat=provider.protocol == "chat" and not by_key and _is_chat(base_url, api_mode),
            signs_in=signs_in,
            api_mode=api_mode,
        )

    def _named(self, endpoint: Endpoint) -> Brain:
        id = f"custom:{endpoint.name}"
        name = id if endpoint.name in providers.catalog() else endpoint.name
        return replace(
            self._custom(id, name, endpoint.base_url, endpoint.key, endpoint.api_mode),
            models=endpoint.models,
            default_model=endpoint.models[0] if endpoint.has_default else "",
            headers=endpoint.headers,
            extra_body=endpoint.extra_body,
        )

    def _unnamed(self, extras: Json) -> Brain:
        url = self.config.expand(extras.get("base_url") or self.config.env.get("CUSTOM_BASE_URL"))
        url = url.rstrip("/")
        place = re.sub(r"^\w+://([^/]*@)?|/v1$|\?.*", "", url).lower()
        key, api_mode = self.config.inline_key(extras), self.config.expand(extras.get("api_mode"))
        brain = self._custom(f"custom@{place}", place or "custom", url, key, api_mode)
        return replace(brain, own_url=url, headers=self.config.headers(extras))

    def _custom(self, id: str, name: str, url: str, key: str, api_mode: str) -> Brain:
        host = _host(url)
        # With no key set, Hermes tries the host's own variable: GROQ_API_KEY for api.groq.com.
        vendor = re.search(r"([a-z][a-z0-9-]*)\.[a-z]+$", host)
        if not is_usable_key(key):
            key = self._key(vendor[1].upper().replace("-", "_") + "_API_KEY") if vendor else ""
        accounts = self.credentials.accounts(id, self.config) or [Account("key", key)] * bool(key)
        return Brain(
            id=id,
            name=name,
            tier="local" if host in LOOPBACK and not accounts else "custom",
            base_url=url,
            accounts=tuple(accounts),
            speaks_chat=bool(url) and _is_chat(url, api_mode),
            api_mode=api_mode,
        )


def _is_chat(url: str, api_mode: str) -> bool:
    return api_mode == "chat_completions" or not (api_mode or _OTHER_PROTOCOL.search(url))


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
