"""BIF, Hugin's NET and GeNIe's XDSL, for a network whose names and labels are plain identifiers."""

from graphlib import TopologicalSorter
from itertools import product

from fedcd.study.network import BayesNet


def _rows(network: BayesNet, child: int, separator: str = " ") -> list[str]:
    """A line for each configuration of the parents, the last parent changing fastest."""
    table = network.tables[child]
    return [separator.join(map(repr, row)) for row in table.reshape(-1, table.shape[-1]).tolist()]


def bif(network: BayesNet) -> str:
    lines = ["network fedcd {", "}"]
    for name, levels in zip(network.names, network.levels, strict=True):
        declared = f"  type discrete [ {len(levels)} ] {{ {', '.join(levels)} }};"
        lines += [f"variable {name} {{", declared, "}"]
    for child, (name, parents) in enumerate(zip(network.names, network.parents, strict=True)):
        given = f" | {', '.join(network.names[p] for p in parents)}" if parents else ""
        lines.append(f"probability ( {name}{given} ) {{")
        configurations = product(*(network.levels[p] for p in parents))
        for levels, row in zip(configurations, _rows(network, child, ", "), strict=True):
            lines.append(f"  ({', '.join(levels)}) {row};" if parents else f"  table {row};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def net(network: BayesNet) -> str:
    lines = ["net {", '  name = "fedcd";', "}"]
    for name, levels in zip(network.names, network.levels, strict=True):
        states = " ".join(f'"{level}"' for level in levels)
        lines += [f"node {name} {{", f"  states = ({states});", "}"]
    for child, (name, parents) in enumerate(zip(network.names, network.parents, strict=True)):
        given = f" | {' '.join(network.names[p] for p in parents)}" if parents else ""
        nested = [f"({row})" for row in _rows(network, child)]
        for parent in reversed(parents):
            size = len(network.levels[parent])
            groups = (nested[start : start + size] for start in range(0, len(nested), size))
            nested = ["(" + "\n    ".join(group) + ")" for group in groups]
        lines += [f"potential ({name}{given}) {{", f"  data = {nested[0]};", "}"]
    return "\n".join(lines) + "\n"


def xdsl(network: BayesNet) -> str:
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<smile version="1.0" id="fedcd">']
    lines.append("  <nodes>")
    # The format wants parents before their children.
    order = list(TopologicalSorter(dict(enumerate(network.parents))).static_order())
    for child in order:
        lines.append(f'    <cpt id="{network.names[child]}">')
        lines += [f'      <state id="{level}" />' for level in network.levels[child]]
        if parents := [network.names[p] for p in network.parents[child]]:
            lines += _xdsl_parents(parents)
        lines.append(f"      <probabilities>{' '.join(_rows(network, child))}</probabilities>")
        lines.append("    </cpt>")
    lines += ["  </nodes>", "  <extensions>", '    <genie version="1.0" name="fedcd">']
    depth: dict[int, int] = {}
    for child in order:
        depth[child] = max((depth[p] + 1 for p in network.parents[child]), default=0)
        left, top = 150 * list(depth.values()).count(depth[child]) - 130, 100 * depth[child] + 20
        lines += [
            f'      <node id="{network.names[child]}">',
            f"        <name>{network.names[child]}</name>",
            '        <interior color="e5f6f7" />',
            '        <outline color="000080" />',
            '        <font color="000000" name="Arial" size="8" />',
            f"        <position>{left} {top} {left + 120} {top + 40}</position>",
            "      </node>",
        ]
    return "\n".join([*lines, "    </genie>", "  </extensions>", "</smile>", ""])


def _xdsl_parents(parents: list[str]) -> list[str]:
    """In XDSL the last parent changes fastest, but pyAgrum (2.3 to 3.3) takes the first to.

    So the parents are also listed backwards, inside a processing instruction. An XML parser skips
    all of it. pyAgrum's parser ends it at the first `>`, and then reads that list first.
    """
    backwards = f"      <?pyagrum ><parents>{' '.join(reversed(parents))}</parents><?end ?>"
    return [backwards] * (len(parents) > 1) + [f"      <parents>{' '.join(parents)}</parents>"]
