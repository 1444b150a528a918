"""What a site has spent of its privacy budget, in a file that survives crashes and restarts.

The ledger is an SQLite database. One transaction checks the budget, charges a draw and stores it,
before the draw may leave. A question that is asked again gets the stored draw.

A site that consents to a run reserves its whole cost, so that two runs cannot both begin on a
budget that would see neither to its end.
"""

import math
import os
import secrets
import sqlite3
import time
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
_NO_RUN = "none"
"""For a charge with no draw behind it. No run can have this name."""
_ROUNDING = 1e-13
_TABLES = (
    "CREATE TABLE draws (question TEXT PRIMARY KEY, run TEXT NOT NULL, rho REAL NOT NULL, "
    "sums BLOB NOT NULL, rows INTEGER, time TEXT DEFAULT CURRENT_TIMESTAMP)"
)
_RESERVATIONS = (
    "CREATE TABLE IF NOT EXISTS reservations (run TEXT PRIMARY KEY, rho REAL, time REAL)"
)
_RESERVED_SECONDS = 3600
"""A node frees a reservation when its run ends. This is for a node that was killed before."""


@dataclass(frozen=True)
class Balance:
    spent: float
    """As rho, over all runs."""
    policy: Policy
    reserved: float = 0.0
    """What other runs that are under way have yet to spend."""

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
        if cost > self.left - self.reserved:
            raise refusal(
                f"budget_epsilon = {self.policy.budget_epsilon:g}",
                "this run beside another, for which it has reserved the budget",
                ["let that run end, and submit again"],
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
            with closing(sqlite3.connect(self.path, _WAIT_SECONDS)) as database, database:
                database.execute("PRAGMA synchronous = EXTRA")  # A charge must survive a power cut.
                database.execute("BEGIN IMMEDIATE")
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if not version:
                    database.execute(_TABLES)
                    database.execute(f"PRAGMA user_version = {LEDGER_FORMAT}")
                elif version != LEDGER_FORMAT:
                    raise FedcdError(f"Its {self.path.name} is in a newer format. Upgrade fedcd.")
                database.execute(_RESERVATIONS)
                self._catch_up(database, is_new=not version)
                yield database
        except (sqlite3.Error, OSError):
            raise FedcdError(
                f"It cannot read or write its {self.path.name}, and releases nothing until it "
                "can. Free some space, or restore that file from a backup."
            ) from None

    def _catch_up(self, database: sqlite3.Connection, is_new: bool) -> None:
        """Charge again what the audit log shows as spent, if an older ledger was put back."""
        lines = read_log(self.log) if self.log.exists() else ()
        logged = max((entry.get("spent_rho", 0) for _, entry, _ in lines if entry), default=0)
        if logged and is_new:
            raise FedcdError(
                f"Its {LEDGER_FILE} is gone, though its audit log shows private runs. It releases "
                "nothing until that file is restored from a backup."
            )
        if (forgotten := logged - _total(database)) > _ROUNDING:
            _charge(database, _NO_RUN, forgotten)

    def spent(self) -> float:
        with self._transaction() as database:
            return _total(database)

    def reserve(self, run: str, cost: float, policy: Policy) -> None:
        """Consent to a run, or refuse it. What it has drawn before is part of its cost."""
        with self._transaction() as database:
            Balance(_total(database, but_for=run), policy, _reserved(database, run)).check(cost)
            database.execute("REPLACE INTO reservations VALUES (?, ?, ?)", [run, cost, time.time()])

    def free(self, run: str) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM reservations WHERE run = ?", [run])

    def draw_once(
        self, question: str, run: str, cost: float, policy: Policy, make: Callable[[], Draw]
    ) -> Draw:
        with self._transaction() as database:
            stored = database.execute("SELECT sums, rows FROM draws WHERE question = ?", [question])
            if earlier := stored.fetchone():
                return Draw(np.frombuffer(earlier[0], "<i8").astype(np.int64), earlier[1])
            Balance(_total(database), policy, _reserved(database, run)).check(cost)
            try:
                new = make()
            except Exception:  # That a draw failed tells something of it too.
                _charge(database, _NO_RUN, cost)
                database.commit()
                raise
            _charge(database, run, cost, question, new)
            return new


def _charge(
    database: sqlite3.Connection,
    run: str,
    cost: float,
    question: str = "",
    draw: Draw | None = None,
) -> None:
    sums, rows = (draw.sums.astype("<i8").tobytes(), draw.rows) if draw else (b"", None)
    database.execute(
        "INSERT INTO draws (question, run, rho, sums, rows) VALUES (?, ?, ?, ?, ?)",
        [question or secrets.token_hex(16), run, cost, sums, rows],
    )


def _total(database: sqlite3.Connection, but_for: str | None = None) -> float:
    costs = database.execute("SELECT rho FROM draws WHERE run IS NOT ?", [but_for])
    return math.fsum(rho for (rho,) in costs)


def _reserved(database: sqlite3.Connection, but_for: str) -> float:
    rests = database.execute(
        "SELECT rho - (SELECT total(rho) FROM draws WHERE draws.run = reservations.run) "
        "FROM reservations WHERE run != ? AND time > ?",
        [but_for, time.time() - _RESERVED_SECONDS],
    )
    return math.fsum(max(rest, 0) for (rest,) in rests)
