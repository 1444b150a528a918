"""Fed-HC-aIPW: Algorithm 3 of Zanga et al. (2025), doi:10.1016/j.jbi.2025.104877.

To read it beside the paper, follow these names:

- `fed_hc` has the four stages of Algorithm 3, and `hill_climb` its search over neighbours.
- `MIXTURES` has GS, GW, LW and LS of Table 3, and `CRITERIA` the scores of Table 2.
- `AIPW` is the aIPW rule. Beside it are the two other rules, and the weights of Equation 3.
- Algorithm 1 runs at each site, as `learn_causes` in fedcd/sums/tables/missingness.py.
"""

from typing import ClassVar

from fedcd.discovery.hc.mixtures import MIXTURES, Queries
from fedcd.discovery.hc.plan import FED_HC_AIPW, fed_hc
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.model.graph import Graph
from fedcd.study.arrays import Floats, Ints
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.sums.tables.counts import FamilyRequest
from fedcd.sums.tables.weighting import AIPW, WeightingRule
from strategies.learning import LearningStrategy


class FedHcAipw(LearningStrategy):
    """Hill climbing with adaptive inverse probability weights.

    In each round the server sends (node, parent set) queries to every site. A site keeps the rows
    that hold a query's variables. It weights them, unless a cause of their missingness has holes
    itself and is outside the query. The server then aggregates the answers by the mixture.
    """

    method = FED_HC_AIPW
    weighting: ClassVar[WeightingRule] = AIPW

    def search(self, agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
        return fed_hc(self.weighting.name, agreement, study, settings, mixture=self)

    def request(self, queries: Queries) -> FamilyRequest:
        """Turn a round's (node, parent set) queries into the request that goes to the sites.

        Under GS, GW and LW a site answers each query with its own gain in score. Under LS it
        answers with its weighted table of counts.
        """
        return MIXTURES[queries.mixture].request(queries)

    def aggregate(self, queries: Queries, sums: Ints) -> Floats:
        """Turn the answers, added over all sites, into one gain in score for each query.

        GS adds the sites' gains as they are. GW weights each by the site's share of all rows, and
        LW by its share of the rows kept for that query. LS scores the sum of the tables.
        """
        return MIXTURES[queries.mixture].aggregate(queries, sums)
