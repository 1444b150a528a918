"""The hill climb of Zanga et al. (2025), with pair-wise deletion and no weights."""

from fedcd.discovery.hc.plan import FED_HC_PW
from fedcd.sums.tables.weighting import PAIRWISE
from strategies.fed_hc_aipw import FedHcAipw


class FedHcPw(FedHcAipw):
    """A site keeps the rows that hold a query's variables, and counts each of them once.

    That is unbiased only where values are missing completely at random. The queries and the
    mixtures are those of `FedHcAipw`.
    """

    method = FED_HC_PW
    weighting = PAIRWISE
