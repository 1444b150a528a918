"""Federated causal discovery with missing data.

The names in `__all__` are the public interface. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedcd.study.version import VERSION as __version__

if TYPE_CHECKING:
    from fedcd.api import (
        DescriptionResult,
        Edge,
        EffectResult,
        FedcdError,
        InputError,
        RegressionResult,
        Result,
        describe,
        effect,
        learn,
        predict,
        query,
        regress,
        search,
        validate,
    )

__all__ = [
    "DescriptionResult",
    "Edge",
    "EffectResult",
    "FedcdError",
    "InputError",
    "RegressionResult",
    "Result",
    "__version__",
    "describe",
    "effect",
    "learn",
    "predict",
    "query",
    "regress",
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
