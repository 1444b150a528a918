"""The methods by name, and the check of a run's settings against its method."""

from collections.abc import Sequence

from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.discovery.hc.plan import FED_HC_AIPW, FED_HC_IPW, FED_HC_PW
from fedcd.discovery.lim.federated import FED_LIM
from fedcd.discovery.lim.paper import LIM
from fedcd.discovery.method import Method
from fedcd.discovery.private.plan import FED_DP, check_private
from fedcd.discovery.tables.plan import FED_EM
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note
from fedcd.study.settings import PAPER_SETTINGS, Settings, choose, flag_name
from fedcd.study.study_file import Study
from fedcd.study.text import listing, name_key

STRATEGIES = {
    entry.name: entry
    for entry in (FED_HC_AIPW, FED_HC_IPW, FED_HC_PW, FED_EM, LIM, FED_LIM, FED_DP)
}


def method(strategy: str) -> Method:
    return STRATEGIES[strategy]


def _default_strategy(settings: Settings) -> str:
    """fed-em, unless the settings ask for the paper's grid or for what only a hill climb has."""
    climbing_score = name_key(settings.score) in {*FED_HC_AIPW.scores} - {*FED_EM.scores}
    climbs = settings.validation or settings.mixture or climbing_score
    return FED_HC_AIPW.name if climbs else FED_EM.name


def resolve(settings: Settings, study: Study) -> Settings:
    """The settings with every name checked and every default filled in."""
    chosen = method(
        choose("strategy", settings.strategy or _default_strategy(settings), STRATEGIES)
    )
    study.knowledge.check_cap(settings.max_parents)
    if chosen is FED_DP or FED_DP.name in settings.grid_strategies.lower():
        check_private(study, settings)
    elif settings.epsilon is not None:  # To ignore it would leave a user believing in a guarantee.
        raise InputError(
            f"{chosen.name} adds no noise, so --epsilon would guarantee nothing. Use --strategy "
            "fed-dp, or leave --epsilon out."
        )
    names = {
        "strategy": chosen.name,
        "score": choose(f"{chosen.name} score", settings.score or chosen.scores[0], chosen.scores),
        "mixture": choose("mixture", settings.mixture or PAPER_SETTINGS["mixture"], MIXTURES),
        "site_effects": settings.site_effects
        and choose("site-effects", settings.site_effects, ("on", "off")),
    }
    return settings.model_copy(update=names)


def ignored_setting_notices(settings: Settings, strategies: Sequence[str]) -> list[Notice]:
    """Name each setting that was changed from its default, though the run has no use for it."""
    changed = settings.model_dump(exclude_defaults=True)
    notices = [
        f"The setting {flag_name(name)} = {value} was ignored, as {listing(strategies)} "
        f"{'has' if len(strategies) == 1 else 'have'} no use for it."
        for name, value in changed.items()
        if value != PAPER_SETTINGS.get(name)
        and all(name in method(strategy).ignored_settings for strategy in strategies)
    ]
    if "folds" in changed and not settings.validation:
        notices.append(
            f"The setting folds = {settings.folds} was ignored, as nothing is validated."
        )
    return [note("ignored-setting", text) for text in notices]
