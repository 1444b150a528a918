"""Secure aggregation for a fixed roster: pairwise masks that cancel in the sum over all sites.

Each pair of sites agrees on a secret by X25519. For each request, both expand it into the same
stream with HKDF and ChaCha20. One adds the stream to its sums, modulo 2**64, and the other
subtracts it (Bonawitz et al. 2017, without the recovery from dropouts).
"""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedcd.site.data import Memory
from fedcd.study.arrays import Ints
from fedcd.study.errors import ProtocolError, RoundFailed
from fedcd.sums.masking import Masking


def new_key(memory: Memory) -> str:
    """Make a key pair, forget the last one, and return the public key."""
    key = X25519PrivateKey.generate()
    memory["masking"] = [np.frombuffer(key.private_bytes_raw(), np.uint8), np.array([-1])]
    return key.public_key().public_bytes_raw().hex()


class Masks:
    """One site's masks for one request. Making them uses the request's number up."""

    def __init__(self, site: str, masking: Masking, request_digest: bytes, memory: Memory) -> None:
        stored = memory.get("masking")
        key = X25519PrivateKey.from_private_bytes(stored[0].tobytes()) if stored else None
        if (
            not (stored and key)
            or masking.keys.get(site) != key.public_key().public_bytes_raw().hex()
        ):
            raise RoundFailed("It has been restarted, and no longer has its key for this run.")
        if masking.number <= stored[1][0]:
            raise ProtocolError("The request repeats a number, so its masks would be reused.")
        memory["masking"] = [stored[0], np.array([masking.number])]
        try:
            secrets = {
                peer: key.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public)))
                for peer, public in masking.keys.items()
                if peer != site
            }
        except ValueError:
            raise ProtocolError("Another site's key is not valid.") from None
        # Different bytes can stand for one key, so it is the secrets that are compared. Two equal
        # ones would make two masks that cancel each other.
        if len({key.exchange(key.public_key()), *secrets.values()}) < len(masking.keys):
            raise ProtocolError("Two sites have the same key.")
        # The digest covers the number, the roster and the question. So even a site whose memory
        # was rolled back never puts one mask on two different answers.
        self._streams = [
            (site < peer, HKDF(SHA256(), 32, None, b"fedcd mask 1" + request_digest).derive(secret))
            for peer, secret in secrets.items()
        ]

    def apply(self, sums: Ints) -> Ints:
        masked, zeros = sums.copy(), bytes(sums.nbytes)
        for adds, key in self._streams:
            stream = Cipher(ChaCha20(key, bytes(16)), mode=None).encryptor().update(zeros)
            (np.add if adds else np.subtract)(masked, np.frombuffer(stream, "<i8"), out=masked)
        return masked
