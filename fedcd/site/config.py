"""The site file: a deployed site's name, data and policy, which only the site can set."""

import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from fedcd.data.reading.table import Table
from fedcd.site.peers import PEERS_FORMAT, Peers, PeersFile, load_private_key
from fedcd.site.policy import Policy, study_digest
from fedcd.site.sources import FileSource
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.paths import user_path, write_atomically
from fedcd.study.study_file import load_study
from fedcd.study.toml_files import load_toml

SITE_FORMAT = 1
SECRET_FILE = "fingerprint.key"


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
    peers: Path = Path("peers.toml")
    """The file of pinned keys. Until it is there, the site adds to no masked sum."""
    study: Path = Path("study.toml")
    """The study that came with the site's folder."""
    approved: Path = Path("approved")
    """The folder in which `fedcd approve` keeps a copy of each further study."""
    file: FileOptions = FileOptions()
    policy: Policy = Policy()

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a site file. The paths in it are relative to its folder."""
        config = load_toml(cls, path, SITE_FORMAT)
        folder = path.absolute().parent
        paths = {key: value for key, value in config if isinstance(value, Path)}
        return config.model_copy(update={k: folder / user_path(v) for k, v in paths.items()})

    def load_peers(self) -> Peers:
        own_key = load_private_key(self.node_key) if self.node_key.exists() else None
        pinned = load_toml(PeersFile, self.peers, PEERS_FORMAT).sites if self.peers.exists() else {}
        return Peers(own_key, pinned)

    def study_files(self) -> list[Path]:
        """The approved studies, oldest first. A policy's `studies` replaces the folder's own."""
        given = [self.study] if self.policy.studies is None and self.study.exists() else []
        return [*given, *sorted(self.approved.glob("*.toml"))]

    def policy_in_force(self) -> Policy:
        """The policy, with the digest of every approved study under `studies`."""
        digests = [study_digest(load_study(path)) for path in self.study_files()]
        return self.policy.model_copy(update={"studies": (*(self.policy.studies or ()), *digests)})

    def approve(self, study_file: Path) -> Path:
        """Keep a copy of a study file, in place of any earlier copy of the same study."""
        digest = study_digest(load_study(study_file))[:12]
        copy = self.approved / f"{datetime.now(UTC):%Y-%m-%d-%H%M%S-%f}-{digest}.toml"
        try:
            self.approved.mkdir(exist_ok=True)
            earlier = list(self.approved.glob(f"*-{digest}.toml"))
            write_atomically({copy: study_file.read_bytes()})
            for path in earlier:
                path.unlink()
        except OSError as error:
            raise InputError(
                f"Cannot write in {self.approved}: {error.strerror}. Use the node's account."
            ) from None
        return copy

    def read(self, options: FileOptions) -> Table:
        """The site's table. `options` come from the study, and are mostly not trusted.

        Another header row would turn a patient's values into column names. Other column names
        would get round the policy and the screening, or set one site's share of a sum apart.
        """
        at_site = self.file.model_dump(exclude_none=True)
        for key, value in options.model_dump(exclude_none=True).items():
            if key == "decimal":
                at_site.setdefault(key, value)
            elif key not in at_site:
                raise InputError(
                    f"The study sets `{key}`, which only the site may. Ask it to set that under "
                    "[file] in its site file, or remove it from the study."
                )
        return FileSource(self.data).read(type(options)(**at_site))

    def fingerprint(self) -> bytes:
        return FileSource(self.data).fingerprint() + self.file.model_dump_json().encode()

    def secret(self) -> bytes:
        """The key of the site's fingerprints and noise. It is made on first use, beside the log."""
        path = self.audit_log.with_name(SECRET_FILE)
        # An empty file, which a full disk can leave behind, holds no key.
        if not path.exists() or not path.stat().st_size:
            write_atomically({path: secrets.token_bytes(32)}, mode=0o600)
        return path.read_bytes()
