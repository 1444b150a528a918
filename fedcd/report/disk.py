"""Notice a full disk before a run, and keep a finished result if the disk fills during it."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fedcd.study.errors import InputError

_SMALL_RESULT_BYTES = 500_000
"""About what the report and the pictures of a dozen variables take."""


def check_room(folder: Path) -> None:
    """It tries a write, as the free space that a disk reports ignores the user's quota."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(os.urandom(_SMALL_RESULT_BYTES))  # Zeros would take no room on some disks.
            trial.flush()
    except OSError as error:
        raise InputError(
            f"There is no room for a result in {folder}: {error.strerror}. Free some space on "
            "that disk, or choose another place for the result."
        ) from None


def rescue(files: Mapping[str, bytes]) -> str:
    """Keep these files wherever there is room, and say where in a sentence."""
    for place in (None, Path.home(), Path()):
        with suppress(OSError):
            folder = Path(tempfile.mkdtemp(prefix="fedcd-result-", dir=place)).absolute()
            try:
                for name, content in files.items():
                    (folder / name).write_bytes(content)
            except OSError:
                shutil.rmtree(folder)
            else:
                return f"It is not lost: {', '.join(files)} is in {folder}."
    for content in files.values():
        print(content.decode(), flush=True)
    return f"No other place has room, so {', '.join(files)} was printed on standard output."
