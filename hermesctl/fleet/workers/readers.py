"""Each CLI's own events, read into the shared ones."""

import glob
import re
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from hermesctl.fleet.failures import Outcome
from hermesctl.fleet.workers.catalog import Cli, Format
from hermesctl.fleet.workers.reading import (
    LAST_TIME,
    Context,
    Json,
    Reader,
    Window,
    describe,
    judge,
    timed_window,
)
from hermesctl.fleet.workers.text_readers import Hermes, Text
from hermesctl.state.files import tail
from hermesctl.state.follow import START

_DENIED = re.compile(
    r"(?i)tool .{0,60}not (found|registered|available)|unavailable tool|no such tool"
    r"|denied by|permission.{0,40}(denied|declined|rejected)|rejected permission"
    r"|rule which prevents|blocked by plan mode"
)


class Codex(Reader):
    counts_whole_session = lingers = True

    def on_event(self, event: Json) -> None:
        item = event.get("item", {})
        match event["type"], item.get("type"):
            case "thread.started", _:
                self.in_session(event["thread_id"])
            case "item.completed", "agent_message":
                self.say(item["text"])
            case "item.started", "command_execution":
                self.step("run", re.sub(r"^\S+ -l?c ", "", item["command"]))
            case "item.completed", "file_change":
                self.step("edit", ", ".join(change["path"] for change in item["changes"]))
            case "item.started", ("mcp_tool_call" | "web_search") as tool:
                self.step(item.get("tool") or tool, item)
            case "turn.completed", _:
                self.finish()
                self.count(event["usage"]["input_tokens"], event["usage"]["output_tokens"])
                self._read_plan()
            case "error", _ if event["message"].startswith("Reconnecting"):
                self.retrying(judge(event["message"].partition("(")[2][:-1] or event["message"]))
            case "turn.failed", _:
                self.fail(event["error"]["message"], judge(event["error"]["message"]))

    def _read_plan(self) -> None:
        """Only its record of the conversation says how much of the plan is used."""
        env, day = self.context.env, datetime.fromtimestamp(self.context.started_at)
        home = Path(env.get("CODEX_HOME") or Path(env["HOME"], ".codex"))
        for record in home.glob(f"sessions/{day:%Y/%m/%d}/rollout-*-{self.session}.jsonl"):
            for line in tail(record, 10, 1 << 16):
                if '"rate_limits":{' in line:
                    limits = msgspec.json.decode(line)["payload"]["rate_limits"]
                    self._windows = [
                        timed_window(w["window_minutes"], w["used_percent"], w["resets_at"])
                        for w in filter(None, (limits["primary"], limits["secondary"]))
                    ]

    def on_stderr(self, line: str) -> None:
        if "patch rejected" in line:
            self.refuse("edit files")
        else:
            super().on_stderr(line)


class Claude(Reader):
    """Also the format of Qwen Code, Amp and Cursor."""

    _inputs: tuple[str, ...] = ("", "cache_read_", "cache_creation_")
    _resets_at = 0.0

    def on_event(self, event: Json) -> None:
        match event["type"], event.get("subtype"):
            case "system", "init":
                self.in_session(event["session_id"])
            case "system", "api_retry":
                said = f"{event['error']} ({event['error_status'] or 'connection failed'})"
                self.retrying(judge(said, event["error_status"]))
            case "rate_limit_event", _:
                self._on_limits(event["rate_limit_info"])
            case "assistant", _ if not event.get("is_api_error_message"):
                for block in event["message"]["content"]:
                    if block["type"] == "tool_use":
                        self.step(block["name"], block["input"], block["id"])
                    elif block["type"] == "text" and not event.get("parent_tool_use_id"):
                        self.say(block["text"])
            case "user", _:
                for block in event["message"]["content"]:
                    if block.get("is_error") and _DENIED.search(str(block["content"])[:300]):
                        self.refuse(call=block["tool_use_id"])
            case "tool_call", "started":
                for tool, call in event["tool_call"].items():
                    self.step(tool.removesuffix("ToolCall"), call.get("args"))
            case "result", _:
                self._on_result(event)

    def _on_limits(self, limits: Json) -> None:
        resets_at = limits.get("resetsAt", 0) if limits["status"] == "rejected" else 0
        self._resets_at = resets_at if 0 < resets_at < LAST_TIME else 0
        names = {"five_hour": "5h", "seven_day": "7d"}
        self._windows = [
            Window(
                names.get(name, name), 100 * float(window["utilization"]), float(window["resetsAt"])
            )
            for name, window in limits["unifiedWindows"].items()
        ]

    def _on_result(self, event: Json) -> None:
        for denial in event.get("permission_denials") or []:
            self.refuse(describe(denial["tool_name"], denial.get("tool_input")))
        if event.get("is_error"):
            error = event.get("error") or " ".join(event.get("errors", []))
            said = str(
                error["message"] if isinstance(error, dict) else error or event.get("result")
            )
            outcome = judge(said, event.get("api_error_status"))
            if self._resets_at and event.get("api_error_status") == 429:
                outcome = Outcome("hard_quota", max(0, round(self._resets_at - time.time())), said)
            self.forget_answer()
            self.fail(said, outcome)
        else:
            if event.get("result") and event["result"] != self.answer():
                self.say(event["result"])
            self.finish()
        usage = event["usage"]
        read = (usage.get(f"{kind}input_tokens") or 0 for kind in self._inputs)
        self.count(sum(read), usage["output_tokens"])


class Qwen(Claude):
    """It retries a 429 for minutes in silence. Only its transcript tells at once."""

    counts_whole_session = True
    _inputs = ("",)

    def on_stderr(self, line: str) -> None:
        if line.startswith("Retrying in"):
            self.retrying(judge(line.partition("): ")[2]))
        super().on_stderr(line)

    def on_poll(self) -> None:
        env = self.context.env
        if not self._log and self.session and "HOME" in env:
            home = Path(env.get("QWEN_HOME") or Path(env["HOME"], ".qwen"))
            for path in home.glob(f"projects/*/chats/{glob.escape(self.session)}.jsonl"):
                return self.follow(path, START)

    def on_log(self, line: str) -> None:
        if '"error_message"' in line:
            with suppress(ValueError, LookupError, TypeError):
                self._on_record(msgspec.json.decode(line))

    def _on_record(self, record: Json) -> None:
        if datetime.fromisoformat(record["timestamp"]).timestamp() >= self.context.started_at:
            error = record["systemPayload"]["uiEvent"]
            self.retrying(judge(error["error_message"], error.get("status_code")))


class Gemini(Reader):
    _is_speaking = False

    def on_event(self, event: Json) -> None:
        was_speaking, self._is_speaking = self._is_speaking, event.get("role") == "assistant"
        match event["type"]:
            case "init":
                self.in_session(event["session_id"])
            case "message" if self._is_speaking:
                self.say(event["content"], continues=was_speaking)
            case "tool_use":
                self.step(event["tool_name"], event["parameters"], event["tool_id"])
            case "tool_result" if _DENIED.search(str(event.get("error"))[:300]):
                self.refuse(call=event["tool_id"])
            case "result":
                if event["status"] == "success":
                    self.finish()
                else:
                    self.fail(event["error"]["message"], judge(event["error"]["message"]))
                self.count(event["stats"]["input_tokens"], event["stats"]["output_tokens"])

    def on_stderr(self, line: str) -> None:
        if re.match(r"Attempt \d+ failed", line):  # it does not retry a spent quota
            is_limit = re.search("(?i)429|quota|limit", line)
            self.retrying(Outcome("rate_limit" if is_limit else "overloaded", None, line[:300]))
        super().on_stderr(line)


class OpenCode(Reader):
    def on_event(self, event: Json) -> None:
        self.in_session(event["sessionID"])
        part = event.get("part", {})
        match event["type"]:
            case "text":
                self.say(part["text"])
            case "tool_use":
                tool, state = part["tool"], part["state"]
                if tool == "invalid" and _DENIED.search(state["input"]["error"]):
                    self.refuse(state["input"]["tool"])
                elif _DENIED.search(state.get("error", "")[:300]):
                    self.refuse(describe(tool, state["input"]))
                else:
                    self.step(tool, state["input"])
            case "step_finish":
                if part["reason"] != "tool-calls":
                    self.finish()
                tokens = part["tokens"]
                self.count(
                    tokens["input"] + sum(tokens["cache"].values()), tokens["output"], adds=True
                )
            case "error":
                error = event["error"].get("data", {})
                said = error.get("message") or event["error"]["name"]
                body = error.get("responseBody") or said
                self.fail(said, judge(body, error.get("statusCode"), error.get("responseHeaders")))

    def succeeded(self, exit_code: int | None, answer: str) -> bool:
        return self._finished or (exit_code == 0 and bool(self._refused))  # a refusal ends its turn

    def on_stderr(self, line: str) -> None:
        tried = re.search(
            r'"stream error".* session.id=(\S+) small=false.* error.error="(.*)', line
        )
        if tried:
            self.in_session(self.session or tried[1])
            self.retrying(judge(tried[2].removeprefix("AI_APICallError: ").rstrip('"')))
        else:
            super().on_stderr(line)


class Pi(Reader):
    """It exits with 0 whatever the model's API said."""

    _last_error = ""

    def on_event(self, event: Json) -> None:
        match event["type"]:
            case "session":
                self.in_session(event["id"])
            case "tool_execution_start":
                self.step(event["toolName"], event["args"], event["toolCallId"])
            case "tool_execution_end" if event["isError"]:
                if re.fullmatch(r"Tool \S+ not found", event["result"]["content"][0]["text"]):
                    self.refuse(call=event["toolCallId"])
            case "message_end" if event["message"]["role"] == "assistant":
                message = event["message"]
                failed = message["stopReason"] in ("error", "aborted")
                self._last_error = (message.get("errorMessage") or "It stopped.") * failed
                self.say("".join(b["text"] for b in message["content"] if b["type"] == "text"))
                usage = message["usage"]
                read = sum(usage.get(kind, 0) for kind in ("input", "cacheRead", "cacheWrite"))
                self.count(read, usage["output"], adds=True)
            case "agent_end" if not self._last_error:
                self.finish()
            case "agent_end":
                status, _, body = self._last_error.partition(": ")
                outcome = judge(body, int(status)) if status.isdigit() else judge(self._last_error)
                if event.get("willRetry"):
                    self.retrying(outcome)
                else:
                    self.fail(self._last_error, outcome)


class Copilot(Reader):
    def on_event(self, event: Json) -> None:
        data = event.get("data", {})
        match event["type"]:
            case "assistant.message" if not data.get("parentToolCallId"):
                self.say(data["content"])
            case "tool.execution_start":
                self.step(data["toolName"], data["arguments"], data["toolCallId"])
            case "tool.execution_complete" if data.get("error", {}).get("code") == "denied":
                self.refuse(call=data["toolCallId"])
            case "model.call_failure" if data.get("source", "top_level") == "top_level":
                self.retrying(judge(data["errorMessage"], data.get("statusCode")))
            case "session.error":
                self.fail(
                    data["message"], self._blocked or judge(data["message"], data.get("statusCode"))
                )
            case "result":
                self.in_session(event["sessionId"])
                if event["exitCode"] == 0:
                    self.finish()


class Antigravity(Reader):
    def on_event(self, event: Json) -> None:
        body = event.get(event["event"]) or event
        self.in_session(body.get("conversation_id") or event.get("conversation_id", ""))
        match event["event"]:
            case "step_update" if body.get("tool_name"):
                self.step(body["tool_name"])
            case "result" if body.get("error"):
                self.fail(str(body["error"]), judge(str(body["error"])))
            case "result" if body.get("response"):
                self.say(body["response"])
                self.finish()
                self.count(body["usage"]["input_tokens"], body["usage"]["output_tokens"])


_READERS: dict[Format, type[Reader]] = {
    "text": Text,
    "antigravity": Antigravity,
    "claude": Claude,
    "codex": Codex,
    "copilot": Copilot,
    "gemini": Gemini,
    "hermes": Hermes,
    "opencode": OpenCode,
    "pi": Pi,
    "qwen": Qwen,
}


def reader(cli: Cli, context: Context | None = None) -> Reader:
    return _READERS[cli.run.events if cli.run else "text"](context or Context())
