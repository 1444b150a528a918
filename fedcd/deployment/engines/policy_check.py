"""Say in the first round what the sites' policies will refuse, with advice that fits the job.

Each site still applies its policy to every answer. This only spares the user the rounds until then.
"""

from collections.abc import Mapping

from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.discovery.registry import method
from fedcd.federation.session import Progress
from fedcd.site.policy import LEAST_MASKED_SITES, Policy, refusal
from fedcd.study.errors import InputError
from fedcd.study.settings import Declared, Settings
from fedcd.study.study_file import Study
from fedcd.study.text import at_sites
from fedcd.sums.hello import Greeting


def check_policies(
    study: Study,
    settings: Declared,
    masked: bool,
    progress: Progress,
    greetings: Mapping[str, Greeting],
) -> None:
    hidden = masked and len(greetings) >= LEAST_MASKED_SITES and not study.site_variable
    _check_release(settings, hidden, greetings)
    if isinstance(settings, Settings) and method(settings.strategy).mixes:
        limit = min(greeting.max_family for greeting in greetings.values())
        parents = Policy().max_family - 1 if settings.max_parents is None else settings.max_parents
        if parents >= limit:
            strictest = [site for site in greetings if greetings[site].max_family == limit]
            progress(
                f"{at_sites(strictest)}: the policy (max_family = {limit}) will stop the run if "
                f"the search needs a larger table. With max-parents {limit - 1} it cannot."
            )


def _check_release(settings: Declared, hidden: bool, greetings: Mapping[str, Greeting]) -> None:
    """`hidden` says whether masks hide each site's share of a sum."""
    learns = isinstance(settings, Settings)
    enough = {"tables", "masked"} if hidden else {"tables"}
    if isinstance(settings, Settings) and method(settings.strategy).mixes:
        enough |= set() if MIXTURES[settings.mixture].needs_tables else {"scores"}
    refusing = {site: g.release for site, g in greetings.items() if enough.isdisjoint(g.release)}
    lines = []
    for release in dict.fromkeys(refusing.values()):
        options = [f'ask the site to add "{"masked" if hidden else "tables"}" to `release`']
        if learns and "scores" in release:
            options.insert(0, "use a hill climb with the mixture GS, GW or LW and declared bins")
        if "masked" in release:
            masks = f"use secure aggregation over {LEAST_MASKED_SITES} or more sites"
            options.insert(0, f"{masks}, with no site variable")
        what = "masked sums" if hidden else "tables in clear"
        sites = at_sites([site for site in refusing if refusing[site] == release])
        lines.append(f"{sites}: {refusal(f'release = {list(release)}', what, options)}")
    if lines:
        raise InputError("\n".join(lines))
