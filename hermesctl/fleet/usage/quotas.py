"""Remaining quota, from the providers that report it without spending any."""

import asyncio
import time
from typing import Any

import aiohttp
import msgspec

from hermesctl.fleet.http import Http
from hermesctl.fleet.probes import Prober
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.credentials import Account
from hermesctl.hermes.home import Home
from hermesctl.hermes.program import Program
from hermesctl.state.database import Database
from hermesctl.state.errors import Refusal

_BY_KEY = ("openrouter", "deepseek")
_BY_SIGN_IN = ("openai-codex", "anthropic")
_FRESH = 300  # seconds for which an answer is not asked for again
_TIMEOUT = 3
_FORECAST_AHEAD = 7 * 86400


class Quota(msgspec.Struct):
    label: str
    left: float
    unit: str  # "%" or a currency
    resets_at: float | None = None
    runs_out_at: float | None = None


class Report(msgspec.Struct):
    """One account's answer. With no quotas, it gave none."""

    at: float
    quotas: list[Quota]


class Quotas:
    def __init__(self, http: Http, database: Database, prober: Prober, program: Program) -> None:
        self._http, self._database, self._prober, self._program = http, database, prober, program

    async def reports(self, home: Home, *, afresh: bool = False) -> dict[str, Report]:
        """By account. Sign-ins are slow to ask, so they are asked only `afresh`."""
        sources: dict[str, tuple[Brain, Account]] = {}
        for brain in home.brains().available.values():
            if brain.id in _BY_KEY:
                for account in brain.accounts:
                    label = f"#{account.label}" * (len(brain.accounts) > 1)
                    sources[brain.name + label] = brain, account
            elif brain.id in _BY_SIGN_IN and brain.signs_in and brain.accounts:
                sources[brain.name] = brain, brain.accounts[0]
        if not sources:
            return {}
        memory = f"quotas:{home.profile}"
        stored = msgspec.convert(await self._database.recall(memory, {}), dict[str, Report])
        known = {name: report for name, report in stored.items() if name in sources}

        async def refresh(name: str, brain: Brain, account: Account) -> None:
            is_stale = name not in known or time.time() - known[name].at > _FRESH
            if afresh or (is_stale and not brain.signs_in):
                report = Report(time.time(), await self._ask(home, brain, account))
                known[name] = _with_forecast(report, known.get(name))

        await asyncio.gather(*(refresh(name, *source) for name, source in sources.items()))
        if known != stored:
            await self._database.remember(memory, known)
        return dict(sorted(known.items()))

    async def _ask(self, home: Home, brain: Brain, account: Account) -> list[Quota]:
        try:
            if brain.signs_in:
                found = await asyncio.shield(self._through_hermes(home, brain))
            else:
                async with asyncio.timeout(_TIMEOUT):
                    found = await self._directly(brain.for_account(account), account.key)
            return msgspec.convert(found, list[Quota], strict=False)
        except (aiohttp.ClientError, TimeoutError, Refusal, ValueError, LookupError, TypeError):
            return []

    async def _through_hermes(self, home: Home, brain: Brain) -> Any:
        async with self._prober.sign_in_turn():
            if self._prober.sign_in_at_risk(home, brain):
                return []
            return await self._program.run_script(home, "quota.py", brain.id, 90)

    async def _directly(self, brain: Brain, key: str) -> Any:
        async def get(url: str) -> Any:
            async with self._http.request(
                "GET", url, headers={"Authorization": f"Bearer {key}"}
            ) as r:
                return await r.json()

        if brain.id == "deepseek":
            answer = await get(brain.base_url.removesuffix("/v1") + "/user/balance")
            return [
                {"label": "balance", "left": each["total_balance"], "unit": each["currency"]}
                for each in answer["balance_infos"]
            ]
        left = (await get(f"{brain.base_url}/key"))["data"]["limit_remaining"]
        if left is not None:
            return [{"label": "key limit", "left": left, "unit": "USD"}]
        credit = (await get(f"{brain.base_url}/credits"))["data"]
        left = max(0, credit["total_credits"] - credit["total_usage"])
        return [{"label": "credit", "left": left, "unit": "USD"}]


def _with_forecast(report: Report, earlier: Report | None) -> Report:
    """At the pace since the earlier answer, if that is long enough ago to tell."""
    if earlier and (elapsed := report.at - earlier.at) >= _FRESH:
        before = {(quota.label, quota.unit): quota.left for quota in earlier.quotas}
        for quota in report.quotas:
            spent = before.get((quota.label, quota.unit), 0) - quota.left
            if spent > 0 and quota.left > 0:
                moment = report.at + quota.left * elapsed / spent
                if moment < (quota.resets_at or report.at + _FORECAST_AHEAD):
                    quota.runs_out_at = moment
    return report
