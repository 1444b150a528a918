"""A result in the formats of other tools."""

from fedcd.model.result import Result
from fedcd.report.exports.graphs import dagitty, dot, graphml
from fedcd.report.exports.identifiers import identifiers, names_json, with_identifiers
from fedcd.report.exports.networks import bif, net, xdsl
from fedcd.study.errors import InputError

_GRAPHS = {"graph.dot": dot, "graph.graphml": graphml, "graph.dagitty": dagitty}
_NETWORKS = {"model.bif": bif, "model.net": net, "model.xdsl": xdsl}
_NAMES = "names.json"
_COMMENTS = {"model.bif": "// {}\n", "model.net": "% {}\n", "model.xdsl": "<!-- {} -->\n"}

EXPORT_FILES = (*_GRAPHS, *_NETWORKS, _NAMES)


def export_files(result: Result) -> dict[str, bytes]:
    """The content of each file. A result without conditional tables gets the graphs alone."""
    ids = dict(zip(result.variables, identifiers(result.variables), strict=True))
    texts = {file: write(ids, result.edges) for file, write in _GRAPHS.items()}
    try:
        network = result.network()
    except InputError:
        texts[_NAMES] = names_json(ids, {})
    else:
        plain = with_identifiers(network, ids)
        texts |= {file: write(plain) for file, write in _NETWORKS.items()}
        # In a table every edge is an arrow, so these formats can only name those that are not.
        doubts = {
            "These may point either way": [edge for edge in result.edges if not edge.oriented],
            "These may be no link at all": [edge for edge in result.edges if edge.doubtful],
        }
        for doubt, edges in doubts.items():
            if named := ", ".join(f"{ids[edge.source]} to {ids[edge.target]}" for edge in edges):
                for file, comment in _COMMENTS.items():
                    texts[file] += comment.format(f"{doubt}: {named}")
        texts[_NAMES] = names_json(ids, dict(zip(network.names, network.levels, strict=True)))
    return {file: text.encode() for file, text in texts.items()}
