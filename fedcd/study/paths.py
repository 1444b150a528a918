"""Find the files that users name, and write files so that nobody ever reads half of one."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as a user typed it, in which a leading `~` is the home folder."""
    # Path.expanduser raises on a name such as ~$sites.xlsx, which Excel leaves behind.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_atomically(contents: Mapping[Path, bytes], mode: int = 0o666) -> None:
    """Write every file under a temporary name, then rename them all, in order."""
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(6)}") for path in contents}
    try:
        for path, draft in drafts.items():
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
