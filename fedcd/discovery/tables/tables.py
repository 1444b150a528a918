"""Federated structural EM on tables, with each site's missingness model and a search over orders.

In each round the sites fill their holes from the current network and count a pool of families.
The coordinator scores the summed tables, searches them for a better graph, and draws that graph's
conditional tables for the next round. docs/fed-em.md has the reasons.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

import numpy as np

from fedcd.discovery.discrete import discrete_rules, equivalence_edges
from fedcd.discovery.orders import BestOrder, search_orders
from fedcd.discovery.tables import evidence
from fedcd.discovery.tables.families import FamilySpace
from fedcd.discovery.tables.family_scores import Scored, Scorer
from fedcd.discovery.tables.noisy_scores import chained_scores, with_smaller_families
from fedcd.discovery.tables.pool import Pool, screened
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.model.graph import Graph
from fedcd.study.arrays import Floats, Ints, Ints2
from fedcd.study.errors import ProtocolError
from fedcd.study.knowledge import Rules
from fedcd.study.notices import Notice, note
from fedcd.study.schema import cardinalities
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import listing
from fedcd.sums.tables.batch import Batch
from fedcd.sums.tables.completed import CompletedTables, column_levels
from fedcd.sums.tables.weighting import Correction
from fedcd.sums.wire import to_fixed

Search = Callable[[Ints2, Floats, Ints, np.random.Generator, float], BestOrder]

MOST_PARENTS = 8
"""Unless `max_parents` is set."""
EXPLORING_ROUNDS, AVERAGING_ROUNDS = 18, 6
FINAL_EXTRA_PENALTY = 0.5
"""The last search penalises an arc this share more, as filled cells favour the arcs in use."""
LEAST_COUNT = 1.5
"""In standard deviations of the noise. Most cells are empty, so a smaller count is mostly noise."""
NOISE_PENALTY = 0.4
"""For each parameter and unit of variance. Noise in nearly empty cells looks like dependence."""
_LIKELY, _BEST = 1.0, 0.0
"""The temperature at which a search ends: on a likely graph, or on the best."""
_UNCOUNTED = -1e9
"""The score of a family on which every site abstains."""


@dataclass(frozen=True)
class Options:
    """The parts of the method, which the ablation takes away one by one. Users set none."""

    missingness_model: bool = True
    imputation: bool = True
    """Without it, a hole is filled from its variable's own distribution."""
    observed_check: bool = True
    search: Search = search_orders


DEFAULTS = Options()


def search_tables(
    agreement: Agreement, study: Study, settings: Settings, options: Options = DEFAULTS
) -> Plan[Graph]:
    rules = discrete_rules(agreement, study, settings)
    if settings.max_parents is None:
        rules = replace(rules, max_parents=MOST_PARENTS)
    chain = _Chain(agreement, study, settings, rules, options)
    space, rng = chain.space, chain.rng
    yield from chain.start()

    additions = space.grown(space.required_graph)
    pool = yield from chain.advance(space.distinct(additions, space.required_graph), additions)
    candidates = screened(space, additions, pool.scores[: len(additions)])
    for step in range(EXPLORING_ROUNDS - 1):
        additions = pool.additions(step, candidates, rng)
        families = space.distinct(additions, pool.neighbours(rng), pool.core())
        pool = yield from chain.advance(families, additions if step % 2 else additions[:0])

    # One draw of the holes is noisy, so the last pool is scored on several.
    families, draws = pool.core(), []
    for _ in range(AVERAGING_ROUNDS):
        draws.append((yield from chain.advance(families, families[:0])).scores)
    scores = np.mean(draws, axis=0) - FINAL_EXTRA_PENALTY * chain.arc_penalty * space.counts(
        families
    )
    graph = families[options.search(families, scores, chain.order, rng, _BEST).chosen]

    dag, names = space.dag(graph), agreement.names
    if options.observed_check:
        for child, parent in (yield from chain.unsupported(graph)):
            dag[child] &= ~(1 << parent)
    notices = _untried(space, dag, names, settings)
    return Graph(equivalence_edges(dag, names, rules), notices)


def _untried(
    space: FamilySpace, dag: list[int], names: list[str], settings: Settings
) -> tuple[Notice, ...]:
    """Notices of where a limit, and not the data, kept an arc out."""
    notices = [
        note(
            "parents-not-tried",
            f"{name!r} has {parents.bit_count()} parents, and no more were tried. Set max-parents "
            "to allow more.",
            name,
        )
        for name, parents in zip(names, dag, strict=True)
        if settings.max_parents is None and parents.bit_count() >= MOST_PARENTS
    ]
    levels = space.levels[:-1]
    large = (np.outer(levels, levels) > space.most_cells) & space.allowed & ~space.required[:, :-1]
    if pairs := np.argwhere(np.triu(large | large.T)).tolist():
        named = listing(f"{names[a]!r} and {names[b]!r}" for a, b in pairs)
        text = (
            f"No edge was tried between {named}, as the table would have more than "
            f"{space.most_cells:,} cells. Merge levels with `recode` in the study file."
        )
        notices.append(note("edges-not-tried", text, *(names[v] for v in np.unique(pairs))))
    return tuple(notices)


class _Chain:
    """The current network, and the round that leads to the next."""

    def __init__(
        self, agreement: Agreement, study: Study, settings: Settings, rules: Rules, options: Options
    ) -> None:
        self._schema, self._study = agreement.schema, study
        self._settings, self._options = settings, options
        self._levels = cardinalities(agreement.schema)
        self._rows = agreement.patients
        self.space = space = FamilySpace(self._levels, rules, self._rows)
        self.rng = np.random.default_rng(settings.seed)
        self.arc_penalty = math.log(max(space.size, 8))
        """Minus the prior log-odds of an arc."""
        self.graph = space.required_graph
        required = dict(enumerate(space.parent_lists(space.required_graph)))
        self.order: Ints = np.fromiter(TopologicalSorter(required).static_order(), np.int64)
        self._noise = 0.0
        """The standard deviation of the noise in a cell of the tables."""
        self._network = space.of([[variable] for variable in range(space.size)])
        self._weights: Floats = np.ones(self._levels.sum())

    def start(self) -> Plan[None]:
        """Count each variable where it is observed. The first network has no arc."""
        _, counts = yield from self._count(self._network[:0], self._network)
        marginals = np.split(counts, np.cumsum(self._levels)[:-1])
        self._scorer = Scorer(self._settings.score, marginals)
        self._weights = np.concatenate(
            [(margin + 0.5) / (margin + 0.5).sum() for margin in marginals]
        )

    def advance(self, families: Ints2, additions: Ints2) -> Plan[Pool]:
        """Score `families` on a new draw of the holes, and move to a graph made of them.

        The graph's arcs, and the last parents of `additions`, are checked on the observed rows.
        """
        space = self.space
        checked = np.concatenate((space.with_each_parent_last(self.graph), additions))
        places = space.find(checked, families), space.find(space.split(checked)[0], families)
        usable = (places[0] >= 0) & (places[1] >= 0) & self._options.observed_check
        checked = checked[usable]
        counted = with_smaller_families(space, families) if self._noise else families
        tables, observed = yield from self._count(counted, checked)

        scored = self._scorer.score(counted, tables)
        if self._noise:
            values = chained_scores(space, self._scorer, counted, tables, scored.values)
            values = (values - self._noise_penalty(counted))[: len(families)]
        else:
            # A site's policy may leave a few rows out of a table, which must not favour it.
            values = scored.values * (scored.rows.max() / np.maximum(scored.rows, 1))
            values[scored.rows == 0] = _UNCOUNTED
        added = evidence.corrections(
            space,
            checked,
            self._gains(checked, observed),
            values[places[0][usable]] - values[places[1][usable]],
            self.arc_penalty,
        )
        added[:, : space.size] -= self.arc_penalty
        scores = np.round(values + added[families[:, :1], families[:, 1:]].sum(axis=1), 6)

        best = self._options.search(families, scores, self.order, self.rng, _LIKELY)
        self.order, self.graph = best.order, families[best.chosen]
        if self._options.imputation:
            self._draw_network(families, tables, scored, best.chosen)
        return Pool(space, families, scores, best.regrets, self.graph)

    def unsupported(self, graph: Ints2) -> Plan[list[tuple[int, int]]]:
        """The child and the parent of each arc that the observed rows do not bear out."""
        checked = self.space.with_each_parent_last(graph)
        if not len(checked):
            return []
        _, tables = yield from self._count(checked[:0], checked)
        gains = self._gains(checked, tables)
        failed = checked[gains < evidence.LEAST_OBSERVED_GAIN * self.arc_penalty]
        return list(zip(failed[:, 0].tolist(), self.space.split(failed)[1].tolist(), strict=True))

    def _gains(self, checked: Ints2, tables: Ints) -> Floats:
        gains = evidence.observed_gains(self.space, self._scorer, checked, tables)
        heads = self.space.split(checked)[0]
        return gains - self._noise_penalty(checked) + self._noise_penalty(heads)

    def _noise_penalty(self, families: Ints2) -> Floats:
        cells = self.space.cells(families)
        parameters = cells - cells // self.space.levels[families[:, 0]]
        return np.asarray(NOISE_PENALTY * self._noise**2 * parameters)

    def _draw_network(self, families: Ints2, tables: Ints, scored: Scored, chosen: Ints) -> None:
        """Draw the graph's tables from their posterior, so that imputation reflects their error."""
        cells = self.space.cells(families)
        ends, weights = np.cumsum(cells), []
        for child, family in enumerate(chosen.tolist()):
            table = tables[ends[family] - cells[family] : ends[family]]
            posterior = self._scorer.posterior(child, table, scored.priors[family])
            drawn = self.rng.standard_gamma(posterior) + 1e-6
            weights.append(np.ravel(drawn / drawn.sum(axis=1, keepdims=True)))
        self._network, self._weights = self.graph, np.concatenate(weights)

    def _count(self, families: Ints2, checked: Ints2) -> Plan[tuple[Ints, Ints]]:
        """The tables of `families` on all rows, and of `checked` on the rows that hold both their
        child and their last parent. A batch beyond the limits takes several rounds.
        """
        size, parents = self.space.size, self._network[:, 1:]
        correction = Correction.of(
            "aipw" if self._options.missingness_model else "pairwise", self._settings
        )
        seed, sums = int(self.rng.integers(2**63)), []
        for batch in _batch(self.space, families, checked).pieces():
            answers = yield CompletedTables(
                study=self._study,
                variables=self._schema,
                correction=correction,
                seed=seed,
                parent_counts=self.space.counts(self._network),
                parents=parents[parents < size],
                weights=np.maximum(to_fixed(self._weights), 1),
                **batch.arrays(),
            )
            self._noise, most = answers.noise, self._rows + 10 * answers.noise
            if answers.sums.min() < -10 * answers.noise or answers["tables"].max() > most:
                raise ProtocolError("The sites' tables hold counts that their rows cannot give.")
            sums.append(answers["tables"])
        tables = np.concatenate(sums)
        if self._noise:
            tables *= tables >= LEAST_COUNT * self._noise
        completed, observed = np.split(tables, [self.space.cells(families).sum()])
        return completed, observed


def _batch(space: FamilySpace, families: Ints2, checked: Ints2) -> Batch:
    """One query a family. Neighbours that differ only in their last parent share a group."""
    size = space.size
    heads, lasts = space.split(np.concatenate((families, checked)))
    real = heads < size
    shift = np.repeat((0, size), (len(families), len(checked)))
    heads[:, 0] += shift
    lasts = np.where(lasts < size, lasts + shift, 2 * size)
    first = np.ones(len(heads), bool)
    first[1:] = (heads[1:] != heads[:-1]).any(axis=1)
    starts = np.flatnonzero(first)
    groups = np.zeros((len(starts), 4), np.int64)
    groups[:, 0], groups[:, 2] = real[starts].sum(axis=1) - 1, np.diff(starts, append=len(heads))
    listed = np.column_stack((real & first[:, None], np.ones(len(heads), bool)))
    return Batch(column_levels(space.levels[:-1]), groups, np.column_stack((heads, lasts))[listed])
