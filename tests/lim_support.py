"""Small mixed tables, and the parts of a search on their own."""

import numpy as np
import pandas as pd
from support import site_of

from fedcd.deployment.engines.local import run_plan
from fedcd.discovery.lim.design import agree_design
from fedcd.discovery.lim.fits import Fits
from fedcd.federation.agreement.variables import agree
from fedcd.federation.cost import Cost
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study

CHAIN = [("a", "b"), ("b", "c")]


def chain(seed=0, rows=600):
    """a -> b -> c, with c binary."""
    rng = np.random.default_rng(seed)
    a = 5 + rng.laplace(size=rows)
    b = 2 * a - 9 + 1.5 * rng.laplace(size=rows)
    return pd.DataFrame({"a": a, "b": b, "c": (b - 1 + rng.logistic(size=rows) > 0) * 1})


def with_levels(seed=0, rows=600):
    """The chain, and a -> m -> z with four levels of m."""
    rng, table = np.random.default_rng([seed, 1]), chain(seed, rows)
    logits = np.outer(table.a - 5, [0, 1.5, -1.5, 0]) + rng.gumbel(size=(rows, 4))
    m = np.array(list("pqrs"))[logits.argmax(axis=1)]
    return table.assign(m=m, z=3 * (m == "s") + rng.laplace(size=rows))


class Bench:
    """One site, with the design agreed and nothing fitted yet."""

    def __init__(self, table, rows="imputed"):
        self.sites, self.rows = [site_of("site", table)], rows
        agreement = self.run(agree(Study(), discrete=False))
        self.design = self.run(agree_design(agreement, Study(), Settings(), complete_rows=False))
        self.fits = Fits(self.design.surrogate(), "bic")

    def run(self, plan):
        return run_plan(plan, self.sites, Cost(), lambda line: None)

    def ask(self, steps):
        return self.run(self.design.ask(steps, self.rows))

    def converge(self, families):
        fits = [self.fits.get(family) for family in families]
        for _ in range(12):
            self.ask(self.fits.step(fits))
        return fits
