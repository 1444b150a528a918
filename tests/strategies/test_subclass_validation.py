"""A validation runs the search of the Strategy that it validates."""

import pytest
from support import clinics, site_of

import fedcd
from fedcd.deployment.engines.local import run_plan
from fedcd.discovery.pipeline import pipeline
from fedcd.federation.cost import Cost
from strategies import FedHcAipw

GRID = {"validation": True, "folds": 2, "grid_scores": "bic", "grid_mixtures": "LS,GS"}


def validation_of(strategy):
    config, cost = strategy.config, Cost()
    plan = pipeline(config.study, config.settings, cost, strategy.search)
    sites = [site_of(name, frame) for name, frame in clinics(rows=16).items()]
    return run_plan(plan, sites, cost, print).validation


def test_the_folds_are_searched_by_the_subclass():
    class NoParents(FedHcAipw):
        def search(self, agreement, study, settings):
            return super().search(agreement, study, settings.model_copy(update={"max_parents": 0}))

    validation = validation_of(NoParents(**GRID))
    assert {(cell.strategy, cell.edges > 0) for cell in validation.grid} == {
        ("fed-hc-aipw", False),
        ("fed-hc-ipw", True),
    }


def test_each_combination_keeps_its_own_mixture():
    grid = validation_of(FedHcAipw(**GRID)).grid
    options = {"folds": 2, "score": "bic", "mixture": ["LS", "GS"], "progress": False}
    expected = fedcd.validate(clinics(rows=16), **options).to_dict()["validation"]["grid"]
    assert [cell.nal_out for cell in grid] == pytest.approx([cell["nal_out"] for cell in expected])
    assert grid[0].nal_out != grid[1].nal_out
