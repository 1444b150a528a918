"""The site file: a deployed site's name, data and policy, which only the site can set."""

import secrets
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fedcd.data.reading.table import Table
from fedcd.site.peers import PEERS_FORMAT, Peers, PeersFile, load_private_key
from fedcd.site.policy import Policy
from fedcd.site.sources import FileSource
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.paths import user_path, write_atomically
from fedcd.study.toml_files import load_toml

SITE_FORMAT = 1


class SiteConfig(BaseModel):
    """It is also the `Source` of the site's rows."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    name: str = Field(min_length=1, max_length=200)
    data: Path
    audit_log: Path = Path("audit.jsonl")
    superlink: str | None = None
    """The coordinator's address, for `fedcd node`."""
    node_key: Path = Path("node.key")
    peers: Path | None = None
    """The file of pinned keys. Without this setting, the site takes the keys that it is sent."""
    file: FileOptions = FileOptions()
    policy: Policy = Policy()

    @model_validator(mode="after")
    def _check_trust(self) -> Self:
        if self.policy.trusted_peers and self.peers is None:
            raise ValueError(
                "`trusted_peers` needs pinned keys, or the coordinator could make peers up. Set "
                '`peers = "peers.toml"`.'
            )
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a site file. The paths in it are relative to its folder."""
        config = load_toml(cls, path, SITE_FORMAT)
        folder = path.absolute().parent
        paths = {key: getattr(config, key) for key in ("data", "audit_log", "node_key", "peers")}
        return config.model_copy(
            update={key: folder / user_path(own) for key, own in paths.items() if own}
        )

    def load_peers(self) -> Peers:
        own_key = load_private_key(self.node_key) if self.node_key.exists() else None
        if self.peers is None:
            return Peers(own_key)
        if not self.peers.exists():
            return Peers(own_key, pinned={})
        return Peers(own_key, load_toml(PeersFile, self.peers, PEERS_FORMAT).sites)

    def read(self, options: FileOptions) -> Table:
        """The site's table. `options` come from the study, and are mostly not trusted.

        Another header row would turn a patient's values into column names. Other column names
        would get round the policy and the screening, or set one site's share of a sum apart.
        """
        own = self.file.model_dump(exclude_none=True)
        for key, value in options.model_dump(exclude_none=True).items():
            if key == "decimal":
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
