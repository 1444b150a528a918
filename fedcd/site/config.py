"""The site file: a deployed site's name, data and policy, which only the site can set."""

import secrets
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from fedcd.core.errors import InputError
from fedcd.core.file_options import FileOptions
from fedcd.core.files import write_atomically
from fedcd.core.validation import load_toml
from fedcd.reading.table import Table
from fedcd.site.policy import Policy
from fedcd.site.sources import FileSource

SITE_FORMAT = 1


class SiteConfig(BaseModel):
    """It is also the `Source` of the site's rows."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    data: Path
    audit_log: Path = Path("audit.jsonl")
    file: FileOptions = FileOptions()
    policy: Policy = Policy()

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a site file. The paths in it are relative to its folder."""
        config = load_toml(cls, path, SITE_FORMAT)
        folder = path.absolute().parent
        paths = {"data": folder / config.data, "audit_log": folder / config.audit_log}
        return config.model_copy(update=paths)

    def read(self, options: FileOptions) -> Table:
        """The site's table. `options` come from the study, and are mostly not trusted.

        Another header row would turn a patient's values into column names, and other column names
        would get round the policy's list of variables.
        """
        own = self.file.model_dump(exclude_none=True)
        may_name = self.policy.variables is None and not own.keys() & {"columns", "header_row"}
        for key, value in options.model_dump(exclude_none=True).items():
            if key == "decimal" or (key == "columns" and may_name):
                own.setdefault(key, value)
            elif key not in own:
                raise InputError(
                    f"The study sets `{key}`, which only the site may. Ask it to set that under "
                    "[file] in its site file, or remove it from the study."
                )
        return FileSource(self.data).read(FileOptions(**own))

    def fingerprint(self) -> bytes:
        return FileSource(self.data).fingerprint() + self.file.model_dump_json().encode()

    def secret(self) -> bytes:
        """The key of the site's data fingerprints. It is made on first use, beside the log."""
        path = self.audit_log.with_name("fingerprint.key")
        # An empty file, which a full disk can leave behind, holds no key.
        if not path.exists() or not path.stat().st_size:
            write_atomically({path: secrets.token_bytes(32)}, mode=0o600)
        return path.read_bytes()
