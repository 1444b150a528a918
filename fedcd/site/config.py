"""The site file: a deployed site's name, data and policy, which only the site can set."""

import contextlib
import os
import secrets
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from fedcd.core.validation import load_toml
from fedcd.site.policy import Policy

SITE_FORMAT = 1


class SiteConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    data: Path
    audit_log: Path = Path("audit.jsonl")
    policy: Policy = Policy()

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a site file. The paths in it are relative to its folder."""
        config = load_toml(cls, path, SITE_FORMAT)
        folder = path.absolute().parent
        paths = {"data": folder / config.data, "audit_log": folder / config.audit_log}
        return config.model_copy(update=paths)

    def secret(self) -> bytes:
        """The key of the site's data fingerprints. It is made on first use, beside the log."""
        path = self.audit_log.with_name("fingerprint.key")
        with (
            contextlib.suppress(FileExistsError),
            open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
        ):
            file.write(secrets.token_bytes(32))
        return path.read_bytes()
