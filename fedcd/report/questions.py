"""The public functions that put a question to a result."""

import os
import warnings
from typing import TYPE_CHECKING, TypeAlias

from fedcd.model.inference import Data, Findings, Model
from fedcd.report.result import Result, record_of

if TYPE_CHECKING:
    import pandas as pd

ResultSource: TypeAlias = Result | str | os.PathLike[str]


def query(
    result: ResultSource,
    target: str,
    *,
    given: Findings | None = None,
    do: Findings | None = None,
) -> dict[str, float]:
    """The probability of each level of `target`, computed exactly from the fitted tables.

    Args:
        result: A result, or the folder that it was saved in.
        target: The variable to ask about.
        given: What was observed. A value is a level, a code that the study recodes, or for a
            binned variable a number.
        do: What is set by intervention, in the same form.

    Raises:
        InputError: A name or a value is wrong, or the result has no tables.

    Warns:
        UserWarning: The effect of the intervention depends on an unsettled direction.
    """
    answer = Model(record_of(result)).answer(target, given or {}, do or {})
    for notice in answer.notices:
        warnings.warn(notice, stacklevel=2)
    return answer.probabilities


def predict(
    result: ResultSource, data: Data, target: str, *, site: str | None = None
) -> "pd.DataFrame":
    """The probability of each level of `target` in each row, given the row's other cells.

    Args:
        result: A result, or the folder that it was saved in.
        data: A DataFrame or a path. It is read with the result's own study, bins and levels.
        target: The variable to predict. Its own column, if there is one, is not used.
        site: The site that the rows are from, if the study has a site variable or a `[sites]`
            table. A file's name is the default.

    Returns:
        A column for each level. The index is the DataFrame's, or the line numbers in the file.

    Raises:
        InputError: A name or a value is wrong, or the result has no tables.

    Warns:
        UserWarning: The table lacks some variables, or the reader left something out.
    """
    import pandas as pd

    scored = Model(record_of(result)).score(data, target, site)
    for notice in scored.notices:
        warnings.warn(notice, stacklevel=2)
    index = (
        data.index if isinstance(data, pd.DataFrame) else pd.Index(scored.table.lines, name="row")
    )
    return pd.DataFrame(scored.probabilities, index, list(scored.target.levels))
