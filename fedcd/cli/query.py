"""`fedcd query` and `fedcd predict`."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedcd.cli.running import say
from fedcd.deployment.progress import never_silent
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice
from fedcd.study.text import counted, name_key, printable

_RESULT = Argument(help="A result folder, or its result.json.")


def query(
    result: Annotated[Path, _RESULT],
    target: Annotated[str, Option(help="The variable to ask about.")],
    given: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An observation. Repeat for several.")
    ] = None,
    do: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An intervention. Repeat for several.")
    ] = None,
    interval: Annotated[bool, Option("--interval", help="Add 95% intervals.")] = False,
    counterfactual: Annotated[
        bool,
        Option(
            "--counterfactual", help="Take --given as what happened, and --do as instead of it."
        ),
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print {level: probability}.")] = False,
) -> None:
    """Give the probabilities of a variable, after observations or interventions."""
    from fedcd.model.inference import FittedModel, mode_of
    from fedcd.model.result import Result

    model = FittedModel(Result.load(result))
    seen, held = (_named_values(pairs or (), model.words.names) for pairs in (given, do))
    answer = model.answer(target, seen, held, mode_of(interval, counterfactual))
    _note(answer.notices)
    if as_json:
        print(json.dumps(answer.plain()))
    else:
        width = max(map(len, answer.figures))
        lines = [
            f"  {level:{width}}  {_figures(figures)}" for level, figures in answer.figures.items()
        ]
        print(printable("\n".join([answer.question, *lines])))


def _figures(figures: Mapping[str, float]) -> str:
    texts = {key: f"{value:.4f}" for key, value in figures.items()}
    ends = " to ".join(dict.fromkeys(texts[key] for key in ("low", "high") if key in texts))
    if "estimate" not in texts:
        return ends
    return texts["estimate"] + f"  (95% interval {ends})" * bool(ends)


def _named_values(pairs: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Names and levels may hold `=` too, so a pair is cut after the longest name that fits."""
    keys, values = set(map(name_key, names)), {}
    for pair in pairs:
        cuts = [place for place, sign in enumerate(pair) if sign == "="]
        if not cuts:
            raise InputError(f"{pair!r} has no value. Write NAME=VALUE.")
        cut = max((cut for cut in cuts if name_key(pair[:cut]) in keys), default=cuts[0])
        if pair[:cut] in values:
            raise InputError(f"The query names {pair[:cut]!r} twice. Give it one value.")
        values[pair[:cut]] = pair[cut + 1 :]
    return values


def predict(
    result: Annotated[Path, _RESULT],
    file: Annotated[Path, Argument(help="The rows to score. They may have holes.")],
    target: Annotated[str, Option(help="The variable to predict.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    keep: Annotated[
        list[str] | None, Option(help="A column to copy, such as an id. Repeat for several.")
    ] = None,
    site: Annotated[
        str | None, Option(help="The site that the rows are from. [default: the file's name]")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier file.")] = False,
) -> None:
    """Score a site's own rows, on this machine alone."""
    from fedcd.model.inference import FittedModel
    from fedcd.model.result import Result
    from fedcd.report.predictions import check_destination, write_predictions

    check_destination(out, overwrite, (file, result, result / "result.json"))
    try:
        with never_silent(say, "") as tell:
            tell(f"Scoring the rows of {file}")
            scored = FittedModel(Result.load(result)).score(file, target, site)
    except InputError as error:
        raise InputError("\n    ".join([str(error), *error.private.splitlines()])) from None
    write_predictions(out, scored, keep or ())
    _note(scored.notices)
    print(printable(f"Scored {counted(scored.table.rows, 'row')}\nSaved in {out}"))


def _note(notices: Iterable[Notice]) -> None:
    for notice in notices:
        print(printable(f"Warning: {notice.text}"), file=sys.stderr)
