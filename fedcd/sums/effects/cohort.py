"""The patients of a site who take part in one comparison, as the columns of the models."""

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.study.errors import InputError
from fedcd.sums.effects.missingness import CompleteCaseWeights, Flags
from fedcd.sums.effects.requests import OUTCOME, TIME, TREATMENT, AboutEffect, Modelled
from fedcd.sums.terms import Term, values
from fedcd.sums.view import View

_HOLES_A_COLUMN = 10
"""With fewer holes than this for each column, their chance is modelled by straight lines."""


def in_either_arm(view: View, request: AboutEffect) -> Floats2:
    """A row for each variable, with the treatment and any event as 0 or 1, and NaN for missing.

    Patients in a third arm are left out. Those whose arm is not known stay.
    """
    found, asked = values(view, request.variables), request.question
    arms = found[TREATMENT]
    found = found[:, np.isnan(arms) | (arms == asked.control) | (arms == asked.treated)]
    for place, level in ((TREATMENT, asked.treated), (OUTCOME, asked.event)):
        if level is not None:
            found[place] = np.where(np.isnan(found[place]), np.nan, found[place] == level)
    if asked.horizon is not None:
        if (found[TIME] < 0).any():
            raise InputError(
                f"{view.data.table.origin}, column {request.variables[TIME].name!r}: a time is "
                "negative. Correct the file, or list the code under `missing` in the study file."
            )
        found[[OUTCOME, TIME]] += 0 * found[[TIME, OUTCOME]]  # Neither is of use without the other.
    return found


def _straight(term: Term, row: Floats) -> Floats2:
    return term.columns(row)[: term.straight]


def _bent(term: Term, row: Floats) -> Floats2:
    return term.columns(row)[term.straight :]


class Cohort:
    """The complete rows, weighted to stand for all. It is empty unless they hold both arms."""

    def __init__(self, view: View, request: Modelled) -> None:
        self._design, self._kind = request.design, request.question.kind
        found, terms = in_either_arm(view, request), request.design.covariates
        holes = np.isnan(found[[TREATMENT, OUTCOME, *(term.variable for term in terms)]])
        if len(np.unique(found[TREATMENT, ~holes.any(axis=0)])) < 2:
            found, holes = found[:, :0], holes[:, :0]
        self.patients = found.shape[1]
        slot = f"missingness of {[term.variable for term in terms]}"
        key = [*request.variables, request.question, request.design]
        self.missingness = CompleteCaseWeights(
            holes, lambda: self._predictors(found, holes), lambda fit: view.recall(slot, key, fit)
        )
        self.weights = self.missingness.weights
        found = found[:, self.missingness.complete]
        self.rows: int = found.shape[1]
        self.treated, self.outcomes = found[TREATMENT].copy(), self._outcomes(found)
        self.arms = np.array([1 - self.treated, self.treated])
        self.times, self.ranks = np.unique(
            found[TIME] if self._kind == "survival" else np.zeros(0), return_inverse=True
        )

        columns = self._covariates(found)
        if self._design.interactions:
            columns += [self.treated * own for own in columns[: len(terms)]]
        self.inputs: Floats2 = np.vstack([self.treated, *columns])
        """Of the outcome model: the treatment, the covariates, and any interactions."""
        self.covariates = self.inputs[1 : 1 + self._design.columns]

    def _outcomes(self, found: Floats2) -> Floats:
        if self._kind == "continuous":
            return np.asarray(_straight(self._design.outcome, found[OUTCOME])[0])
        return np.array(found[OUTCOME])

    def _covariates(self, found: Floats2) -> list[Floats2]:
        terms = self._design.covariates
        return [code(term, found[term.variable]) for code in (_straight, _bent) for term in terms]

    def _predictors(self, found: Floats2, holes: Flags) -> tuple[Floats2, Flags]:
        """The columns that may predict a hole, and which of them go with each variable."""
        treated, outcome = found[TREATMENT][None], self._outcomes(found)[None]
        if self._kind == "survival":
            outcome = np.vstack([outcome, _straight(self._design.outcome, found[TIME])])
        covariates = range(2, len(holes))
        pieces = [np.ones_like(treated), treated, outcome, treated * outcome]
        pieces += self._covariates(found)
        made_of = [[], [0], [1], [0, 1], *([v] for _ in range(2) for v in covariates)]
        usable = np.array([[v not in own for own in made_of] for v in range(len(holes))])
        widths = list(map(len, pieces))
        usable[
            holes.sum(axis=1) < _HOLES_A_COLUMN * sum(widths), len(pieces) - len(covariates) :
        ] = False
        columns = np.vstack(pieces)
        columns[np.isnan(columns)] = 0
        return columns, np.repeat(usable, widths, axis=1)

    def predictors_under(self, arm: int, slopes: Floats) -> Floats:
        """The outcome model's linear predictor, had every patient been in one arm."""
        main = slopes[1 : 1 + self._design.columns].copy()
        changes = slopes[1 + len(main) :]
        main[: len(changes)] += arm * changes
        return np.asarray(arm * slopes[0] + main @ self.covariates)

    def inputs_under(self, arm: int, multipliers: Floats) -> Floats:
        """`inputs @ multipliers`, had every patient been in one arm."""
        main = self.covariates @ multipliers
        changes = main[: len(self.inputs) - 1 - len(main)]
        return np.concatenate([[arm * multipliers.sum()], main, arm * changes])


def cohort_of(view: View, request: Modelled) -> Cohort:
    slot = f"cohort of {[term.variable for term in request.design.covariates]}"
    key = request.variables, request.question, request.design
    return view.data.keep(slot, key, lambda: Cohort(view, request))
