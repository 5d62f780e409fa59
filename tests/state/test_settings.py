import asyncio
import sqlite3

import pytest

from hermesctl.state.database import open_database
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import TelegramSettings
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import General, Settings


def settings_with(tmp_path, config="", env="", **environ):
    made = Settings({"HOME": str(tmp_path), **environ}, Secrets())
    made.config_path.write_bytes(config.encode())
    made.env_path.write_bytes(env.encode())
    return made


@pytest.mark.parametrize(
    "config",
    [
        "telegram:\n  users: [1, 2]\n",
        "\ufeffTelegram:\r\n\r\n  Users: 1, 2",
        "telegram: {users: ['1', '2']}",
    ],
)
def test_settings_read_the_same_however_they_are_saved(tmp_path, config):
    assert settings_with(tmp_path, config).read(TelegramSettings).users == (1, 2)


def test_saving_keeps_a_block_that_is_spelled_otherwise(tmp_path):
    config = "Public-URL: a.example\nTelegram:\n  Users: [1]\n  API-URL: http://kept\n"
    settings = settings_with(tmp_path, config)
    settings.save(TelegramSettings, "users", [2])
    settings.save(General, "public_url", "b.example")
    assert settings.read(TelegramSettings) == TelegramSettings(users=(2,), api_url="http://kept")
    assert settings.config_path.read_text() == config.replace("1", "2").replace("a.ex", "b.ex")


def test_saving_into_a_block_that_is_none_names_it(tmp_path):
    with pytest.raises(Refusal, match="`telegram` must hold"):
        settings_with(tmp_path, "telegram: oops").save(TelegramSettings, "users", [2])


def test_the_environment_beats_the_env_file_which_beats_the_config(tmp_path):
    assert settings_with(tmp_path, "port: 1").read(General).port == 1
    assert settings_with(tmp_path, "port: 1", "HERMESCTL_PORT=2").read(General).port == 2
    assert (
        settings_with(tmp_path, "port: 1", "HERMESCTL_PORT=2", HERMESCTL_PORT="3")
        .read(General)
        .port
        == 3
    )
    assert (tmp_path / ".hermesctl").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("prot: 1", "Did you mean port"),
        ("port: 99999", "port is not valid"),
        ("telegarm: {users: 1}", "Did you mean telegram"),
        ("port: [", "does not parse: line"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, config, message):
    with pytest.raises(Refusal, match=message):
        settings_with(tmp_path, config).read(General)


def test_a_file_broken_while_running_leaves_the_last_good_values(tmp_path):
    settings = settings_with(tmp_path, "telegram: {users: 7}")
    assert settings.read(TelegramSettings).users == (7,)
    settings.config_path.write_text("telegram: {users: [")
    assert settings.read(TelegramSettings).users == (7,)
    assert "does not parse" in settings.problems[TelegramSettings]


@pytest.mark.parametrize(
    "secret",
    [
        "sk-or-v1-0a1b2c3d4e5f60718293a4b5c6d7e8f9",
        "AIzaSyA0000000000000000000000000000000a",
        "ghp_" + "a1" * 18,
        "7000000001:TEST-stand-in-token-not-a-real-one0",
        "OPENAI_API_KEY=abcdef0123456789abcdef",
        "Bearer abcdef0123456789abcdef",
    ],
)
def test_key_shapes_are_masked(secret):
    masked = Secrets().mask(f"POST http://host/bot {secret} failed")
    assert secret[-14:] not in masked and masked.endswith(" failed")


@pytest.mark.parametrize(
    "text",
    [
        "/cli-brain openrouter meta-llama/llama-3.3-70b-instruct:free",
        "fix the task-scheduler-integration-test in 3f786850e387550fdab836ed7e6dc881de23001b",
        "install sk-learn-compatible-estimators",
        "max_tokens=65536 key_env: ALPHA_API_KEY",
    ],
)
def test_ordinary_text_is_no_secret(text):
    assert not Secrets().found_in(text)


async def test_two_starts_migrate_one_database_once_and_a_newer_one_is_refused(tmp_path):
    async def use(name):
        async with open_database(tmp_path / "state.db") as database:
            await database.remember(name, [1])
            return (await database.run("PRAGMA journal_mode"))[0][0], await database.recall(name)

    assert await asyncio.gather(use("a"), use("b")) == [("wal", [1])] * 2
    with sqlite3.connect(tmp_path / "state.db") as connection:
        connection.execute("INSERT INTO migrations VALUES (999)")
    with pytest.raises(Refusal, match="newer hermesctl"):
        await use("c")
