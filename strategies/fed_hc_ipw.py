"""Fed-HC-IPW: the hill climb of Zanga et al. (2025), with plain inverse probability weights."""

from fedcd.discovery.hc.plan import FED_HC_IPW
from fedcd.sums.tables.weighting import IPW
from strategies.fed_hc_aipw import FedHcAipw


class FedHcIpw(FedHcAipw):
    """A site keeps the rows that hold a query's variables and their causes of missingness.

    It always weights them. The queries and the mixtures are those of `FedHcAipw`.
    """

    method = FED_HC_IPW
    weighting = IPW
