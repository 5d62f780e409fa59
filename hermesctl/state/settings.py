"""Our own settings: `config.yaml`, then `.env`, then the environment, the last one winning."""

import copy
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec

from hermesctl.state import env_file, yaml_edit, yaml_tree
from hermesctl.state.errors import Refusal, did_you_mean
from hermesctl.state.files import Cached, locked, read_text, write_atomically
from hermesctl.state.secrets import Secrets

PREFIX = "HERMESCTL_"
_OTHER_NAMES = {"HERMESCTL_PORT": "HERMES_WEBGPU_PORT"}  # read when ours is unset
Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class Section(msgspec.Struct):
    """A block of `config.yaml`, declared beside the code that reads it.

    The field `users` of the section `telegram` is also `HERMESCTL_TELEGRAM_USERS`.
    """

    section: ClassVar[str]


class General(Section):
    section = ""
    port: Port = 8801
    api_key: str = ""
    public_url: str = ""
    public_port: Port = 8802
    timezone: str = ""


S = TypeVar("S", bound=Section)


@dataclass
class _Sources:
    config: dict[str, Any]
    variables: dict[str, str]
    sections: dict[type, Any] = field(default_factory=dict)


class Settings:
    """Changes to the files take effect at the next read."""

    def __init__(self, environ: Mapping[str, str], secrets: Secrets) -> None:
        self.environ = environ
        self.user_home = Path(environ.get("HOME") or Path.home())
        chosen = environ.get(f"{PREFIX}HOME") or self.user_home / ".hermesctl"
        self.home = Path(chosen).expanduser().absolute()
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.home.chmod(0o700)
        self.config_path, self.env_path = self.home / "config.yaml", self.home / ".env"
        self._secrets = secrets
        self._sources = Cached(self._load, self.config_path, self.env_path)
        self._last_good: dict[type, Any] = {}
        self.problems: dict[type, str] = {}

    def read(self, kind: type[S]) -> S:
        """A section's values. A file broken while we run leaves the last good ones in force."""
        try:
            sources = self._sources()
            if kind not in sources.sections:
                sources.sections[kind] = self._convert(kind, sources)
            self._last_good[kind] = sources.sections[kind]
            self.problems.pop(kind, None)
        except Refusal as problem:
            if kind not in self._last_good:
                raise
            self.problems[kind] = str(problem)
        return typing.cast(S, self._last_good[kind])

    def overridden(self, kind: type[Section], name: str) -> str | None:
        """The variable that keeps a value in `config.yaml` from counting, if one is set."""
        variable = variable_name(kind, name)
        return variable if self._sources().variables.get(variable) else None

    def require_editable(self, kind: type[Section], name: str, what: str) -> None:
        if variable := self.overridden(kind, name):
            raise Refusal(f"{variable} decides {what}. Unset it, and restart hermesctl.")

    def save(self, kind: type[Section], name: str, value: object) -> None:
        with self._lock():
            document = yaml_tree.parse(read_text(self.config_path), self.config_path)
            wanted = block = copy.copy(document.data)
            if kind.section:
                section = _as_spelled(kind.section, wanted)
                block = wanted[section] = dict(self._block(kind, _normalised(wanted)))
            block[_as_spelled(name, block)] = value
            write_atomically(self.config_path, yaml_edit.rewrite(document, wanted))

    def save_secret(self, kind: type[Section], name: str, value: str) -> None:
        self.save_variables({variable_name(kind, name): value})

    def save_variables(self, variables: Mapping[str, str]) -> None:
        self._secrets.learn_from(variables)
        with self._lock():
            text = read_text(self.env_path)
            wanted = env_file.parse(text, expand=False) | dict(variables)
            write_atomically(self.env_path, env_file.rewrite(text, wanted))
            self.env_path.chmod(0o600)

    def folder(self, name: str) -> Path:
        path = self.home / name
        path.mkdir(mode=0o700, exist_ok=True)
        return path

    def child_environment(self) -> dict[str, str]:
        """Our environment without our secrets, or the marks of the service that runs us."""
        marks = (PREFIX, "INVOCATION_ID", "JOURNAL_STREAM", "NOTIFY_SOCKET", "XPC_SERVICE_NAME")
        return {name: v for name, v in self.environ.items() if not name.startswith(marks)}

    def _lock(self) -> typing.ContextManager[None]:
        return locked(self.home / "settings.lock", 5, "The settings are busy. Try again.")

    def _load(self) -> _Sources:
        text = read_text(self.config_path, yaml_tree.MAX_YAML_BYTES)
        config = _normalised(yaml_tree.parse(text, self.config_path).data)
        stored = {n.upper(): v for n, v in env_file.parse(read_text(self.env_path)).items()}
        variables = stored | {name: value for name, value in self.environ.items() if value}
        self._secrets.learn_from([config, variables])
        return _Sources(config, variables)

    def _block(self, kind: type[Section], config: dict[str, Any]) -> dict[Any, Any]:
        block = (config.get(kind.section) or {}) if kind.section else config
        if not isinstance(block, dict):
            raise Refusal(f"{self.config_path}: `{kind.section}` must hold `key: value` lines.")
        return block

    def _convert(self, kind: type[S], sources: _Sources) -> S:
        fields = {each.name: each.type for each in msgspec.structs.fields(kind)}
        block = _normalised(self._block(kind, sources.config))
        dotted = f"{kind.section}." if kind.section else ""
        known = [*fields] + ([] if kind.section else [s.section for s in Section.__subclasses__()])
        for name in block.keys() - known:
            # A whole section may belong to a part that is not loaded, unless it is a near miss.
            hint = did_you_mean(name, known, dotted)
            if hint or kind.section or not isinstance(block[name], dict | None):
                raise Refusal(f"{self.config_path}: there is no setting {dotted}{name}.{hint}")
        values = {}
        for name, wanted in fields.items():
            variable = variable_name(kind, name)
            if not sources.variables.get(variable, "").strip():
                variable = _OTHER_NAMES.get(variable, variable)
            value, origin = block.get(name), f"{self.config_path}: {dotted}{name}"
            if sources.variables.get(variable, "").strip():
                value, origin = sources.variables[variable].strip(), variable
            if value is not None:
                try:
                    values[name] = msgspec.convert(_shaped(value, wanted), wanted, strict=False)
                except msgspec.ValidationError as error:
                    raise Refusal(
                        f"{origin} is not valid: {error}. Correct or remove it."
                    ) from None
        return kind(**values)


def variable_name(kind: type[Section], name: str) -> str:
    return PREFIX + "_".join(filter(None, (kind.section, name))).upper()


def _normalised(block: dict[Any, Any]) -> dict[str, Any]:
    return {str(name).lower().replace("-", "_"): value for name, value in block.items()}


def _as_spelled(name: str, block: dict[Any, Any]) -> Any:
    """The owner's spelling of a key. Written beside it, ours would hide it."""
    return _normalised({key: key for key in block}).get(name, name)


def _shaped(value: Any, wanted: Any) -> Any:
    """Accept `1, 2` and a lone `1` where a list is due, and `yes` or `off` for a switch."""
    if typing.get_origin(wanted) in (list, tuple) and isinstance(value, str | int):
        return re.findall(r"[^\s,;\[\]]+", str(value))
    if wanted is bool and isinstance(value, str):
        return {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), value)
    return value
