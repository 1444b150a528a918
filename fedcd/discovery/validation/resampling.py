"""Run many searches in shared rounds, each on its own sample of the rows."""

from collections.abc import Sequence
from dataclasses import replace

from fedcd.discovery.method import Search
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import on_sample, together
from fedcd.model.graph import Graph
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.sums.sample import Sample

_PAIRS_AT_ONCE = 1_000_000
"""A search remembers a few gains for each pair of variables, so this bounds the memory."""
_LEAST_AT_ONCE = 21
"""The graph of all rows and 20 resamples always share their rounds, however wide the table."""


def search(
    agreement: Agreement,
    study: Study,
    settings: Settings,
    sample: Sample,
    learner: Search,
) -> Plan[Graph]:
    """Learn a graph from one sample of the rows."""
    if sample.site is not None:
        agreement = replace(agreement, sites={sample.site: agreement.sites[sample.site]})
    if sample.without is not None:
        others = {site: rows for site, rows in agreement.sites.items() if site != sample.without}
        agreement = replace(agreement, sites=others)
    return on_sample(learner(agreement, study, settings), sample)


def side_by_side(searches: Sequence[Plan[Graph]], variables: int) -> Plan[list[Graph]]:
    at_once = max(_PAIRS_AT_ONCE // variables**2, _LEAST_AT_ONCE)
    graphs: list[Graph] = []
    for start in range(0, len(searches), at_once):
        graphs += yield from together(searches[start : start + at_once])
    return graphs
