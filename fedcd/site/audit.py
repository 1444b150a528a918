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
        from filelock import FileLock  # Its import is slow, and a local run keeps no log.

        if not self.path.parent.is_dir():  # The lock would make it, and hide a lost disk.
            raise FileNotFoundError(self.path.parent)
        with (
            FileLock(f"{self.path}.lock"),
            open(self.path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
        ):
            last, cut_short = _last_whole_line(file)
            line = {
                "format_version": AUDIT_FORMAT,
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "run": self.run,
                "app_version": VERSION,
                "app_hash": app_hash(),
                **entry,
                "previous": _link(last),
            }
            file.write((b"\n" if cut_short else b"") + json.dumps(line).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())


def _link(line: bytes) -> str:
    return hashlib.sha256(line.rstrip(b"\r\n")).hexdigest()


def _entry(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError, RecursionError):
        return {}


def _last_whole_line(file: IO[bytes]) -> tuple[bytes, bool]:
    """That line, and whether the file ends in the middle of one."""
    end, size = file.seek(0, os.SEEK_END), 4096
    while True:
        file.seek(max(end - size, 0))
        tail = file.read()
        last = next(filter(_entry, reversed(tail.splitlines())), b"")
        if last or size >= end:
            return last, bool(tail) and not tail.endswith(b"\n")
        size *= 8


_LINE_START = b'{"format_version": '
_FIELDS = {
    *("time", "run", "app_version", "app_hash", "request", "variables", "largest_family"),
    *("masked_with", "released", "in_clear", "numbers", "abstentions", "previous"),
}


def read_log(path: Path) -> Iterator[tuple[int, dict[str, Any] | None, bool]]:
    """Each line's number, its entry if it is readable, and whether it follows the line before.

    A full disk can leave the start of a line, whose answer never left. The chain passes over it.
    """
    previous = whole = b""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                entry = _entry(line)
                if entry.get("format_version", AUDIT_FORMAT) != AUDIT_FORMAT:
                    raise InputError(f"{path}, line {number}: a newer format. Upgrade fedcd.")
                if entry.keys() >= _FIELDS:
                    # Release 0.1.0 chained a line to the half line before it.
                    yield number, entry, entry["previous"] in (_link(whole), _link(previous))
                    whole = line
                else:
                    start = line.strip()[: len(_LINE_START)]
                    yield number, None, not entry and _LINE_START.startswith(start)
                previous = line
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
