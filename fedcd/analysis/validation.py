"""The four analyses of Zanga et al. (2025), section 5.2, over a grid of settings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedcd.agreement.variables import Agreement, agree
from fedcd.analysis import measures
from fedcd.analysis.folds import (
    SIDES,
    Asking,
    Marks,
    by_edge,
    count,
    judge,
    tests_at_sites,
    tests_of,
)
from fedcd.analysis.grid import grid, label, mixes, stored_label
from fedcd.analysis.parameters import correction, families_of, name_rules
from fedcd.analysis.resampling import search, side_by_side
from fedcd.core.errors import InputError
from fedcd.core.graph import Arc
from fedcd.core.settings import Settings, choose
from fedcd.core.study import Study
from fedcd.core.text import at_sites, counted, listing
from fedcd.methods.registry import method
from fedcd.model.outcome import Graph
from fedcd.protocol.analysis import Rule, SiteFacts
from fedcd.protocol.base import Sample
from fedcd.rounds.plan import Plan
from fedcd.rounds.sharing import together

Fold = tuple[Graph, Mapping[str, Marks]]
"""What one combination learned on one fold, and its marks on each side."""

_NO_GRAPH = Graph(())


def find_target(agreement: Agreement, settings: Settings) -> int | None:
    if not settings.target:
        return None
    place = agreement.names.index(choose("target", settings.target, agreement.names))
    variable = agreement.schema[place]
    if not variable.continuous and len(variable.levels) < 2:
        raise InputError(
            f"The target {variable.name!r} has {counted(len(variable.levels), 'level')}, so there "
            "is nothing to predict. Choose another."
        )
    return place


def _rule_against(cell: Settings, site: SiteFacts, masked: bool) -> Rule | None:
    """The rule under which a site would refuse this search, at once or part of the way through."""
    if masked and "masked" in site.release:
        return None
    if mixes(cell.strategy) and cell.mixture != "LS":
        return None if {"scores", "tables"} & set(site.release) else "release"
    if "tables" not in site.release:
        return "release"
    return None if masked or site.min_count == 1 else "min_count"


class Validation:
    def __init__(
        self, agreement: Agreement, study: Study, settings: Settings, facts: Mapping[str, SiteFacts]
    ) -> None:
        self.study, self.settings, self.facts = study, settings, facts
        self.agreements = {method(settings.strategy).discrete: agreement}
        self.notices: list[str] = []

    def run(self, graph: Graph) -> Plan[Mapping[str, Any]]:
        """The `validation` of result.json. `graph` was learned from all rows."""
        settings, cells = self.settings, self._allowed(grid(self.settings))
        section: dict[str, Any] = {"folds": settings.folds, "target": None, "grid": []}
        section |= {"single_source": [], "edges": [], "variables": {}, "roc": None}
        if not cells:
            return section
        # Every graph is judged by tables, so the linear strategies need bins too.
        for discrete in sorted({True, *(method(cell.strategy).discrete for cell in cells)}):
            if discrete not in self.agreements:
                self.agreements[discrete] = yield from agree(self.study, discrete)
        binned = self.agreements[True]
        tables = not self._rules(settings.model_copy(update={"mixture": "LS"}))
        asking = Asking(self.study, binned.schema, find_target(binned, settings), tables)

        samples = [
            Sample(kind="train", seed=settings.seed, index=index, folds=settings.folds)
            for index in range(settings.folds)
        ]
        alone = self._single_sources(cells)
        searches = [self._search(cell, sample) for sample in samples for cell in cells]
        graphs = yield from side_by_side(
            searches + [self._search_alone(*run) for run in alone], len(binned.schema)
        )
        split = len(searches)
        by_fold = [graphs[start : start + len(cells)] for start in range(0, split, len(cells))]
        judging: list[Plan[Any]] = [_tested_on_all_rows(asking, settings, graph)]
        judging += [_judged(asking, *each, cells) for each in zip(samples, by_fold, strict=True)]
        overall, *judged = yield from together(judging)
        folds = list(zip(*judged, strict=True))
        section["grid"] = list(map(_grid_entry, cells, folds))
        section["single_source"] = [
            {"site": sample.site, "strategy": cell.strategy, "score": cell.score}
            | {"edges": [edge.to_dict() for edge in own.edges]}
            for (cell, sample), own in zip(alone, graphs[split:], strict=True)
            if own is not _NO_GRAPH
        ]
        if asking.target is not None:
            section["target"] = binned.names[asking.target]
        if label(cells[0]) == label(settings):
            section["edges"] = _edges(asking, graph, overall, folds[0])
            section |= {"variables": _variables(asking, folds[0]), "roc": _roc(asking, folds[0])}
        self._explain(asking, section)
        return section

    def _search(self, cell: Settings, sample: Sample) -> Plan[Graph]:
        return search(self.agreements[method(cell.strategy).discrete], self.study, cell, sample)

    def _search_alone(self, cell: Settings, sample: Sample) -> Plan[Graph]:
        """A strategy may find one site too small to work on, which must not end the run."""
        try:
            return (yield from self._search(cell, sample))
        except InputError as error:
            notice = f"Site {sample.site} has no graph of its own. {error}"
            if notice not in self.notices:
                self.notices.append(notice)
            return _NO_GRAPH

    def _rules(self, cell: Settings) -> set[Rule]:
        found = (_rule_against(cell, site, site.masked) for site in self.facts.values())
        return {rule for rule in found if rule}

    def _allowed(self, cells: Sequence[Settings]) -> list[Settings]:
        barred = [cell for cell in cells if self._rules(cell)]
        if barred:
            names = (f"mixture {c.mixture}" if mixes(c.strategy) else c.strategy for c in barred)
            rules = name_rules(set().union(*map(self._rules, barred)))
            self.notices.append(
                f"The validation leaves out {listing(dict.fromkeys(names))}: a site's policy "
                f"({rules}) does not allow the answers that it needs."
            )
        return [cell for cell in cells if cell not in barred]

    def _single_sources(self, cells: Sequence[Settings]) -> list[tuple[Settings, Sample]]:
        """At one site the mixtures agree, and GS asks for no more than scores."""
        alone = dict.fromkeys(cell.model_copy(update={"mixture": "GS"}) for cell in cells)
        runs = []
        barred: dict[tuple[Rule, str], dict[str, None]] = {}
        for name, site in self.facts.items():
            for cell in alone:
                if rule := _rule_against(cell, site, masked=False):
                    barred.setdefault((rule, cell.strategy), {})[name] = None
                else:
                    runs.append((cell, Sample(site=name)))
        self.notices += [
            f"{at_sites(list(sites))}: the policy ({rule}) does not allow a graph of the site "
            f"alone by {strategy}, as no mask can hide one site's answers."
            for (rule, strategy), sites in barred.items()
        ]
        return runs

    def _explain(self, asking: Asking, section: Mapping[str, Any]) -> None:
        """Say why any measure is missing, or rests on fewer rows than it seems to."""
        folds, rows = self.settings.folds, self.agreements[True].sites
        if small := [s for s, own in self.facts.items() if 1 < own.min_rows > rows[s] // folds]:
            self.notices.append(
                f"{at_sites(small)}: a held-out fold has fewer rows than the policy (min_rows) "
                "allows an answer on, so it adds nothing to the measures. Use fewer folds."
            )
        if not asking.tables:
            rules = name_rules(self._rules(self.settings.model_copy(update={"mixture": "LS"})))
            self.notices.append(
                f"The likelihood and the AUC were left out: a site's policy ({rules}) does not "
                "allow the tables. Each site tested the edges itself, and the tests were added."
            )
        if asking.rules:
            self.notices.append(
                f"Some measures of the validation were left out: a site's policy "
                f"({name_rules(asking.rules)}) does not allow the counts behind them."
            )
        entries = [fold for cell in section["grid"] for fold in cell["by_fold"]]
        if asking.tables and (gaps := sum(fold["nal_in"] is None for fold in entries)):
            self.notices.append(
                f"{gaps} of the {len(entries)} graphs have no likelihood, as their tables were too "
                "large or not allowed. The means are over the rest. Set max-parents to avoid it."
            )
        gaps = sum(fold["auc_out"] is None for fold in entries)
        if asking.tables and asking.target is not None and gaps:
            self.notices.append(
                f"{gaps} of the {len(entries)} graphs have no held-out AUC: the fold holds only "
                f"one level of {section['target']!r}, or the graph has no tables or is too dense "
                "for exact inference. The means are over the rest."
            )


def _judged(
    asking: Asking, train: Sample, graphs: Sequence[Graph], cells: Sequence[Settings]
) -> Plan[list[Fold]]:
    models = [
        (families_of(asking.schema, graph.edges) or (), correction(cell))
        for graph, cell in zip(graphs, cells, strict=True)
    ]
    marks = yield from judge(asking, train, [model for model in models if model[0]])
    blank = {side: Marks() for side in SIDES}
    return [(graph, marks.get(model, blank)) for graph, model in zip(graphs, models, strict=True)]


def _grid_entry(cell: Settings, folds: Sequence[Fold]) -> dict[str, Any]:
    by_fold = []
    for graph, marks in folds:
        sides = {side: own.summary() for side, own in marks.items()}
        measured = {f"{name}_{side}": sides[side][name] for name in sides["in"] for side in SIDES}
        by_fold.append({"edges": len(graph.edges), **measured})
    means = {key: measures.mean(fold[key] for fold in by_fold) for key in by_fold[0]}
    return {**stored_label(cell), **means, "by_fold": by_fold}


def _tested_on_all_rows(asking: Asking, settings: Settings, graph: Graph) -> Plan[dict[Arc, float]]:
    families = families_of(asking.schema, graph.edges) or ()
    asked = asking, Sample(), correction(settings), families
    if asking.tables:
        tests = tests_of((yield from count(*asked)))
    else:
        tests = yield from tests_at_sites(*asked)
    return by_edge(families, tests)


def _edges(
    asking: Asking, graph: Graph, overall: Mapping[Arc, float], folds: Sequence[Fold]
) -> list[dict[str, Any]]:
    """For each edge of the run's graph, its test on all rows and its record over the folds."""
    place = {variable.name: number for number, variable in enumerate(asking.schema)}
    linked = [{frozenset((e.source, e.target)) for e in own.edges} for own, _ in folds]
    entries = []
    for edge in graph.edges:
        arc = place[edge.source], place[edge.target]
        held_out = (m["out"].p_values.get(either) for _, m in folds for either in (arc, arc[::-1]))
        entries.append(
            {
                "from": edge.source,
                "to": edge.target,
                "p_value": overall.get(arc),
                "folds": sum({edge.source, edge.target} in own for own in linked),
                "confidence_out": measures.mean(1 - p for p in held_out if p is not None),
            }
        )
    return entries


def _variables(asking: Asking, folds: Sequence[Fold]) -> dict[str, Any]:
    return {
        variable.name: {
            f"nal_{side}": measures.mean(
                marks[side].likelihoods[place] for _, marks in folds if marks[side].likelihoods
            )
            for side in SIDES
        }
        for place, variable in enumerate(asking.schema)
    }


def _roc(asking: Asking, folds: Sequence[Fold]) -> dict[str, Any] | None:
    """The held-out curve of each scored level, averaged over the folds."""
    held_out = [marks["out"].risks for _, marks in folds if marks["out"].risks is not None]
    if asking.target is None or not held_out:
        return None
    levels = asking.schema[asking.target].levels[-len(held_out[0]) :]
    curves = {}
    for level, by_fold in zip(levels, zip(*held_out, strict=True), strict=True):
        if usable := [risks for risks in by_fold if measures.auc(risks) is not None]:
            rates = np.mean([measures.roc(risks) for risks in usable], axis=0)
            curves[level] = {
                "auc": measures.mean(map(measures.auc, usable)),
                "true_positive_rates": rates.round(4).tolist(),
            }
    return {"false_positive_rates": measures.ROC_POINTS.round(4).tolist(), "levels": curves}
