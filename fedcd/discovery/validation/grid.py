"""The combinations of strategy, score and mixture that a validation compares."""

from collections.abc import Collection, Iterable

from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.discovery.registry import STRATEGIES, method
from fedcd.study.errors import InputError
from fedcd.study.settings import Settings, choose

PAPER_STRATEGIES = ("fed-hc-aipw", "fed-hc-ipw")


def named(setting: str, text: str, choices: Collection[str]) -> list[str]:
    """The choices that `text` lists with commas, in its order."""
    parts = (part for part in text.split(",") if part.strip())
    return list(dict.fromkeys(choose(setting, part, choices) for part in parts))


def scores_of(strategies: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(score for name in strategies for score in method(name).scores))


def first_of_grid(settings: Settings) -> Settings:
    """The settings, with the first strategy, score and mixture of their grid as the run's own."""
    main = settings.strategy or PAPER_STRATEGIES[0]
    strategy = [*named("strategy", settings.grid_strategies, STRATEGIES), main]
    scores = named("score", settings.grid_scores, scores_of(strategy))
    names = {
        "strategy": strategy[0],
        "score": next((name for name in scores if name in method(strategy[0]).scores), ""),
        "mixture": [*named("mixture", settings.grid_mixtures, MIXTURES), settings.mixture][0],
    }
    return settings.model_copy(update=names)


def grid(settings: Settings) -> list[Settings]:
    """The settings of each combination. The run's own come first."""
    main = settings.strategy
    strategies = named("strategy", settings.grid_strategies, STRATEGIES) or (
        PAPER_STRATEGIES if main in PAPER_STRATEGIES else [main]
    )
    scores = named("score", settings.grid_scores, scores_of([main, *strategies]))
    mixtures = named("mixture", settings.grid_mixtures, MIXTURES) or list(MIXTURES)
    cells = {label(settings): settings}
    for strategy in strategies:
        chosen = method(strategy)
        if chosen.local_only and not method(main).local_only:
            raise InputError(
                f"The strategy {strategy} runs only on the local engine. Name it first, or leave "
                "it out of the grid."
            )
        fitting = [score for score in scores or chosen.scores if score in chosen.scores]
        for score in fitting or chosen.scores[:1]:
            for mixture in mixtures:
                names = {"strategy": strategy, "score": score, "mixture": mixture}
                cell = settings.model_copy(update=names)
                cells.setdefault(label(cell), cell)
    return list(cells.values())


def label(cell: Settings) -> tuple[str, str, str | None]:
    return cell.strategy, cell.score, cell.mixture if method(cell.strategy).mixes else None
