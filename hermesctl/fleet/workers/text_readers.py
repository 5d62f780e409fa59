"""The CLIs that print plain text, and no events."""

import re

from hermesctl.fleet.workers.reading import Context, Reader, judge, without_escapes
from hermesctl.hermes import logs, retries

_HERMES_ERROR = re.compile(
    r"API call failed|HTTP \d{3}|Error|Billing|No inference provider|Session not found"
    r"|.*isn't configured"
)


class Text(Reader):
    """No events: stdout is the answer, and the exit code decides."""

    def on_line(self, line: str) -> None:
        self.say(line + "\n", continues=True)

    def on_stderr(self, line: str) -> None:
        if used := re.match(r"Token usage: (\d[\d,]{,20}) input, (\d[\d,]{,20}) output", line):
            self.count(*(int(number.replace(",", "")) for number in used.groups()))
        else:
            super().on_stderr(line)

    def succeeded(self, exit_code: int | None, answer: str) -> bool:
        return exit_code == 0 and bool(answer)


class Hermes(Text):
    """Its notices, diffs and errors come on stdout, ahead of the answer."""

    _in_diff = False
    _hunk = (0, 0)  # lines still to come of the old and the new text

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if context.home:
            self.follow(logs.agent_log(context.home), None)

    def on_log(self, line: str) -> None:
        """It retries a spent quota for 10 s, or 20 minutes if told to wait. Only its log tells."""
        home, context = self.context.home, self.context
        if home and "Retrying API call" in line:
            self.in_session(
                self.session or retries.session_in(home, context.folder, context.started_at)
            )
            refusal = retries.refusal_in(home, self.session, line)
            outcome = refusal and judge(*refusal)
            if outcome and outcome.kind in ("hard_quota", "no_credit"):
                self.retrying(outcome)

    def on_line(self, line: str) -> None:
        line = without_escapes(line) if self._in_diff else line
        if self._answer:
            super().on_line(line)
        elif line.startswith("  ┊ "):
            self._in_diff, self._hunk = True, (0, 0)
        elif not (line.startswith("  ⚠") or not line or (self._in_diff and self._is_diff(line))):
            super().on_line(line)

    def _is_diff(self, line: str) -> bool:
        old, new = self._hunk
        if named := re.fullmatch(r"(?:a/.*|/dev/null) → (?:b/)?(.*)", line):
            self.step("edit", named[1])
        elif hunk := re.match(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@", line):
            self._hunk = (int(hunk[1] or 1), int(hunk[2] or 1))
        elif line.startswith("… omitted"):
            self._hunk = (0, 0)
        elif max(old, new) > 0 and line[0] in "+- ":
            self._hunk = (old - (line[0] != "+"), new - (line[0] != "-"))
        else:
            return False
        return True

    def on_stderr(self, line: str) -> None:
        if line.startswith("session_id: "):
            self.in_session(line.split()[1])
        elif not line.startswith("↻"):
            super().on_stderr(line)

    def complaint(self) -> str:
        said = self.answer().strip()
        return said[:2000] if _HERMES_ERROR.match(said) else super().complaint()
