"""Fill in what the files of fedcd 0.1.0 lack."""

from typing import Any

from fedcd.study.study_file import load_study

_WARNING = "Warning: "
_CODES = {
    "Directions need an order in time": "no-time-order",
    "The conditional tables": "no-tables",
}
"""The notices that code acts on, by their first words."""
_TABLES_CHOSEN = ("fed-em scored tables", "was learned without site effects")
"""Words of the notices with which fed-em said that it did not use the additive model."""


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
    content = upgrade_notices(content)
    # Before edges had a confidence, the arrows were the settled edges.
    edges = [{"arrow": edge.get("settled", True), **edge} for edge in content["edges"]]
    if content["study"] and not all("by_knowledge" in edge for edge in edges):
        names = list(content["variables"])
        rules = load_study(content["study"]).rules(names, None)
        for edge in edges:
            edge["by_knowledge"] = rules.fixes(names.index(edge["from"]), names.index(edge["to"]))
    return content | {"model": content.get("model") or _model(content), "edges": edges}


def _model(content: dict[str, Any]) -> str:
    if content["equations"] is not None:
        bent = any("graph comes from the additive model" in text for text in content["notices"])
        return "additive" if bent else "linear"
    strategy, site_effects = map(content["settings"].get, ("strategy", "site_effects"))
    if strategy == "fed-em" and site_effects == "on":
        fell_back = any(words in text for text in content["notices"] for words in _TABLES_CHOSEN)
        return "tables" if fell_back else "additive"
    return "additive" if strategy == "fed-dp" else "tables"
