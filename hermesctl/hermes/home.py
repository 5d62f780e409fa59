"""A Hermes home (the root, or one of its profiles), and what its files say right now."""

import re
import socket
from contextlib import suppress
from datetime import tzinfo
from functools import lru_cache
from pathlib import Path

from hermesctl.hermes import credentials
from hermesctl.hermes.brains import Brains
from hermesctl.hermes.config import Config, Json, as_mapping
from hermesctl.hermes.crons import GUARD_REMOVED_IN, CronFile
from hermesctl.hermes.lenient import read_json
from hermesctl.state import clock, env_file, yaml_tree
from hermesctl.state.errors import Refusal, did_you_mean
from hermesctl.state.files import Cached, read_text
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import Section, Settings

GET_HERMES = "Get it from https://github.com/NousResearch/hermes-agent, then run `hermes setup`."


class HermesSettings(Section):
    section = "hermes"
    bin: str = ""
    profile: str = ""  # empty: the one that Hermes has active


class Home:
    """Reads are cached until a file changes, so treat what they return as read-only."""

    def __init__(self, path: Path, settings: Settings, secrets: Secrets) -> None:
        self.path = path
        self.root = path.parent.parent if path.parent.name == "profiles" else path
        self.profile = "default" if self.root == path else path.name
        self.config_path, self.env_path = path / "config.yaml", path / ".env"
        self.jobs_path, self.auth_path = path / "cron/jobs.json", path / "auth.json"
        self._settings, self._secrets = settings, secrets
        borrowed = [settings.user_home / name for name in credentials.BORROWED.values()]
        sources = (self.auth_path, self.root / "auth.json", *borrowed)
        self.env = Cached(
            lambda: self.env_from(read_text(self.env_path, errors="replace")), self.env_path
        )
        # An undo, or a timed return, reads the text before once more.
        self.parse_config = lru_cache(2)(self._parse_config)
        self._brains: Brains | None = None
        self.document = Cached(self._load_document, self.config_path)
        self.credentials = Cached(self._load_credentials, *sources)
        self.brains = Cached(self._load_brains, self.config_path, self.env_path, *sources)
        self.active_profile = Cached(self._load_active_profile, self.root / "active_profile")
        self.crons = Cached(self.load_crons, self.jobs_path)

    @property
    def label(self) -> str:
        """Which Hermes this is, for an owner who has several."""
        return f"{socket.gethostname().removesuffix('.local')}, profile {self.profile}"

    def require(self) -> None:
        if self.path.is_dir():
            return
        if self.root.is_dir():
            raise Refusal(f"Hermes has no profile called {self.profile}. /cli-profile lists them.")
        raise Refusal(f"There is no Hermes at {self.path}. {GET_HERMES} Or set HERMES_HOME.")

    def brains_from(self, data: Json, env: dict[str, str] | None = None) -> Brains:
        """What Hermes could use if its config held `data`."""
        return Brains(Config(data, self.env() if env is None else env), self.credentials())

    def env_from(self, text: str) -> dict[str, str]:
        env = self._settings.child_environment() | env_file.parse(text)
        self._secrets.learn_from(env)
        return env

    def load_crons(self) -> CronFile:
        return self.crons_from(read_text(self.jobs_path))

    def crons_from(self, text: str) -> CronFile:
        """The gateway runs them, so its version counts. 0.19 states none."""
        statuses = (read_json(p / "gateway_state.json") for p in {self.path, self.root})
        stated = (re.findall(r"\d+", str(status.get("code_version"))) for status in statuses)
        version = max(tuple(map(int, numbers)) for numbers in stated)
        return CronFile(text, self.jobs_path, is_guarded=version < GUARD_REMOVED_IN)

    def learn_secrets(self) -> None:
        """Read every file that holds keys, so that they can be masked. Broken ones are skipped."""
        for read in (self.env, self.credentials, self.document):
            with suppress(Refusal):
                read()

    def zone(self) -> tzinfo | None:
        """The time zone of Hermes's crons. None is the machine's."""
        with suppress(Refusal):
            name = self.env().get("HERMES_TIMEZONE") or self.document().data.get("timezone")
            return clock.find_zone(str(name).strip()) if name else None
        return None

    def chat_overrides(self) -> list[str]:
        """The models of chats that made their own `/model` choice, which beats the config."""
        sessions = read_json(self.path / "sessions/sessions.json").values()
        choices = [as_mapping(as_mapping(session).get("model_override")) for session in sessions]
        return [str(choice.get("model") or choice.get("provider")) for choice in choices if choice]

    def _load_active_profile(self) -> str:
        name = read_text(self.root / "active_profile").strip().lower()
        return name if re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name) else "default"

    def _load_document(self) -> yaml_tree.Document:
        return self.parse_config(read_text(self.config_path, yaml_tree.MAX_YAML_BYTES))

    def _parse_config(self, text: str) -> yaml_tree.Document:
        document = yaml_tree.parse(text, self.config_path)
        self._secrets.learn_from(document.data)
        return document

    def _load_credentials(self) -> credentials.Credentials:
        found = credentials.load(self.auth_path, self.root / "auth.json", self._settings.user_home)
        self._secrets.learn_from([found.store, found.borrowed])
        return found

    def _load_brains(self) -> Brains:
        self.require()
        brains = self.brains_from(self.document().data)
        if (known := self._brains) and known.config.data is brains.config.data and known == brains:
            return known  # a file that was just written is read again until it has settled
        self._brains = brains
        # `key_env` may name a variable that does not look like a key's.
        self._secrets.learn(*(a.key for b in brains.available.values() for a in b.accounts))
        return brains


class Homes:
    """Finds homes as Hermes does, and knows which one the owner has chosen to control."""

    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._settings, self._secrets = settings, secrets
        self._homes: dict[Path, Home] = {}
        given = settings.environ.get("HERMES_HOME", "").strip()
        self._given = Path(given or settings.user_home / ".hermes").expanduser().absolute()

    def at(self, path: Path) -> Home:
        if path not in self._homes:
            self._homes[path] = Home(path, self._settings, self._secrets)
        return self._homes[path]

    def current(self, hermes_home: str = "") -> Home:
        """`hermes_home` is a terminal caller's own HERMES_HOME, which wins when it differs."""
        given = self.at(Path(hermes_home) if hermes_home else self._given)
        chosen = self._settings.read(HermesSettings).profile if given.path == self._given else ""
        if not chosen and given.profile != "default":
            return given
        name = chosen.lower() or given.active_profile()
        return self.at(given.root if name == "default" else given.root / "profiles" / name)

    def profiles(self, home: Home) -> dict[str, Home]:
        folders = [home.root, *sorted(home.root.glob("profiles/*/"))]
        return {self.at(folder).profile: self.at(folder) for folder in folders if folder.is_dir()}

    def refuse_gateway_token(self, token: str) -> None:
        """Two programs on one bot steal each other's messages."""
        # A Telegram token starts with its bot's id, which outlasts a new token.
        bot = token.partition(":")[0] + ":" if ":" in token else token
        for home in self.profiles(self.current()).values():
            with suppress(Refusal):
                names = ("TELEGRAM_BOT_TOKEN", "DISCORD_BOT_TOKEN")
                used = [home.env().get(name, "") for name in names]
                used += re.findall(
                    r"(?m)^[^#\n]*token:\s*\W?([\w:.-]+)", read_text(home.config_path)
                )
                if any(each.startswith(bot) for each in used):
                    break
        else:
            return
        raise Refusal(
            f"That is the bot of Hermes's own gateway (profile {home.profile}). "
            "hermesctl has to answer when Hermes cannot, so make it a new bot."
        )

    def profile(self, home: Home, typed: str) -> Home:
        known = self.profiles(home)
        if typed.lower() not in known:
            hint = did_you_mean(typed, known) or f" There are: {', '.join(known)}."
            raise Refusal(f"Hermes has no profile called {typed}.{hint}")
        return known[typed.lower()]
