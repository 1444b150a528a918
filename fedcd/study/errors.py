"""The errors that fedcd raises on purpose."""

import errno

OUT_OF_MEMORY = (
    "There is not enough memory. Close other programs, export only the columns that the study "
    "needs, or use a machine with more."
)
_SYMPTOMS = ("can't start new thread", "failed to map segment", "Cannot allocate memory")
"""How Python and the system's loader say that they got no memory, without a MemoryError."""


def is_out_of_memory(error: BaseException) -> bool:
    refused = isinstance(error, OSError) and error.errno == errno.ENOMEM
    described = isinstance(error, RuntimeError | ImportError | OSError) and any(
        symptom in str(error) for symptom in _SYMPTOMS
    )
    return isinstance(error, MemoryError) or refused or described


class FedcdError(Exception):
    """A run failed. Commands exit with 1."""


class InputError(FedcdError, ValueError):
    """A file, a study or a setting is wrong. Commands exit with 2.

    The message may travel to the coordinator, so it never holds a cell value. `private` adds
    what only the site may see, and is shown by the offline commands alone.
    """

    def __init__(self, message: str, *, private: str = "") -> None:
        super().__init__(message)
        self.private = private


class ProtocolError(FedcdError):
    """The peer sent a message that is malformed, too large or of another version."""


class RoundFailed(FedcdError):
    """A round got no complete answer, and may be asked again."""
