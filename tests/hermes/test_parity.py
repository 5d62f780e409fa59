"""What we believe about Hermes, checked against Hermes."""

import json

import yaml

from hermesctl.hermes import providers
from hermesctl.hermes.home import Homes
from hermesctl.hermes.program import Program
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import Settings

REGISTRY = """
import json
from hermes_cli.auth import PROVIDER_REGISTRY, resolve_provider
found = [[p.id, p.inference_base_url, p.base_url_env_var, list(p.api_key_env_vars)]
         for name, p in PROVIDER_REGISTRY.items() if name == p.id]
known = {*PROVIDER_REGISTRY, "openrouter", "custom"}
print(json.dumps([found, {a: resolve_provider(a) for a, id in %r.items() if id in known}]))
"""
SNAPSHOTS = """
import json, os, pathlib
from cron.jobs import _compute_provider_model_snapshots as snapshots
from hermes_cli.env_loader import load_hermes_dotenv
for home in %r:
    if os.fork() == 0:
        os.environ["HERMES_HOME"] = home
        load_hermes_dotenv()
        found = snapshots(provider=None, model=None, base_url=None, no_agent=False)
        print(json.dumps(found), flush=True)
        os._exit(0)
    os.wait()
"""


def parts(world):
    secrets = Secrets()
    settings = Settings(world.env, secrets)
    return Homes(settings, secrets), Program(settings)


async def test_the_catalog_is_hermes_own_registry(world):
    """Providers that only a later Hermes has are passed over."""
    # `openai` is our shorthand. We write the id that it stands for.
    aliases = {a: id for a, id in providers.aliases().items() if a != "openai" and id != "vertex"}
    theirs, resolved = json.loads(await world.hermes_python(REGISTRY % aliases))
    known = {each[0] for each in theirs}
    ours = [
        [id, p.base_url, p.url_variable, list(p.key_variables)]
        for id, p in providers.catalog().items()
    ]
    assert [each for each in ours if each[0] in known] == theirs
    assert resolved == {
        a: id for a, id in aliases.items() if id in {*known, "openrouter", "custom"}
    }


async def test_snapshots_are_what_hermes_would_store(world):
    url = world.provider.base_url("x")
    endpoints = {"providers": {"Box One": {"base_url": url}, "deepseek": {"base_url": url}}}
    cases = [
        ({"model": {"provider": "custom:box-one", "default": "m"}} | endpoints, ""),
        ({"model": {"provider": "box-one", "model": "m"}} | endpoints, ""),
        ({"model": {"provider": "deepseek", "default": "m"}} | endpoints, "DEEPSEEK_API_KEY"),
        ({"model": {"provider": "ollama", "default": "m", "base_url": url}}, ""),
        ({"model": {"provider": "Google", "default": "${NAME}"}}, "GEMINI_API_KEY NAME"),
        ({"model": "m"}, "OPENROUTER_API_KEY DEEPSEEK_API_KEY"),
        ({"model": "m"}, "NVIDIA_API_KEY DEEPSEEK_API_KEY"),
        ({"model": {"provider": "auto", "default": "m", "base_url": url}}, "DEEPSEEK_API_KEY"),
        ({"provider": "nvidia", "model": "m"}, "NVIDIA_API_KEY DEEPSEEK_API_KEY"),
    ]
    homes = [world.folder / f"home{number}" for number in range(len(cases))]
    for home, (config, variables) in zip(homes, cases, strict=True):
        home.mkdir()
        (home / "config.yaml").write_text(yaml.safe_dump(config))
        (home / ".env").write_text("".join(f"{name}=dummy-0001\n" for name in variables.split()))
    ours = [list(parts(world)[0].at(home).brains().snapshots) for home in homes]
    theirs = await world.hermes_python(SNAPSHOTS % [*map(str, homes)])
    assert ours == [json.loads(line) for line in theirs.splitlines()]


async def test_the_version_is_found_behind_an_installers_wrapper(world):
    wrapper = world.folder / ".local/bin/hermes"
    wrapper.parent.mkdir(parents=True)
    wrapper.write_text(
        f'#!/usr/bin/env bash\nunset PYTHONPATH\nexec "{world.hermes_program}" "$@"\n'
    )
    wrapper.chmod(0o755)
    del world.env["HERMESCTL_HERMES_BIN"]
    world.env["PATH"] = "/nowhere"
    program = parts(world)[1]
    assert (program.find(), await program.version()) == (wrapper, "0.19.0")
