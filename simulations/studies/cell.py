"""Run one cell of the grid: draw a federation, and run each learner on the same rows."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fedcd.deployment.engines.local import run_plan
from fedcd.discovery.registry import method
from fedcd.federation.agreement.variables import Agreement, agree
from fedcd.federation.cost import Cost
from fedcd.site.gate import Site
from fedcd.study.arrays import Bytes2
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from simulations.federation import Federation, SyntheticSource, site_name
from simulations.metrics import compare
from simulations.studies.design import COMPLETE, POOLED, SITES, Cell, Learner, Scores


@dataclass(frozen=True)
class Pooled(Federation):
    """The same federation, with all its sites' rows at one site."""

    def codes(self, site: int) -> Bytes2:
        return np.concatenate([Federation.codes(self, each) for each in range(SITES)], axis=1)


def _silent(_line: str) -> None:
    pass


def run_cell(cell: Cell, learners: list[Learner]) -> list[Scores]:
    federation = Federation(cell.network, cell.ratio, cell.missingness, cell.seed)
    pooled = Pooled(cell.network, cell.ratio, cell.missingness, cell.seed)
    baselines = {POOLED: pooled, COMPLETE: replace(pooled, mechanism="none")}

    @cache
    def set_up(drawn: Federation) -> tuple[list[Site], Agreement, Cost]:
        """The sites are kept, so each learns the causes of its holes once for all the learners."""
        numbers = range(1 if isinstance(drawn, Pooled) else SITES)
        sites = [Site(site_name(number), SyntheticSource(drawn, number)) for number in numbers]
        cost = Cost()
        return sites, run_plan(agree(Study()), sites, cost, _silent), cost

    @cache
    def learn(drawn: Federation, settings: Settings) -> Scores:
        sites, agreement, so_far = set_up(drawn)
        cost = replace(so_far)
        search = method(settings.strategy).search(agreement, Study(), settings)
        edges = run_plan(search, sites, cost, _silent).edges
        accuracy = compare([(edge.source, edge.target) for edge in edges], drawn.true_edges)
        shares = (round(share, 6) for share in (accuracy.precision, accuracy.recall, accuracy.f1))
        rows = sum(agreement.sites.values())
        return Scores._make((rows, len(edges), *shares, accuracy.shd, cost.total_rounds))

    def settings_of(learner: Learner) -> Settings:
        # At one site the mixtures agree, and on complete rows so do the strategies.
        return Settings(
            strategy="fed-hc-pw" if learner.method == COMPLETE else learner.strategy,
            score=learner.score,
            mixture="GS" if learner.method in baselines else learner.method,
        )

    return [learn(baselines.get(each.method, federation), settings_of(each)) for each in learners]
