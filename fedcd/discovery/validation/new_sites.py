"""How the model would do at a new hospital: leave each site out in turn, and predict its rows.

The tables of all sites but one, beside those of all sites, would show that site's own. So the sum
over all sites is sent to the site that is left out. It takes its own counts away, predicts its own
rows, and answers with scores alone.
"""

import numpy as np

from fedcd.discovery.parameters import correction, families_of
from fedcd.discovery.validation.folds import Assessment, count
from fedcd.federation.plan import Plan
from fedcd.model.graph import Graph
from fedcd.model.sections import LeftOutSite
from fedcd.study.settings import Settings
from fedcd.sums.sample import Sample
from fedcd.sums.tables.new_site import DECIMALS, SCORES, NewSiteScores
from fedcd.sums.wire import to_fixed


def left_out_site(
    assessment: Assessment, settings: Settings, site: str, graph: Graph
) -> Plan[LeftOutSite]:
    """The scores at `site` of `graph`, with tables from the other sites."""
    families, weights = families_of(assessment.schema, graph.edges) or (), correction(settings)
    counts = yield from count(assessment, Sample(), weights, families)
    if not families or not counts.holds(families) or assessment.target is None:
        return LeftOutSite(site=site, edges=len(graph.edges))
    answers = yield NewSiteScores.of_families(
        **assessment.common(Sample(site=site)),
        correction=weights,
        families=families,
        target=assessment.target,
        counts=to_fixed(np.concatenate([counts.tables[family].ravel() for family in families])),
    )
    scores = {
        name: round(float(value), DECIMALS) if defined else None
        for name, defined, value in zip(SCORES, answers["defined"], answers["scores"], strict=True)
    }
    return LeftOutSite(site=site, edges=len(graph.edges), **scores)
