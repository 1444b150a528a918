"""The strategies by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fedcd.core.criteria import CRITERIA
from fedcd.core.outcome import Outcome
from fedcd.core.settings import Settings, choose
from fedcd.core.study import Study
from fedcd.mixtures import MIXTURES
from fedcd.plans.fed_hc import fed_hc
from fedcd.plans.plan import Plan


@dataclass(frozen=True)
class Method:
    plan: Callable[[Study, Settings], Plan[Outcome]]
    scores: tuple[str, ...] = tuple(CRITERIA)
    default_score: str = "bic"


METHODS = {
    "fed-hc-aipw": Method(partial(fed_hc, "aipw")),
    "fed-hc-ipw": Method(partial(fed_hc, "ipw")),
    "fed-hc-pw": Method(partial(fed_hc, "pairwise")),
}


def resolve(settings: Settings, study: Study) -> Settings:
    """The settings with every name checked and every default filled in."""
    strategy = choose("strategy", settings.strategy, METHODS)
    method = METHODS[strategy]
    study.knowledge.check_cap(settings.max_parents)
    names = {
        "strategy": strategy,
        "score": choose("score", settings.score or method.default_score, method.scores),
        "mixture": choose("mixture", settings.mixture, MIXTURES),
    }
    return settings.model_copy(update=names)
