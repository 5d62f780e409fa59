"""`/cli-check`, and how findings are shown everywhere."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

from hermesctl.commands.registry import Arg, Caller, command
from hermesctl.commands.reply import Block, Reply, Text, heading, plural
from hermesctl.hermes.home import Home
from hermesctl.scanner import Scanner
from hermesctl.scanner.files import Located, scan_paths
from hermesctl.state.errors import Refusal


@command("check")
async def check(
    scanner: Scanner,
    home: Home,
    caller: Caller,
    /,
    paths: Annotated[
        tuple[str, ...], Arg("Files or folders; by default Hermes's skills and memory")
    ] = (),
) -> Reply:
    """Scan for prompt injection, theft of secrets and hidden text."""
    if paths and caller.surface != "terminal":
        raise Refusal(
            "Paths work only in a terminal. Here, send a file with /cli-check as its caption."
        )
    chosen = [caller.path(path) for path in paths]
    if missing := [path for path in chosen if not (path.is_file() or path.is_dir())]:
        raise Refusal(f"There is no file or folder {missing[0]}. Nothing was scanned.")
    place = ""
    if not (paths or caller.files):
        home.require()
        chosen = [home.path / name for name in ("skills", "memories", "SOUL.md")]
        place = " of Hermes's skills and memory"
    report = await asyncio.to_thread(scan_paths, scanner, chosen)
    for file in caller.files:
        await asyncio.to_thread(report.add, scanner, file.name, file.data)
    count = plural(len(report.findings), "finding") if report.findings else "No findings"
    base = caller.cwd if paths else str(home.path)
    shown = [(name.removeprefix(f"{base}/"), finding) for name, finding in report.findings]
    blocks: list[Block] = [heading(f"{count} in {plural(report.scanned, 'file')}{place}")]
    blocks += [f"About {report.tokens:,} tokens of text."] * bool(report.tokens)
    blocks += finding_blocks(shown, 200 if caller.surface == "terminal" else 10)
    blocks += [Text(f"⚠️ Not scanned: {each}", "verbatim") for each in report.unread[:10]]
    data = {
        "findings": finding_data(report.findings),
        "scanned": report.scanned,
        "tokens": report.tokens,
        "unread": report.unread,
        "engine": scanner.engine,
    }
    return Reply(blocks, data=data, ok=not (report.findings or report.unread))


def finding_blocks(findings: Sequence[Located], most: int = 5) -> list[Block]:
    blocks: list[Block] = []
    for name, finding in findings[:most]:
        mark = "🔴" if finding.severity == "high" else "🟡"
        where = f"{mark} {name}, line {finding.line}: {finding.rule.replace('_', ' ')}"
        blocks += [Text(where, "verbatim"), Text(finding.excerpt, "code")]
    return blocks + [f"And {len(findings) - most:,} more."] * (len(findings) > most)


def finding_data(findings: Sequence[Located]) -> list[dict[str, Any]]:
    return [{"path": name, **asdict(finding)} for name, finding in findings]
