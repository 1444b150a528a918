"""Ask a result about a variable: once for given findings, or for each row of a table."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedcd.data.cells import select
from fedcd.data.reading import read_table
from fedcd.data.reading.table import Table
from fedcd.data.scoring import encode_rows
from fedcd.model import support
from fedcd.model.counterfactuals import counterfactual_bounds
from fedcd.model.directions import deciding_edges, descendants
from fedcd.model.result import Result
from fedcd.model.simulation import Simulation
from fedcd.model.vocabulary import Evidence, Vocabulary, far_beyond_cuts, find
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet, Probabilities
from fedcd.study.notices import Notice, warning
from fedcd.study.schema import MISSING, Variable
from fedcd.study.text import counted, listing, name_key, quoted, toml_array

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"
Mode = Literal["estimate", "interval", "counterfactual"]


@dataclass(frozen=True)
class Answer:
    question: str
    figures: dict[str, dict[str, float]]
    """For each level or quantile, its `estimate`, its `low` and `high`, or all three."""
    notices: list[Notice]

    def plain(self) -> dict[str, float] | dict[str, dict[str, float]]:
        """The figures, with each bare estimate as a number."""
        if any("low" in values for values in self.figures.values()):
            return self.figures
        return {key: values["estimate"] for key, values in self.figures.items()}


@dataclass(frozen=True)
class Scored:
    table: Table
    target: Variable
    probabilities: Probabilities
    notices: list[Notice]


def mode_of(interval: bool, counterfactual: bool) -> Mode:
    if interval and counterfactual:
        raise InputError("A counterfactual has bounds and no interval. Ask for one of the two.")
    return "interval" if interval else "counterfactual" if counterfactual else "estimate"


class FittedModel:
    """A result, ready for questions."""

    def __init__(self, result: Result) -> None:
        self.result, self.words = result, Vocabulary(result)

    def answer(self, name: str, given: Evidence, do: Evidence, mode: Mode = "estimate") -> Answer:
        words, counterfactual = self.words, mode == "counterfactual"
        target, seen, held = words.target(name), words.values(given), words.values(do)
        if counterfactual and not held:
            raise InputError("A counterfactual needs --do, to say what would have been different.")
        roles = [target, *held, *(() if counterfactual else seen)]
        if twice := [place for place in roles if roles.count(place) > 1]:
            raise InputError(
                f"The query names {words.names[twice[0]]!r} twice. Give each variable one role, or "
                "use --counterfactual to ask what would have happened instead."
            )
        notices = [*words.implausible(given), *words.implausible(do)]
        notices += self._graph_notices(target, seen, held)
        if self.result.equations is None:
            levels = [{v: int(level) for v, level in values.items()} for values in (seen, held)]
            figures = self._from_tables(target, levels[0], levels[1], mode, notices)
        elif mode == "interval":
            raise InputError(
                "The result holds no errors for its equations, so it gives no interval. "
                "`fedcd effect` estimates an effect with one."
            )
        else:
            simulation = Simulation(self.result, words, {target, *seen, *held})
            answers = simulation.answer(target, seen, held, counterfactual)
            keys = ("low", "high") if counterfactual else ("estimate",)
            figures = {label: dict.fromkeys(keys, value) for label, value in answers.items()}
            notices += simulation.notices
        return Answer(self._question(target, seen, held, counterfactual), figures, notices)

    def _question(
        self,
        target: int,
        seen: Mapping[int, float],
        held: Mapping[int, float],
        counterfactual: bool,
    ) -> str:
        done, known = (
            [self.words.term(*item) for item in values.items()] for values in (held, seen)
        )
        subject = self.words.names[target] + f" had it been {', '.join(done)}" * counterfactual
        terms = known if counterfactual else [*(f"do({term})" for term in done), *known]
        question = f"{subject}{' | ' * bool(terms)}{', '.join(terms)}"
        return question if self.words.schema[target].continuous else f"P({question})"

    def _from_tables(
        self,
        target: int,
        seen: dict[int, int],
        held: dict[int, int],
        mode: Mode,
        notices: list[Notice],
    ) -> dict[str, dict[str, float]]:
        network = self.result.network()
        counts, supposed = support.stored_counts(self.result, network), network.intervene(held)
        codes = network.rows_with(seen | held)
        codes[target] = MISSING

        def estimate(drawn: BayesNet) -> Floats:
            return np.asarray(drawn.posterior(target, codes)[0])

        if mode == "counterfactual":
            low, high = counterfactual_bounds(network, target, seen, held)
            columns = {"low": low, "high": high}
        else:
            columns = {"estimate": estimate(supposed)}
        if np.isnan(list(columns.values())).any():
            raise InputError("The model gives these findings a probability of 0. Leave one out.")
        if mode == "interval":
            used = support.tables_used(supposed, target, seen | held)
            drawn = {child: counts[child] for child in used}
            columns["low"], columns["high"] = support.posterior_interval(supposed, drawn, estimate)
        doubts = list(support.support_notices(supposed, counts, target, codes))
        if mode == "counterfactual":
            real = network.rows_with({v: level for v, level in seen.items() if v != target})
            doubts += support.support_notices(network, counts, target, real)
        notices += dict.fromkeys(doubts)
        return {
            level: {key: float(column[k]) for key, column in columns.items()}
            for k, level in enumerate(network.levels[target])
        }

    def _graph_notices(
        self, target: int, seen: Mapping[int, float], held: Mapping[int, float]
    ) -> Iterator[Notice]:
        names, edges = self.words.names, self.result.edges
        done = [names[v] for v in held]
        asked = list(dict.fromkeys(names[v] for v in (target, *seen) if v not in held))
        if deciding := deciding_edges(edges, done, asked):
            # At the intervention, a direction decides what is adjusted for, and so the answer.
            if first := [[e.source, e.target] for e in deciding if {e.source, e.target} & {*done}]:
                pairs = f"[{', '.join(map(toml_array, first))}]"
                raise InputError(
                    f"The effect depends on which way {listing(map(' -- '.join, first))} runs, and "
                    "the data do not settle that. Learn again with tiers that do, or with this "
                    f"under [knowledge], each cause first: `required = {pairs}`."
                )
            arrows = listing(f"{edge.source} -> {edge.target}" for edge in deciding)
            yield warning(
                "unsure-direction",
                f"This effect {'depends' if len(asked) == 1 else 'may depend'} on a direction "
                f"that the data do not settle: {arrows}. The answer takes it as it is written "
                "here. If you know the direction, add it to the study's [knowledge] and learn "
                "again.",
            )
        for pair in self.result.hidden_pairs:
            if not pair.isdisjoint(done):
                yield warning(
                    "hidden-cause",
                    f"{' and '.join(map(repr, sorted(pair)))} show signs of a hidden common "
                    "cause, for which this answer cannot adjust.",
                    *sorted(pair),
                )
        if idle := [name for name in done if names[target] not in descendants(edges, [name])]:
            yield warning(
                "no-path",
                f"The graph has no path from {quoted(idle)} to {names[target]!r}, "
                "so the answer shows no effect. That is no evidence that there is none, as a "
                "search misses modest effects. `fedcd effect` estimates one with its interval.",
                *idle,
            )

    def score(self, data: Data, name: str, site: str | None) -> Scored:
        network, study, schema = self.result.network(), self.words.study, self.words.schema
        target = self.words.target(name)
        if site is not None:
            site = find("site", site, list(dict.fromkeys([*self.result.sites, *study.sites])))
        elif isinstance(data, str | os.PathLike):
            site = Path(data).stem
        table = read_table(data, study.file_options(site or ""))
        codes, absent = encode_rows(table, study, schema, target, site or "")
        notices = list(table.notices)
        if study.site_variable and (place := self.words.place(study.site_variable)) in absent:
            absent.remove(place)
            if (level := self.words.level(schema[place], site or "")) is not None:
                codes[place] = level
            else:
                notices.append(
                    warning(
                        "unknown-site",
                        f"{schema[place].name!r} counts as missing. If the rows are from one of "
                        "the model's sites, name it with --site (`site` in Python).",
                        schema[place].name,
                    )
                )
        if absent:
            notices.append(
                warning(
                    "absent-columns",
                    f"{table.origin} has no column for {listing(schema[v].name for v in absent)}, "
                    "so every row counts as missing there.",
                )
            )
        notices += self._implausible_cells(table, target, site or "")
        counts = support.stored_counts(self.result, network)
        patients = np.rint(support.least_support(network, counts, target, codes))
        for rows, who in (
            (patients == 0, "No patient"),
            ((patients > 0) & (patients < support.FEW_PATIENTS), "Few patients"),
        ):
            if rows.any():
                notices.append(
                    warning(
                        "few-patients",
                        f"{who} in the model's tables had the values of {_rows(table, rows)}. Each "
                        "such prediction borrows from other patients, so it may be far off.",
                    )
                )
        return Scored(table, schema[target], network.posterior(target, codes), notices)

    def _implausible_cells(self, table: Table, target: int, site: str) -> Iterator[Notice]:
        columns, _ = select(table, self.words.study, site=site)
        for place, variable in enumerate(self.words.schema):
            cells = columns.get(name_key(variable.name))
            if cells and variable.cuts and place != target:
                far = far_beyond_cuts(variable, cells.numbers()).take(cells.column.index)
                if far.any():
                    yield warning(
                        "far-value",
                        f"{variable.name!r} is far from the cuts of its bins in "
                        f"{_rows(table, far)}. Check the numbers and their unit.",
                        variable.name,
                    )


def _rows(table: Table, chosen: NDArray[np.bool_]) -> str:
    return f"{counted(int(chosen.sum()), 'row')} ({listing(table.lines[chosen])})"
