"""Downloads, from a stand-in for Hugging Face."""

import asyncio
import hashlib

import pytest
from aiohttp import web

from hermesctl.commands.local import preparing
from hermesctl.inference.local import engines, hub
from hermesctl.inference.local.shelf import GB, suggestion
from hermesctl.state.errors import Refusal
from tests import models
from tests.world import eventually


class StandinHub:
    """Lists files, and redirects each download to a second host, as the real one does."""

    def __init__(self):
        self.files = {"m-Q4_K_M.gguf": models.parrot().read_bytes(), "m-Q8_0.gguf": b"8"}
        self.revision, self.starts, self.keys = "one", [], []
        self.cut_at, self.damage, self.gate = None, False, None

    async def listing(self, request):
        if request.match_info["name"] == "absent":
            raise web.HTTPUnauthorized
        siblings = [
            {"rfilename": n, "size": len(data), "lfs": {"sha256": hashlib.sha256(data).hexdigest()}}
            for n, data in self.files.items()
        ]
        return web.json_response({"sha": self.revision, "siblings": siblings})

    async def resolve(self, request):
        self.keys.append(request.headers.get("Authorization"))
        raise web.HTTPFound(f"{self.store}/store/{request.match_info['file']}")

    async def content(self, request):
        self.keys.append(request.headers.get("Authorization"))
        if request.match_info["file"] not in self.files:
            raise web.HTTPNotFound
        data, start = self.files[request.match_info["file"]], request.http_range.start or 0
        self.starts.append(start)
        response = web.StreamResponse(status=206 if start else 200)
        await response.prepare(request)
        await response.write((data[::-1] if self.damage else data)[start : self.cut_at])
        if self.gate:
            await self.gate.wait()
            await response.write(data[self.cut_at :])
        return response


@pytest.fixture
async def remote(world, monkeypatch):
    monkeypatch.setattr(hub, "_ATTEMPTS", 1)
    made, app = StandinHub(), web.Application()
    app.router.add_get("/api/models/{owner}/{name}", made.listing)
    app.router.add_get("/{owner}/{name}/resolve/{revision}/{file}", made.resolve)
    app.router.add_get("/store/{file}", made.content)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    for _ in range(2):
        await web.TCPSite(runner, "127.0.0.1", 0).start()
    url, made.store = (f"http://127.0.0.1:{port}" for _, port in runner.addresses)
    world.env |= {"HF_ENDPOINT": url, "HF_TOKEN": "hf_dummy"}
    yield made
    await runner.cleanup()


async def test_it_asks_breaks_off_resumes_and_serves(remote, rig, shelf, monkeypatch):
    monkeypatch.setattr(preparing, "LARGE", 1000)
    asked = await rig.ctl("local", "start", "qwen3.5-4b")
    assert "unsloth/Qwen3.5-4B-GGUF" in asked.text and asked.data["needs"] == "--yes"
    assert "No GPU" in asked.text and not remote.starts

    remote.cut_at = 50_000
    assert "resume" in (await rig.ctl("local", "pull", "qwen3.5-4b", "--yes")).text
    listed = await rig.ctl("local", "models")
    assert listed.data["here"] == ["parrot"] and "qwen3.5-4b, 1 MB so far" in listed.text
    remote.cut_at = None
    assert (await rig.ctl("local", "start", "qwen3.5-4b", "--yes")).code == 0
    assert remote.starts == [0, 50_000, 50_000]
    assert remote.keys == ["Bearer hf_dummy", None] * 3
    assert [file.name for file in (shelf / "qwen3.5-4b").glob("*.gguf")] == ["m-Q4_K_M.gguf"]
    assert await rig.ask(model="local") == "Hello there"


async def test_a_new_revision_starts_afresh_and_damage_is_not_kept(remote, world, shelf):
    remote.cut_at = 50_000
    await world.ctl("local", "pull", "some/model")
    remote.cut_at, remote.revision, remote.damage = None, "two", True
    assert "damaged" in (await world.ctl("local", "pull", "some/model")).text
    assert remote.starts[-1] == 0
    remote.damage = False
    assert (await world.ctl("local", "pull", "https://huggingface.co/Some/Model")).code == 0
    assert (shelf / "some--model/m-Q4_K_M.gguf").read_bytes() == remote.files["m-Q4_K_M.gguf"]
    assert "refused some/absent (401)" in (await world.ctl("local", "pull", "some/absent")).text


async def test_a_download_shows_progress_holds_up_no_rescue_and_stops(
    remote, world, shelf, telegram
):
    remote.cut_at, remote.gate = len(remote.files["m-Q4_K_M.gguf"]) // 2 + 1, asyncio.Event()
    await world.start(telegram)
    await telegram.send_text("/cli-brain local some/model")
    await eventually(lambda: remote.starts)
    await telegram.next_event(contains="Downloading some/model: 50%")
    await telegram.send_text("/cli-brain beta")
    await telegram.next_message("Switched to beta")
    assert "already" in (await world.shell("local", "pull", "some/model")).text
    assert (await world.shell("local", "stop")).data["stopped"]
    remote.gate.set()
    await telegram.next_message("download was stopped")


async def test_a_containers_limit_counts(world, shelf, monkeypatch):
    monkeypatch.setattr(engines, "_CONTAINER_LIMIT", limit := world.folder / "memory.max")
    limit.write_text(f"{2 * GB}\n")
    assert "can spare 1.5 GB" in (await world.ctl("local", "models")).text
    limit.write_text("max\n")
    assert (await world.ctl("local")).data["memory"] > 1.5 * GB


def picked(names, quantisation=""):
    return [f.rfilename for f in hub._gguf_files([*map(hub.File, names)], quantisation)]


def test_the_files_of_one_quantisation_are_picked():
    shards = [f"Q8_0/m-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2)]
    names = ["m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf", *shards]
    assert picked(names) == ["m-Q4_K_M.gguf", "mmproj-F16.gguf"]
    assert picked(names, "q8_0") == [*shards, "mmproj-F16.gguf"]
    assert picked(["only.gguf", "README.md"]) == ["only.gguf"]
    assert picked(["model.safetensors"]) == []
    with pytest.raises(Refusal, match="Q4_K_M"):
        picked(names, "Q2_K")


@pytest.mark.parametrize(("ram", "name"), [(64, "9b"), (16, "9b"), (8, "4b"), (4, "2b"), (2, None)])
def test_the_suggestion_fits_the_memory(ram, name):
    offer = suggestion(ram * 1.074 * GB * 0.75)
    assert (offer and offer.name.partition("-")[2]) == name
