"""The other sites in a masked sum: who they are, and whether they add anything to it.

Each site signs its key for the run with its long-term key, together with the variables that it
holds. The coordinator passes these signed holdings on, and cannot alter one or make one up for a
site whose long-term key is pinned.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA384
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from fedcd.study.errors import InputError
from fedcd.study.text import listing, name_key
from fedcd.sums.blocks import Members
from fedcd.sums.masking import Holdings, Masking, SignedHoldings
from fedcd.sums.sample import Sample

PEERS_FORMAT = 1
_SCHEME = ec.ECDSA(SHA384())


class PeersFile(BaseModel):
    """peers.toml: the fingerprint of the long-term key of every site in the federation."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    sites: dict[str, Annotated[str, Field(pattern=r"^SHA256:[A-Za-z0-9+/]{43}$")]]


def key_text(key: ec.EllipticCurvePublicKey) -> str:
    """A public key as node.pub holds it."""
    form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return key.public_bytes(*form).decode()


def key_fingerprint(key: ec.EllipticCurvePublicKey) -> str:
    """As `ssh-keygen -l -f node.pub` prints it."""
    digest = hashlib.sha256(base64.b64decode(key_text(key).split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def parse_public_key(text: bytes) -> ec.EllipticCurvePublicKey | None:
    try:
        key = serialization.load_ssh_public_key(text)
    except (ValueError, UnsupportedAlgorithm):
        return None
    fits = isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP384R1)
    return key if fits and isinstance(key, ec.EllipticCurvePublicKey) else None


def load_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_ssh_private_key(path.read_bytes(), password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise InputError(f"Cannot read a node's key from {path}. Restore it, or make a new one.")


def _signed_text(site: str, run_key: str, holdings: Holdings) -> bytes:
    """The prefix keeps this apart from the times that the same key signs for the SuperLink."""
    stated = [site, run_key, holdings.model_dump()]
    return b"fedcd voucher 1\n" + json.dumps(stated, sort_keys=True).encode()


@lru_cache(maxsize=1024)  # Every request of a run carries the same signatures.
def _signer(long_term_key: str, signature: str, text: bytes) -> str | None:
    """The fingerprint of the key, if it did sign the text."""
    if (key := parse_public_key(long_term_key.encode(errors="replace"))) is None:
        return None
    try:
        key.verify(bytes.fromhex(signature), text, _SCHEME)
    except (InvalidSignature, ValueError):
        return None
    return key_fingerprint(key)


@dataclass(frozen=True)
class Peers:
    """A site's long-term key, and those that it has pinned. A simulated site has neither."""

    own_key: ec.EllipticCurvePrivateKey | None = None
    pinned: Mapping[str, str] | None = None
    """None at a simulated site. Empty at a node that has pinned none yet."""

    def sign(self, site: str, run_key: str, holdings: Holdings) -> SignedHoldings:
        if self.own_key is None:
            return SignedHoldings(holdings=holdings)
        return SignedHoldings(
            holdings=holdings,
            long_term_key=key_text(self.own_key.public_key()),
            signature=self.own_key.sign(_signed_text(site, run_key, holdings), _SCHEME).hex(),
        )

    def other_sites(self, site: str, masking: Masking, study_digest: str) -> "OtherSites":
        """The other sites in a sum. Refuse unless they are the pinned ones, with their own keys."""
        if self.pinned is not None:
            self._check_pins(masking, self.pinned)
        if any(
            signed.holdings.study != study_digest for signed in masking.signed_holdings.values()
        ):
            raise InputError("The keys of this run were made for another study.")
        holdings = {name: signed.holdings for name, signed in masking.signed_holdings.items()}
        return OtherSites([holdings.get(name) for name in masking.keys if name != site])

    @staticmethod
    def _check_pins(masking: Masking, pinned: Mapping[str, str]) -> None:
        if not pinned:
            raise InputError(
                "It has not pinned the other sites' keys. Send it the kit's peers.toml, to "
                "confirm with the other sites and put beside its site file. `fedcd register KIT "
                "--restore` writes that file for a kit that lacks it."
            )
        # Two sums that differ by one site would give that site's share away.
        if masking.keys.keys() != pinned.keys():
            raise InputError(
                f"It adds to sums over exactly {listing(sorted(pinned), 50)}, the sites in its "
                "peers.toml. Run with those, or send it a new peers.toml."
            )
        for name, run_key in masking.keys.items():
            signed = masking.signed_holdings.get(name)
            if signed is None or pinned[name] != _signer(
                signed.long_term_key,
                signed.signature,
                _signed_text(name, run_key, signed.holdings),
            ):
                raise InputError(
                    f"The run's key for {name} is not signed by the key that it has pinned. If "
                    f"{name} has a new key, send every site the kit's peers.toml again."
                )


@dataclass(frozen=True)
class OtherSites:
    """What the other sites in a masked sum say that they hold. None stands for no word."""

    others: Sequence[Holdings | None]

    def shared_variables(self) -> frozenset[str] | None:
        """The variables that some other site holds, by `name_key`, or None if that is unknown."""
        if None in self.others:
            return None
        return frozenset(name for other in self.others if other for name in other.values)

    def is_alone(self, members: Members, items: int) -> NDArray[np.bool_]:
        """The items to which no other site can add, since each lacks one of their variables."""
        alone, keys = np.ones(items, bool), list(map(name_key, members.names))
        for other in self.others:
            lacks = np.array([other is not None and key not in other.values for key in keys])
            alone &= members.totals(lacks, items) > 0
            if not alone.any():
                break
        return alone

    def may_be_alone(self, members: Members, items: int, sample: Sample) -> NDArray[np.bool_]:
        """The items for which no other site is sure to have enough rows to take part.

        At worst a site's holes in an item's variables all fall in different rows.
        """
        doubt, keys = np.ones(items, bool), list(map(name_key, members.names))
        for other in filter(None, self.others):
            holes = np.array([other.rows - other.values.get(key, 0) for key in keys])
            lost = holes.sum() if members.any_hole_deletes else members.totals(holes, items)
            fold = other.rows // sample.folds
            rows = {"train": other.rows - fold - 1, "test": fold}.get(sample.kind, other.rows)
            if sample.kind == "bootstrap":  # It may draw a row with a hole many times.
                lost = np.where(lost > 0, rows, 0)
            doubt &= rows - lost < other.min_rows
            if not doubt.any():
                break
        return doubt
