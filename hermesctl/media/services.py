"""The APIs that make media. Each call is sent once, and only looking at its result is repeated."""

import asyncio
import base64
import json
import random
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from yarl import URL

from hermesctl.fleet.failures import OK, Outcome, classify
from hermesctl.fleet.http import Http, TooLong, read_at_most
from hermesctl.fleet.media import MediaSettings, Medium
from hermesctl.state.settings import Settings

MOST_BYTES = 256 << 20
_KEY_CHECK_SECONDS = 15
_TIMEOUT = aiohttp.ClientTimeout(total=900, connect=20, sock_read=300)
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)


class Failed(Exception):
    """`is_certain`: the service did not take the call, or says that it failed."""

    def __init__(self, outcome: Outcome, is_certain: bool = True) -> None:
        self.outcome, self.is_certain = outcome, is_certain


class Ticket(msgspec.Struct):
    """A call that the service has taken."""

    id: str = ""
    status_url: str = ""
    result_url: str = ""
    cancel_url: str = ""
    file_url: str = ""  # once it is ready
    state: str = ""


class Services:
    def __init__(self, http: Http, settings: Settings) -> None:
        self._http, self._settings = http, settings

    async def submit(self, medium: Medium, key: str, prompt: str, seconds: int) -> bytes | Ticket:
        root, model = self._root(medium, key), medium.model
        inputs = {"prompt": prompt} | medium.input
        if length := medium.length:
            inputs[length.field] = min(max(seconds, length.least), length.most) * length.per_second
        if medium.host == "pollinations":
            # Without a seed, a prompt gives the same picture every time.
            options = {"model": model, "seed": random.randrange(1 << 31)} | medium.input
            options |= {} if key else {"private": "true"}  # keeps it out of the public feed
            path = f"{medium.category if key else 'prompt'}/{quote(prompt, safe='')}"
            return await self._call(medium, key, "GET", f"{root}/{path}?{urlencode(options)}")
        if medium.host == "fal":
            url, body = f"{root}/{model}", inputs
        elif medium.host == "openai":
            url, body = f"{root}/images/generations", {"model": model} | inputs
        elif version := model.partition(":")[2]:
            url, body = f"{root}/v1/predictions", {"version": version, "input": inputs}
        else:
            url, body = f"{root}/v1/models/{model}/predictions", {"input": inputs}
        answer = await self._call(medium, key, "POST", url, body)
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            return _accepted(medium, root, msgspec.json.decode(answer))
        raise unusable(answer, "a receipt")

    async def try_key(self, medium: Medium, key: str) -> Outcome | None:
        """Ask the host something that needs a key and costs nothing. None if we know of nothing."""
        if not medium.host:
            return None
        root, fal = self._root(medium, key), self._settings.read(MediaSettings).fal_api_url
        url = {
            "pollinations": f"{root}/account/key",
            "replicate": f"{root}/v1/account",
            "openai": f"{root}/models",
            "fal": f"{fal}/v1/models/pricing?{urlencode({'endpoint_id': medium.model})}",
        }[medium.host]
        try:
            async with asyncio.timeout(_KEY_CHECK_SECONDS):
                await self._json(medium, key, url)
        except Failed as failure:
            return failure.outcome
        except TimeoutError:
            return Outcome("overloaded", None, "It gave no answer.")
        return OK

    async def look(self, medium: Medium, key: str, ticket: Ticket) -> None:
        """Bring `ticket` up to date."""
        status = await self._json(medium, key, ticket.status_url)
        state = str(status.get("status")).lower()
        if status.get("error") or state in ("failed", "canceled", "aborted"):
            # A prompt's fault as often as the service's, so the backend does not rest for it.
            raise Failed(Outcome("bad_request", None, str(status.get("error") or state)[:300]))
        if state in ("completed", "succeeded"):
            result = (
                await self._json(medium, key, ticket.result_url) if ticket.result_url else status
            )
            ticket.file_url = _first_link(result if ticket.result_url else result.get("output"))
            if not ticket.file_url:
                raise Failed(Outcome("bad_request", None, "It finished without a file."))
        place = status.get("queue_position")
        ticket.state = state.replace("_", " ") + (f", {place} ahead" if place else "")

    async def cancel(self, medium: Medium, key: str, ticket: Ticket) -> None:
        await self._call(medium, key, "PUT" if medium.host == "fal" else "POST", ticket.cancel_url)

    async def download(self, medium: Medium, url: str) -> bytes:
        """Files are on other hosts, which get no key."""
        if not url.startswith("https://") and not url.startswith(self._root(medium, "") + "/"):
            raise Failed(Outcome("bad_request", None, "Its link to the file is not HTTPS."))
        return await self._call(medium, "", "GET", url, allow_redirects=True)

    def _root(self, medium: Medium, key: str) -> str:
        chosen = self._settings.read(MediaSettings)
        host = "pollinations_keyless" if medium.host == "pollinations" and not key else medium.host
        return (medium.url or str(getattr(chosen, f"{host}_url"))).rstrip("/")

    async def _json(self, medium: Medium, key: str, url: str) -> dict[str, Any]:
        answer = await self._call(medium, key, "GET", url)
        try:
            return msgspec.json.decode(answer, type=dict[str, Any])
        except msgspec.DecodeError:
            raise unusable(answer, "a status") from None

    async def _call(
        self, medium: Medium, key: str, method: str, url: str, body: object = None, **options: Any
    ) -> bytes:
        scheme = "Key" if medium.host == "fal" else "Bearer"
        options["headers"] = {"Authorization": f"{scheme} {key}"} if key else {}
        try:
            async with self._http.request(
                method, url, json=body, timeout=_TIMEOUT, **options
            ) as response:
                content = await read_at_most(MOST_BYTES, response)
        except TooLong:
            detail = f"Its answer is over {MOST_BYTES >> 20} MiB."
            raise Failed(Outcome("bad_request", None, detail)) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            never_sent = isinstance(error, _NEVER_SENT)
            what = "cannot be reached" if never_sent else "broke off its answer"
            raise Failed(
                Outcome("overloaded", None, f"{URL(url).host} {what}."), never_sent
            ) from None
        if response.status < 300:
            return content
        text = content[:8000].decode(errors="replace")
        if text.lstrip().startswith("<") or not text:
            text = f"HTTP {response.status}"
        outcome = classify(response.status, response.headers, text, medium.host)
        with suppress(ValueError, LookupError, TypeError):  # where fal and Replicate put the words
            outcome = msgspec.structs.replace(outcome, detail=str(json.loads(text)["detail"])[:300])
        # A gateway's error does not say what became of the call behind it.
        is_certain = response.status < 500 or response.status == 503
        raise Failed(outcome, is_certain)


def unusable(answer: bytes, wanted: str) -> Failed:
    """For a 200 that does not hold what it should."""
    text = answer[:8000].decode(errors="replace").lstrip()
    if text.startswith("{") and not (outcome := classify(200, {}, text)).ok:
        return Failed(outcome)
    got = "a web page" if text.startswith("<") else "something else" if text else "nothing"
    return Failed(Outcome("overloaded", None, f"It sent {got} in place of {wanted}."), False)


def _accepted(medium: Medium, root: str, answer: Any) -> bytes | Ticket:
    if medium.host == "openai":
        made = answer["data"][0]
        inline = made.get("b64_json")
        return base64.b64decode(inline) if inline else Ticket(file_url=str(made["url"]))
    if medium.host == "replicate":
        url = f"{root}/v1/predictions/{quote(answer['id'], safe='')}"
        return Ticket(answer["id"], url, "", f"{url}/cancel")
    # Only the paths are taken from the answer, so that the key goes to no other host.
    urls = (URL(answer[f"{name}_url"]).relative() for name in ("status", "response", "cancel"))
    return Ticket(str(answer["request_id"]), *(f"{URL(root).origin()}{url}" for url in urls))


def _first_link(output: Any) -> str:
    """Models nest it in their own ways: a bare link, a list, `images[0].url`, `video.url`."""
    if isinstance(output, dict):
        names = ("url", "video", "audio", "audio_file", "images", "image")
        output = [output.get(name) for name in names]
    if isinstance(output, list):
        return next(filter(None, map(_first_link, output)), "")
    return output if isinstance(output, str) and output.startswith("http") else ""
