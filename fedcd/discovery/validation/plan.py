"""The four analyses of Zanga et al. (2025), section 5.2, over a grid of settings.

They are each site's own graph, and the cross-validated likelihood, edge tests and AUC. A cell of
the grid is one combination of strategy, score and mixture.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.discovery.method import Search
from fedcd.discovery.parameters import correction, families_of, name_rules
from fedcd.discovery.registry import method
from fedcd.discovery.validation import measures
from fedcd.discovery.validation.folds import (
    SIDES,
    Assessment,
    Performance,
    assess,
    by_edge,
    count,
    tests_at_sites,
    tests_of,
)
from fedcd.discovery.validation.grid import grid, label
from fedcd.discovery.validation.new_sites import left_out_site
from fedcd.discovery.validation.resampling import search, side_by_side
from fedcd.federation.agreement.variables import Agreement, agree
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.model.graph import Graph
from fedcd.model.sections import (
    Calibration,
    CrossValidation,
    EdgeTest,
    GridCell,
    LeftOutSite,
    Likelihoods,
    Measures,
    Roc,
    RocCurve,
    SingleSource,
)
from fedcd.study.arrays import Ints
from fedcd.study.errors import InputError
from fedcd.study.graph import Arc
from fedcd.study.notices import Notice, note
from fedcd.study.settings import Settings, choose
from fedcd.study.study_file import Study
from fedcd.study.text import at_sites, counted, listing
from fedcd.sums.request import Rule
from fedcd.sums.sample import Sample
from fedcd.sums.tables.overview import SiteFacts
from fedcd.sums.tables.prediction import auc

Fold = tuple[Graph, Mapping[str, Performance]]
"""What one combination learned on one fold, and its performance on each side."""

_NO_GRAPH = Graph(())


def find_target(agreement: Agreement, settings: Settings) -> int | None:
    if settings.leave_site_out and (len(agreement.sites) < 2 or not settings.target):
        raise InputError("--leave-site-out needs a --target, and two sites or more.")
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
    if method(cell.strategy).mixes and not MIXTURES[cell.mixture].needs_tables:
        return None if {"scores", "tables"} & set(site.release) else "release"
    if "tables" not in site.release:
        return "release"
    return None if masked or site.min_count == 1 else "min_count"


class Validation:
    def __init__(
        self,
        agreement: Agreement,
        study: Study,
        settings: Settings,
        facts: Mapping[str, SiteFacts],
        learner: Search,
    ) -> None:
        """`learner` is the run's own search, which a subclass of its Strategy may have replaced."""
        self.study, self.settings, self.facts, self.learner = study, settings, facts, learner
        self.agreements = {method(settings.strategy).discrete: agreement}
        self.notices: list[Notice] = []

    def run(self, graph: Graph) -> Plan[CrossValidation]:
        """The `validation` of result.json. `graph` was learned from all rows."""
        settings, cells = self.settings, self._allowed(grid(self.settings))
        if not cells:
            return CrossValidation(folds=settings.folds)
        # Every graph is assessed by tables, so the linear strategies need bins too.
        for discrete in sorted({True, *(method(cell.strategy).discrete for cell in cells)}):
            if discrete not in self.agreements:
                self.agreements[discrete] = yield from agree(self.study, discrete)
        binned = self.agreements[True]
        tables = not self._rules(settings.model_copy(update={"mixture": "LS"}))
        assessment = Assessment(self.study, binned.schema, find_target(binned, settings), tables)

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
        assessing: list[Plan[Any]] = [_tested_on_all_rows(assessment, settings, graph)]
        assessing += [
            _assessed(assessment, *fold, cells) for fold in zip(samples, by_fold, strict=True)
        ]
        overall, *assessed = yield from together(assessing)
        folds = list(zip(*assessed, strict=True))
        main_folds = folds[0] if label(cells[0]) == label(settings) else ()
        left_out = yield from self._leave_sites_out(assessment, graph)
        section = CrossValidation(
            folds=settings.folds,
            target=None if assessment.target is None else binned.names[assessment.target],
            grid=list(map(_grid_cell, cells, folds)),
            single_source=[
                SingleSource(
                    site=str(sample.site),
                    strategy=cell.strategy,
                    score=cell.score,
                    edges=list(learned.edges),
                )
                for (cell, sample), learned in zip(alone, graphs[split:], strict=True)
                if learned is not _NO_GRAPH
            ],
            edges=_edges(assessment, graph, overall, main_folds) if main_folds else [],
            variables=_variables(assessment, main_folds) if main_folds else {},
            roc=_roc(assessment, main_folds),
            calibration=_calibration(assessment, main_folds),
            left_out_sites=left_out,
        )
        self._explain(assessment, section)
        return section

    def _search(self, cell: Settings, sample: Sample) -> Plan[Graph]:
        chosen = method(cell.strategy)
        learner = self.learner if cell.strategy == self.settings.strategy else chosen.search
        return search(self.agreements[chosen.discrete], self.study, cell, sample, learner)

    def _note(self, code: str, text: str) -> None:
        if (notice := note(code, text)) not in self.notices:
            self.notices.append(notice)

    def _search_alone(self, cell: Settings, sample: Sample) -> Plan[Graph]:
        """A strategy may find one site too small to work on, which must not end the run."""
        try:
            return (yield from self._search(cell, sample))
        except InputError as error:
            self._note("no-single-source", f"Site {sample.site} has no graph of its own. {error}")
            return _NO_GRAPH

    def _leave_sites_out(self, assessment: Assessment, graph: Graph) -> Plan[list[LeftOutSite]]:
        settings, sites = self.settings, list(self.facts)
        if not settings.leave_site_out or not assessment.tables:
            return []
        graphs = [graph] * len(sites)
        if any(_rule_against(settings, site, masked=False) for site in self.facts.values()):
            self._note(
                "new-site-graph-shared",
                "When a site was left out, the tables were fitted without it, but the graph is "
                "still that of all sites. The policies allow no search without one site, as its "
                "sums would show that site's own. So the figures for a new site are a little high.",
            )
        else:
            searches = [self._search(settings, Sample(without=site)) for site in sites]
            graphs = yield from side_by_side(searches, len(assessment.schema))
        pairs = zip(sites, graphs, strict=True)
        left_out = yield from together(
            [left_out_site(assessment, settings, *pair) for pair in pairs]
        )
        if unscored := [entry.site for entry in left_out if entry.auc is None]:
            self._note(
                "no-new-site-figures",
                f"{at_sites(unscored)}: no figures as a new site. Too few of its patients have, or "
                "lack, the outcome, or the tables were too large or not allowed.",
            )
        return left_out

    def _rules(self, cell: Settings) -> set[Rule]:
        rules = (_rule_against(cell, site, site.masked) for site in self.facts.values())
        return {rule for rule in rules if rule}

    def _allowed(self, cells: Sequence[Settings]) -> list[Settings]:
        barred = [cell for cell in cells if self._rules(cell)]
        if barred:
            names = (
                f"mixture {c.mixture}" if method(c.strategy).mixes else c.strategy for c in barred
            )
            rules = name_rules(set().union(*map(self._rules, barred)))
            self._note(
                "grid-reduced",
                f"The validation leaves out {listing(dict.fromkeys(names))}: a site's policy "
                f"({rules}) does not allow the answers that it needs.",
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
        for (rule, strategy), sites in barred.items():
            self._note(
                "no-single-source",
                f"{at_sites(list(sites))}: the policy ({rule}) does not allow a graph of the site "
                f"alone by {strategy}, as no mask can hide one site's answers.",
            )
        return runs

    def _explain(self, assessment: Assessment, section: CrossValidation) -> None:
        """Say why any measure is missing, or rests on fewer rows than it seems to."""
        folds, rows = self.settings.folds, self.agreements[True].sites
        if small := [
            name for name, site in self.facts.items() if 1 < site.min_rows > rows[name] // folds
        ]:
            self._note(
                "folds-too-small",
                f"{at_sites(small)}: a held-out fold has fewer rows than the policy (min_rows) "
                "allows an answer on, so it adds nothing to the measures. Use fewer folds.",
            )
        if not assessment.tables:
            rules = name_rules(self._rules(self.settings.model_copy(update={"mixture": "LS"})))
            self._note(
                "measures-withheld",
                f"The likelihood and the AUC were left out: a site's policy ({rules}) does not "
                "allow the tables. Each site tested the edges itself, and the tests were added.",
            )
        if assessment.rules:
            self._note(
                "measures-withheld",
                f"Some measures of the validation were left out: a site's policy "
                f"({name_rules(assessment.rules)}) does not allow the counts behind them.",
            )
        entries = [fold for cell in section.grid for fold in cell.by_fold]
        if assessment.tables and (gaps := sum(fold.nal_in is None for fold in entries)):
            self._note(
                "folds-without-likelihood",
                f"{gaps} of the {len(entries)} graphs have no likelihood, as their tables were too "
                "large or not allowed. The means are over the rest. Set max-parents to avoid it.",
            )
        gaps = sum(fold.auc_out is None for fold in entries)
        if assessment.tables and assessment.target is not None and gaps:
            self._note(
                "folds-without-auc",
                f"{gaps} of the {len(entries)} graphs have no held-out AUC: the fold holds only "
                f"one level of {section.target!r}, or the graph has no tables or is too dense "
                "for exact inference. The means are over the rest.",
            )


def _assessed(
    assessment: Assessment, train: Sample, graphs: Sequence[Graph], cells: Sequence[Settings]
) -> Plan[list[Fold]]:
    models = [
        (families_of(assessment.schema, graph.edges) or (), correction(cell))
        for graph, cell in zip(graphs, cells, strict=True)
    ]
    performance = yield from assess(assessment, train, [model for model in models if model[0]])
    blank = {side: Performance() for side in SIDES}
    return [
        (graph, performance.get(model, blank)) for graph, model in zip(graphs, models, strict=True)
    ]


def _grid_cell(cell: Settings, folds: Sequence[Fold]) -> GridCell:
    by_fold = []
    for graph, performance in folds:
        sides = {side: measured.summary() for side, measured in performance.items()}
        measured = {f"{name}_{side}": sides[side][name] for name in sides["in"] for side in SIDES}
        by_fold.append(Measures(edges=len(graph.edges), **measured))
    means: dict[str, Any] = {
        key: measures.mean(getattr(fold, key) for fold in by_fold) for key in Measures.model_fields
    }
    strategy, score, mixture = label(cell)
    return GridCell(strategy=strategy, score=score, mixture=mixture, by_fold=by_fold, **means)


def _tested_on_all_rows(
    assessment: Assessment, settings: Settings, graph: Graph
) -> Plan[dict[Arc, float]]:
    families = families_of(assessment.schema, graph.edges) or ()
    asked = assessment, Sample(), correction(settings), families
    if assessment.tables:
        tests = tests_of((yield from count(*asked)))
    else:
        tests = yield from tests_at_sites(*asked)
    return by_edge(families, tests)


def _edges(
    assessment: Assessment, graph: Graph, overall: Mapping[Arc, float], folds: Sequence[Fold]
) -> list[EdgeTest]:
    """For each edge of the run's graph, its test on all rows and its record over the folds."""
    place = {variable.name: number for number, variable in enumerate(assessment.schema)}
    linked = [{frozenset((e.source, e.target)) for e in learned.edges} for learned, _ in folds]
    entries = []
    for edge in graph.edges:
        arc = place[edge.source], place[edge.target]
        held_out = (m["out"].p_values.get(either) for _, m in folds for either in (arc, arc[::-1]))
        entries.append(
            EdgeTest(
                **edge.to_dict(),
                p_value=overall.get(arc),
                folds=sum({edge.source, edge.target} in pairs for pairs in linked),
                confidence_out=measures.edge_significance(p for p in held_out if p is not None),
            )
        )
    return entries


def _variables(assessment: Assessment, folds: Sequence[Fold]) -> dict[str, Likelihoods]:
    def mean(side: str, place: int) -> float | None:
        by_fold = (performance[side].likelihoods for _, performance in folds)
        return measures.mean(likelihoods[place] for likelihoods in by_fold if likelihoods)

    return {
        variable.name: Likelihoods(nal_in=mean("in", place), nal_out=mean("out", place))
        for place, variable in enumerate(assessment.schema)
    }


def _held_out(assessment: Assessment, folds: Sequence[Fold]) -> dict[str, list[Ints]]:
    """For each scored level of the target, each fold's held-out counts by outcome and risk."""
    by_fold = [risks for _, sides in folds if (risks := sides["out"].risks) is not None]
    if assessment.target is None or not by_fold:
        return {}
    levels = assessment.schema[assessment.target].levels[-len(by_fold[0]) :]
    return dict(zip(levels, map(list, zip(*by_fold, strict=True)), strict=True))


def _calibration(assessment: Assessment, folds: Sequence[Fold]) -> dict[str, Calibration]:
    pooled = {
        level: np.sum(by_fold, axis=0) for level, by_fold in _held_out(assessment, folds).items()
    }
    return {
        level: measures.calibration(risks)
        for level, risks in pooled.items()
        if auc(risks) is not None
    }


def _roc(assessment: Assessment, folds: Sequence[Fold]) -> Roc | None:
    """The held-out curve of each scored level, averaged over the folds."""
    if not (held_out := _held_out(assessment, folds)):
        return None
    curves = {}
    for level, by_fold in held_out.items():
        if usable := [risks for risks in by_fold if auc(risks) is not None]:
            rates = np.mean([measures.roc(risks) for risks in usable], axis=0)
            curves[level] = RocCurve(
                auc=measures.mean(map(auc, usable)), true_positive_rates=rates.round(4).tolist()
            )
    return Roc(false_positive_rates=measures.ROC_POINTS.round(4).tolist(), levels=curves)
