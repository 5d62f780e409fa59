"""How each backend did on the shipped eval tasks, and what that means for its rank."""

import math
import time
from typing import NamedTuple

from hermesctl.state.database import Database

FEWEST_TO_RANK = 10
_Z = 1.96


class Score(NamedTuple):
    passed: int = 0
    counted: int = 0
    seconds: float = 0  # for a task, on average, as is `tokens`
    tokens: float = 0
    at: float = 0

    @property
    def rate(self) -> float:
        return self.passed / self.counted if self.counted else 0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest for few tasks and at 0% or 100%."""
        if not (n := self.counted):
            return 0, 1
        middle = self.passed + _Z**2 / 2
        spread = _Z * math.sqrt(self.passed * (n - self.passed) / n + _Z**2 / 4)
        return max(0, (middle - spread) / (n + _Z**2)), min(1, (middle + spread) / (n + _Z**2))

    @property
    def merit(self) -> float:
        """With too few tasks to tell, it ranks between the good and the weak."""
        return self.rate if self.counted >= FEWEST_TO_RANK else 0.5

    @property
    def is_weak(self) -> bool:
        return self.merit < 0.5

    @property
    def note(self) -> str:
        return f" · evals {self.passed}/{self.counted}" if self.counted else ""


UNSCORED = Score()


class Scores:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[tuple[str, str], Score]:
        """By backend and model."""
        rows = self._database.peek(
            "SELECT backend, model, sum(passed), count(*), avg(seconds), avg(tokens), max(at) "
            "FROM eval_results GROUP BY backend, model"
        )
        return {(row[0], row[1]): Score(*row[2:]) for row in rows}

    async def record(
        self, backend: str, model: str, task: str, passed: bool, seconds: float, tokens: int
    ) -> None:
        row = (backend, model, task, passed, seconds, tokens, time.time())
        await self._database.run("REPLACE INTO eval_results VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
