"""The site's append-only record of what it was asked and what it released.

The log has one JSON object a line. Each holds the SHA-256 of the line before, so a line that is
changed or removed breaks the chain.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import IO, Any

from fedcd.study.errors import InputError
from fedcd.study.paths import lock
from fedcd.study.version import VERSION

AUDIT_FORMAT = 1


@cache
def app_hash() -> str:
    """The SHA-256 of the source of the fedcd package that is running."""
    package, digest = Path(__file__).parent.parent, hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        digest.update(name.encode() + hashlib.sha256((package / name).read_bytes()).digest())
    return digest.hexdigest()


@dataclass(frozen=True)
class AuditLog:
    path: Path
    run: str

    def append(self, entry: Mapping[str, Any]) -> None:
        """Put an entry on the disk. An OSError here must keep the answer at the site."""
        with open(self.path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            lock(file)
            last = _last_line(file)
            line = {
                "format_version": AUDIT_FORMAT,
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "run": self.run,
                "app_version": VERSION,
                "app_hash": app_hash(),
                **entry,
                "previous": _link(last),
            }
            cut_short = last and not last.endswith(b"\n")
            file.write((b"\n" if cut_short else b"") + json.dumps(line).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())


def _link(line: bytes) -> str:
    return hashlib.sha256(line.rstrip(b"\r\n")).hexdigest()


def _last_line(file: IO[bytes]) -> bytes:
    end, size = file.seek(0, os.SEEK_END), 4096
    while True:
        file.seek(max(end - size, 0))
        tail = file.read()
        if size >= end or b"\n" in tail[:-1]:
            return tail[tail.rfind(b"\n", 0, -1) + 1 :]
        size *= 8


_FIELDS = {
    *("time", "run", "app_version", "app_hash", "request", "variables", "largest_family"),
    *("masked_with", "released", "in_clear", "numbers", "abstentions", "previous"),
}


def read_log(path: Path) -> Iterator[tuple[int, dict[str, Any] | None, bool]]:
    """Each line's number, its entry if it is readable, and whether it follows the line before."""
    previous = b""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    entry = dict(json.loads(line))
                except (ValueError, TypeError):
                    entry = {}
                if entry.get("format_version", AUDIT_FORMAT) != AUDIT_FORMAT:
                    raise InputError(f"{path}, line {number}: a newer format. Upgrade fedcd.")
                if entry.keys() >= _FIELDS:
                    yield number, entry, entry["previous"] == _link(previous)
                else:
                    yield number, None, False
                previous = line
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
