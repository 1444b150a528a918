"""Federated causal discovery with missing data.

The names in `__all__` are the public interface. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedcd.study.version import VERSION as __version__

if TYPE_CHECKING:
    from fedcd.api import (
        Edge,
        EffectResult,
        FedcdError,
        InputError,
        Result,
        effect,
        learn,
        predict,
        query,
        search,
        validate,
    )

__all__ = [
    "Edge",
    "EffectResult",
    "FedcdError",
    "InputError",
    "Result",
    "__version__",
    "effect",
    "learn",
    "predict",
    "query",
    "search",
    "validate",
]


def __getattr__(name: str) -> Any:
    # A site imports this package in every round, and has no use for the coordinator's half.
    if name in __all__:
        return getattr(import_module("fedcd.api"), name)
    raise AttributeError(f"module 'fedcd' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
