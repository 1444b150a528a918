"""The errors that fedcd raises on purpose."""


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
