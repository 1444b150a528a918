"""The Flower Strategies of fedcd. docs/flower.md shows how to use one in your own ServerApp."""

from strategies.fed_dp import FedDp
from strategies.fed_em import FedEm
from strategies.fed_hc_aipw import FedHcAipw
from strategies.fed_hc_ipw import FedHcIpw
from strategies.fed_hc_pw import FedHcPw
from strategies.fed_lim import FedLim
from strategies.simulated import simulated_sites

__all__ = ["FedDp", "FedEm", "FedHcAipw", "FedHcIpw", "FedHcPw", "FedLim", "simulated_sites"]

BY_NAME = {cls.method.name: cls for cls in (FedHcAipw, FedHcIpw, FedHcPw, FedEm, FedLim, FedDp)}
