"""The strategies by name."""

from importlib import import_module

from fedcd.core.settings import Settings, choose
from fedcd.core.study import Study
from fedcd.methods.hc.mixtures import MIXTURES
from fedcd.methods.method import Method

STRATEGIES = {
    "fed-hc-aipw": "hc.plan",
    "fed-hc-ipw": "hc.plan",
    "fed-hc-pw": "hc.plan",
    "fed-em": "em.plan",
    "lim": "lim.paper",
    "fed-lim": "lim.federated",
}
"""The module of `fedcd.methods` that has each in its `METHODS`. Only the chosen one is imported."""


def method(strategy: str) -> Method:
    found: Method = import_module(f"fedcd.methods.{STRATEGIES[strategy]}").METHODS[strategy]
    return found


def resolve(settings: Settings, study: Study) -> Settings:
    """The settings with every name checked and every default filled in."""
    strategy = choose("strategy", settings.strategy, STRATEGIES)
    scores = method(strategy).scores
    study.knowledge.check_cap(settings.max_parents)
    names = {
        "strategy": strategy,
        "score": choose(f"{strategy} score", settings.score or scores[0], scores),
        "mixture": choose("mixture", settings.mixture, MIXTURES),
    }
    return settings.model_copy(update=names)
