"""The public functions that put a question to a result."""

import os
import warnings
from typing import TYPE_CHECKING, Any, TypeAlias

from fedcd.model.inference import Data, FittedModel, mode_of
from fedcd.model.result import Result
from fedcd.model.vocabulary import Evidence

if TYPE_CHECKING:
    import pandas as pd

ResultSource: TypeAlias = Result | str | os.PathLike[str]


def query(
    result: ResultSource,
    target: str,
    *,
    given: Evidence | None = None,
    do: Evidence | None = None,
    interval: bool = False,
    counterfactual: bool = False,
) -> dict[str, Any]:
    """The probability of each level of `target`.

    A result with tables answers exactly. One with equations answers by simulation, and gives the
    median and the quartiles of a numeric target.

    Args:
        result: A result, or the folder that it was saved in.
        target: The variable to ask about.
        given: What was observed. A value is a level, a code that the study recodes, or for a
            numeric variable a number.
        do: What is set by intervention, in the same form.
        interval: Give each level its `estimate`, and the `low` and `high` of a 95% interval.
        counterfactual: Ask what would have happened under `do` to patients of whom `given` is
            known. That may include the target and the treatment. Each level gets the bounds `low`
            and `high`, which are equal where the model identifies the answer.

    Raises:
        InputError: A name or a value is wrong, or the result has no fitted model.

    Warns:
        UserWarning: Few patients support the answer, a number is implausible, or the effect of the
            intervention has no path or depends on an unsure direction.
    """
    mode = mode_of(interval, counterfactual)
    answer = FittedModel(Result.of(result)).answer(target, given or {}, do or {}, mode)
    for notice in answer.notices:
        warnings.warn(notice.text, stacklevel=2)
    return answer.plain()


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
        UserWarning: The table lacks some variables, the reader left something out, or few patients
            support some rows.
    """
    import pandas as pd

    scored = FittedModel(Result.of(result)).score(data, target, site)
    for notice in scored.notices:
        warnings.warn(notice.text, stacklevel=2)
    index = (
        data.index if isinstance(data, pd.DataFrame) else pd.Index(scored.table.lines, name="row")
    )
    return pd.DataFrame(scored.probabilities, index, list(scored.target.levels))
