"""Fill in what the files of fedcd 0.1.0 lack. No other module knows of an earlier release."""

from typing import Any

_WARNING = "Warning: "
_CODES = {
    "Directions need an order in time": "no-time-order",
    "The conditional tables": "no-tables",
}
"""The notices that code acts on, by their first words."""


def upgrade_notices(content: dict[str, Any]) -> dict[str, Any]:
    if "notice_details" in content:
        return content
    return content | {"notice_details": list(map(_notice, content["notices"]))}


def _notice(stored: str) -> dict[str, str]:
    text = stored.removeprefix(_WARNING)
    return {
        "code": next((code for start, code in _CODES.items() if text.startswith(start)), "other"),
        "severity": "note" if text == stored else "warning",
        "text": text,
    }


def upgrade_graph(content: dict[str, Any]) -> dict[str, Any]:
    return {"model": _model(content), **upgrade_notices(content)}


def _model(content: dict[str, Any]) -> str:
    if content["equations"] is not None:
        return "linear"
    strategy, site_effects = map(content["settings"].get, ("strategy", "site_effects"))
    if strategy in ("fed-dp", "fed-lim") or (strategy == "fed-em" and site_effects == "on"):
        return "additive"
    return "tables"
