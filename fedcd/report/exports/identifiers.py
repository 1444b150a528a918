"""Plain stand-ins for the names and labels that a format cannot hold.

BIF, NET and XDSL have no way of quoting that their readers share. So a stand-in is ASCII letters,
digits and underscores, and names.json says what each one stands for.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fedcd.study.network import BayesNet, Probabilities

NAMES_FORMAT = 1

_KEYWORDS = {
    *("network", "variable", "probability", "property", "type", "discrete", "default", "table"),
    *("net", "node", "potential", "data", "states", "label", "name", "position", "experience"),
    *("graph", "digraph", "edge", "dag", "pdag", "mag", "pag", "bb"),
}
_SIGNS = (
    (r"<=|≤", " le "),
    (r">=|≥", " ge "),
    (r"<", " lt "),
    (r">", " gt "),
    (r"\+", " plus "),
    (r"(?<![^ ])-|-$", " minus "),
    (r"%", " pct "),
)
_BIN = re.compile(r"([(\[])(\S+), (\S+)([)\]])")
_LONGEST = 60


def identifiers(names: Sequence[str]) -> list[str]:
    """For variables."""
    return _distinct(names, _plain_name)


def _plain_name(name: str) -> str:
    # pgmpy takes `table` or `default` before a digit or an `e` for the start of a table in BIF.
    # In NET it takes `node x` for a declaration, even at the end of a name such as `lymph_node`.
    return re.sub(r"(table|default)(?=[\deE])|node$", r"\g<0>_", _plain(name, "v"))


def level_identifiers(labels: Sequence[str]) -> list[str]:
    """At least two, as pyAgrum refuses a variable with fewer."""
    return _distinct([*(labels or ["unobserved"]), *["unused"] * (len(labels) < 2)], _plain_label)


def _plain_label(label: str) -> str:
    if re.fullmatch(r"0|[1-9][0-9]{0,8}", label):
        return label
    if interval := _BIN.fullmatch(label):
        opening, low, high, closing = interval.groups()
        above = "" if low == "-inf" else f"{'gt' if opening == '(' else 'ge'} {low}"
        below = "" if high == "inf" else f"{'lt' if closing == ')' else 'le'} {high}"
        label = f"{above} {below}"
    return _plain(label, "s")


def _plain(text: str, prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", text, re.ASCII):
        for sign, word in _SIGNS:
            text = re.sub(sign, word, text)
        letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        text = "_".join(re.findall(r"[A-Za-z0-9]+", "".join(letters)))[:_LONGEST]
    if not text[:1].isalpha():
        text = prefix + text
    return f"{text}_" if text in _KEYWORDS else text


def _distinct(texts: Sequence[str], plain: Callable[[str], str]) -> list[str]:
    """Number the stand-ins that clash, in any letter case. A text that is plain stays as it is."""
    stand_ins, taken = [plain(text) for text in texts], set()
    for place in sorted(range(len(texts)), key=lambda place: stand_ins[place] != texts[place]):
        stem, number = stand_ins[place], 1
        while stand_ins[place].lower() in taken:
            number += 1
            stand_ins[place] = f"{stem}_{number}"
        taken.add(stand_ins[place].lower())
    return stand_ins


def with_identifiers(network: BayesNet, ids: Mapping[str, str]) -> BayesNet:
    levels = tuple(tuple(level_identifiers(labels)) for labels in network.levels)
    names, tables = tuple(ids[name] for name in network.names), tuple(map(_padded, network.tables))
    return BayesNet(names, levels, network.parents, tables)


def _padded(table: Probabilities) -> Probabilities:
    """The table, with a second level of probability 0 for each variable that has only one."""
    *parents, child = ((0, int(size == 1)) for size in table.shape)
    repeated = np.pad(table, [*parents, (0, 0)], "edge")
    return np.pad(repeated, [*[(0, 0)] * len(parents), child])


def names_json(ids: Mapping[str, str], levels: Mapping[str, Sequence[str]]) -> str:
    variables = {}
    for name, identifier in ids.items():
        labels = levels.get(name, ())
        stand_ins = dict(zip(level_identifiers(labels), labels, strict=False))
        variables[identifier] = {"name": name, "levels": stand_ins}
    return json.dumps({"format_version": NAMES_FORMAT, "variables": variables}, indent=2) + "\n"
