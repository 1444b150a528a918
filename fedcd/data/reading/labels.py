"""Put the value labels of SPSS, Stata and SAS in place of their codes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from fedcd.data.reading.cells import cell_text, is_numeral, strip
from fedcd.data.reading.table import Column
from fedcd.study.text import label_key

_MANY_VALUES = 10
"""A code list may lack labels for a few codes, but not for more than this."""


def labels_in_use(column: Column, declared: Mapping[object, object]) -> dict[str, str]:
    """The label of each code that occurs in the column."""
    if not declared:
        return {}
    labels = {strip(cell_text(code)): strip(cell_text(label)) for code, label in declared.items()}
    # A label that two codes share would merge them. Looking at all labels keeps sites alike.
    uses = Counter(map(label_key, labels.values()))
    uses.update(label_key(value) for value in column.values if not labels.get(value))
    return {
        code: label if uses[label_key(label)] == 1 else f"{label} ({code})"
        for code in column.values
        if code and (label := labels.get(code))
    }


def is_measurement(column: Column, labels: Mapping[str, str]) -> bool:
    """Whether the labels only mark a few points on a numeric scale."""
    unlabelled = sum(is_numeral(value) for value in column.values if value not in labels)
    return unlabelled > max(_MANY_VALUES, 2 * len(labels))


def labelled(column: Column, labels: Mapping[str, str]) -> Column:
    values = tuple(labels.get(value, value) for value in column.values)
    return replace(column, values=values, codes={label: code for code, label in labels.items()})
