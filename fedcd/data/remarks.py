"""What is worth saying about a site's values: likely codes for missing, recodes and gaps."""

from collections.abc import Sequence

import numpy as np

from fedcd.data.cells import Cells
from fedcd.study.missing_codes import missing_numbers, missing_words
from fedcd.study.notices import Notice, likely_missing, note
from fedcd.study.text import as_number, label_key, listing, number_text, quoted

_LEAST_EXPECTED_OVERLAP = 5
"""Where chance would give fewer shared rows than this, having none is not remarkable."""
_MOST_NAMED = 4


def value_notices(variables: Sequence[Cells], least: int = 1) -> list[Notice]:
    """Notices on these variables. Each rests on `least` rows or more."""
    notices = [notice for cells in variables for notice in sentinel_notice(cells, least)]
    return sorted(notices, key=str) + study_notices(variables, least)


def study_notices(variables: Sequence[Cells], least: int = 1) -> list[Notice]:
    """What the study's recodes and ranges did to the values."""
    return _recoded_labels(variables, least) + _ranges(variables, least)


def _ranges(variables: Sequence[Cells], least: int) -> list[Notice]:
    """A site that hides small counts says the same whether or not any value lay outside."""
    names = [c.name for c in variables if c.spec.range and (c.rows_out_of_range or least > 1)]
    counts = [f"{c.rows_out_of_range:,} of {c.name!r}" for c in variables if c.rows_out_of_range]
    which = listing(counts) if least == 1 else f"any that there may be of {quoted(names)}"
    text = f"Values outside the study's `range` are read as missing: {which}."
    return [note("out-of-range", text, *names)] if names else []


def sentinel_notice(cells: Cells, least: int = 1) -> list[Notice]:
    codes = [code for code in likely_sentinels(cells) if _rows_with(cells, code) >= least]
    return [likely_missing({cells.name: codes})] if codes else []


def likely_sentinels(cells: Cells) -> list[str]:
    """The customary codes for missing that occur here, and lie apart from the other values."""
    if cells.spec.levels is not None:
        return []
    numbers = [] if cells.spec.range else missing_numbers(cells.sorted_numbers)
    return [*missing_words(set(map(label_key, cells.word_counts))), *map(number_text, numbers)]


def _rows_with(cells: Cells, code: str) -> int:
    if (number := as_number(code)) is not None:
        return int(cells.counts[cells.as_numbers == number].sum())
    return sum(rows for label, rows in cells.words() if label_key(label) == code)


def _recoded_labels(variables: Sequence[Cells], least: int) -> list[Notice]:
    remedy = "A `recode` under [sites.NAME.variables.VARIABLE] holds for one site alone."
    overruled = [cells.name for cells in variables if cells.rows_kept_by_label >= least]
    by_code = [cells.name for cells in variables if cells.rows_recoded_by_code >= least]
    notices = []
    if overruled:
        text = (
            f"In {quoted(overruled)}, the study's `recode` contradicts the file's value labels, "
            f"and the labels were kept. {remedy}"
        )
        notices.append(note("labels-overrule-recode", text, *overruled))
    if by_code:
        text = (
            f"In {quoted(by_code)}, the study's `recode` went by the codes behind the file's "
            f"value labels. {remedy}"
        )
        notices.append(note("recoded-by-code", text, *by_code))
    return notices


def never_together(variables: Sequence[Cells], least: int) -> list[Notice]:
    """A notice on variables that both have values, but never on one row.

    It goes by the cells as the file has them. Otherwise a study could call all but one value
    missing, and learn from the notice which values occur together.
    """
    filled = {cells.name: cells.filled for cells in variables}
    counts = {name: np.count_nonzero(rows) for name, rows in filled.items() if not rows.all()}
    bits = np.array([np.packbits(filled[name]) for name in counts])
    sizes, names = np.array(list(counts.values())), list(counts)
    apart: dict[str, list[str]] = {}
    for place, name in enumerate(names):
        rows = len(filled[name])
        if 2 * sizes[place] > rows:
            continue  # Of two variables that avoid each other, one fills half of the rows at most.
        expected = sizes[place] * sizes / rows
        shared = np.bitwise_count(bits & bits[place]).sum(axis=1)
        avoided = (shared < least) & (expected >= _LEAST_EXPECTED_OVERLAP * least)
        others = [names[at] for at in np.flatnonzero(avoided) if names[at] not in apart]
        if others:
            apart[name] = others
    if not apart:
        return []
    pairs = (f"{name!r} with {quoted(others, _MOST_NAMED)}" for name, others in apart.items())
    shown = list(pairs)
    more = f"; and {len(shown) - _MOST_NAMED} more" * (len(shown) > _MOST_NAMED)
    how = "never share a row" if least == 1 else f"share fewer than {least} rows"
    text = (
        f"Some variables {how} here, so this site has no evidence of an edge between them: "
        f"{'; '.join(shown[:_MOST_NAMED])}{more}."
    )
    involved = dict.fromkeys(name for one, others in apart.items() for name in (one, *others))
    return [note("never-together", text, *involved)]
