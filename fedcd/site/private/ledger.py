"""What a site has spent of its privacy budget, in a file that survives crashes and restarts.

The ledger is an SQLite database. One transaction checks the budget, charges a draw and stores it,
before the draw may leave. A question that is asked again gets the stored draw.
"""

import math
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedcd.site.audit import read_log
from fedcd.site.policy import Policy, refusal
from fedcd.site.private.draws import Draw
from fedcd.study.errors import FedcdError
from fedcd.sums.private.noise import epsilon_of, rho_of

LEDGER_FORMAT = 1
LEDGER_FILE = "privacy-ledger.sqlite"
_WAIT_SECONDS = 120
_TABLES = (
    "CREATE TABLE draws (question TEXT PRIMARY KEY, run TEXT NOT NULL, rho REAL NOT NULL, "
    "sums BLOB NOT NULL, rows INTEGER, time TEXT DEFAULT CURRENT_TIMESTAMP)"
)


@dataclass(frozen=True)
class Balance:
    spent: float
    """As rho, over all runs."""
    policy: Policy

    @property
    def left(self) -> float:
        budget = self.policy.budget_epsilon
        return math.inf if budget is None else rho_of(budget, self.policy.budget_delta) - self.spent

    def check(self, cost: float) -> None:
        if cost > self.left:
            raise refusal(
                f"budget_epsilon = {self.policy.budget_epsilon:g}",
                f"this run. {self.in_words().removesuffix('.')}",
                ["lower --epsilon", "search an earlier result again with `fedcd search`"],
            )

    def in_words(self) -> str:
        budget, delta = self.policy.budget_epsilon, self.policy.budget_delta
        spent = f"Privacy spent: epsilon {epsilon_of(self.spent, delta):.2f}"
        if budget is None:
            return f"{spent} at delta {delta:g}, with no budget set."
        most = math.floor(100 * epsilon_of(self.left, delta) + 1e-4) / 100
        rest = f"enough for one run with epsilon {most:g}" if most else "nothing"
        return f"{spent} of {budget:g}, at delta {delta:g}. Left: {rest}."


@dataclass(frozen=True)
class Ledger:
    log: Path
    """The site's audit log, beside which it lies."""

    @property
    def path(self) -> Path:
        return self.log.with_name(LEDGER_FILE)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """No other process can spend meanwhile."""
        try:
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
            with closing(sqlite3.connect(self.path, _WAIT_SECONDS)) as book, book:
                book.execute("BEGIN IMMEDIATE")
                (version,) = book.execute("PRAGMA user_version").fetchone()
                if not version:
                    self._check_first()
                    book.execute(_TABLES)
                    book.execute(f"PRAGMA user_version = {LEDGER_FORMAT}")
                elif version != LEDGER_FORMAT:
                    raise FedcdError(f"Its {self.path.name} is in a newer format. Upgrade fedcd.")
                yield book
        except (sqlite3.Error, OSError):
            raise FedcdError(
                f"It cannot read or write its {self.path.name}, and releases nothing until it "
                "can. Free some space, or restore that file from a backup."
            ) from None

    def _check_first(self) -> None:
        """A new ledger would forget what a lost one had spent."""
        lines = read_log(self.log) if self.log.exists() else ()
        if any(entry and entry["released"] == "noisy sums" for _, entry, _ in lines):
            raise FedcdError(
                f"Its {LEDGER_FILE} is gone, though its audit log shows private runs. It releases "
                "nothing until that file is restored from a backup."
            )

    def spent(self, but_for: str | None = None) -> float:
        """The total, without the draws of one run if that is named."""
        with self._transaction() as book:
            return _total(book, but_for)

    def draw_once(
        self, question: str, run: str, cost: float, policy: Policy, make: Callable[[], Draw]
    ) -> Draw:
        with self._transaction() as book:
            stored = book.execute("SELECT sums, rows FROM draws WHERE question = ?", [question])
            if found := stored.fetchone():
                return Draw(np.frombuffer(found[0], "<i8").astype(np.int64), found[1])
            Balance(_total(book), policy).check(cost)
            new = make()
            book.execute(
                "INSERT INTO draws (question, run, rho, sums, rows) VALUES (?, ?, ?, ?, ?)",
                [question, run, cost, new.sums.astype("<i8").tobytes(), new.rows],
            )
            return new


def _total(book: sqlite3.Connection, but_for: str | None = None) -> float:
    costs = book.execute("SELECT rho FROM draws WHERE run IS NOT ?", [but_for])
    return math.fsum(rho for (rho,) in costs)
