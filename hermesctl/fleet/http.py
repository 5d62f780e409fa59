"""The shared HTTP client for calls to providers."""

from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from hermesctl.hermes.brains import LOOPBACK


class Http:
    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"User-Agent": "hermesctl"},
        )

    def request(
        self, method: str, url: str, **options: Any
    ) -> "aiohttp.client._RequestContextManager":
        """No time limit of its own. Redirects are not followed, so a key reaches one host only."""
        options.setdefault("allow_redirects", False)
        return self._session.request(method, url, proxy=proxy_for(url), **options)

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()


class TooLong(aiohttp.ClientPayloadError):
    pass


async def read_at_most(limit: int, response: aiohttp.ClientResponse) -> bytes:
    content = bytearray()
    async for data in response.content.iter_any():
        content += data
        if len(content) > limit:
            raise TooLong(f"its reply is over {limit >> 20} MiB")
    return bytes(content)


@lru_cache(maxsize=256)
def proxy_for(url: str) -> str | None:
    # aiohttp's own `trust_env` would also send ~/.netrc logins, and costs a thread per call.
    parts = urlsplit(url)
    host = parts.hostname or ""
    direct = host in LOOPBACK or proxy_bypass(host)
    return None if direct else getproxies().get(parts.scheme)
