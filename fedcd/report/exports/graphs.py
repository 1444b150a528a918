"""DOT, GraphML and dagitty. A name that a format cannot hold gets its stand-in."""

import json
import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fedcd.model.edge import Edge

_UNPRINTABLE = r"\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff"
_NMTOKEN = r"[A-Za-z0-9._:\-\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u00ff\u4e00-\u9fa5]+"
"""The ids that GraphML allows, limited to the letters on which all editions of XML agree."""


def _node_ids(ids: Mapping[str, str], holds: str) -> dict[str, str]:
    """A name that clashes with no stand-in, and that the pattern `holds`, is its own id."""
    stand_ins = set(ids.values())
    return {
        name: name if re.fullmatch(holds, name) and name not in stand_ins else identifier
        for name, identifier in ids.items()
    }


def _shown(name: str) -> str:
    return re.sub(f"[{_UNPRINTABLE}]", "\N{REPLACEMENT CHARACTER}", name)


def _measures(edge: Edge) -> dict[str, bool | float | str]:
    """All that is known of an edge beside its ends. `arrow` is there for every result."""
    known = {**edge.to_dict(), "arrow": edge.directed}
    return {k: value for k, value in known.items() if k not in ("from", "to") and value is not None}


def _text(value: bool | float | str) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def dot(ids: Mapping[str, str], edges: Sequence[Edge]) -> str:
    # An id cannot end in a backslash, Graphviz keeps `%` for itself, and a colon may start a port.
    nodes = _node_ids(ids, rf'(?!%)[^{_UNPRINTABLE}\\":]+')
    lines = ["digraph fedcd {"]
    for name, node in nodes.items():
        label = _shown(name).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        lines.append(f'  "{node}" [label="{label}"];')
    for edge in edges:
        marks = [f'{key}="{_text(value)}"' for key, value in _measures(edge).items()]
        if edge.doubtful:
            marks += ["style=dotted", "color=gray50", "dir=none"]
        elif not edge.directed:
            marks += ["style=dashed", "dir=none"]
        elif edge.by_knowledge:
            marks += ["arrowhead=empty"]
        lines.append(f'  "{nodes[edge.source]}" -> "{nodes[edge.target]}" [{", ".join(marks)}];')
    return "\n".join([*lines, "}", ""])


def graphml(ids: Mapping[str, str], edges: Sequence[Edge]) -> str:
    nodes = _node_ids(ids, _NMTOKEN)
    root = Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    keys = {"label": ("node", "string")} | {
        key: ("edge", {bool: "boolean", str: "string"}.get(type(value), "double"))
        for edge in edges
        for key, value in _measures(edge).items()
    }
    for key, (owner, kind) in keys.items():
        SubElement(root, "key", {"id": key, "for": owner, "attr.name": key, "attr.type": kind})
    graph = SubElement(root, "graph", edgedefault="directed")
    for name, node in nodes.items():
        SubElement(SubElement(graph, "node", id=node), "data", key="label").text = _shown(name)
    for edge in edges:
        element = SubElement(graph, "edge", source=nodes[edge.source], target=nodes[edge.target])
        for key, value in _measures(edge).items():
            SubElement(element, "data", key=key).text = _text(value)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def dagitty(ids: Mapping[str, str], edges: Sequence[Edge]) -> str:
    """Stand-ins throughout, as dagitty turns names into terms of R formulas."""
    unsure = [edge for edge in edges if edge.arrow is False and not edge.oriented]
    links = [
        f"{ids[edge.source]} {'--' if edge in unsure else '->'} {ids[edge.target]}"
        for edge in edges
    ]
    kind = "pdag" if unsure else "dag"
    return "\n".join([f"{kind} {{", *ids.values(), *links, "}", ""])
