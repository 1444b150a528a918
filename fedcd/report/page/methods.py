"""The text from which a methods section can be written."""

from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.discovery.method import Method
from fedcd.discovery.registry import STRATEGIES, method
from fedcd.model.edge import ARROW_CONFIDENCE
from fedcd.model.result import Result
from fedcd.report.wording import in_words
from fedcd.study.settings import flag_name
from fedcd.study.text import counted

_SCORES = {
    "aic": "the Akaike information criterion",
    "aicc": "the Akaike information criterion with a small-sample correction",
    "bic": "the Bayesian information criterion",
    "bicc": "the Bayesian information criterion with a small-sample correction",
    "hqc": "the Hannan-Quinn criterion",
    "bdeu": "the BDeu marginal likelihood",
    "bayes": "a Bayesian marginal likelihood",
}
_REFERENCES = {
    "Zanga et al.": "Zanga A, Bernasconi A, Lucas PJF, Pijnenborg H, Reijnen C, Scutari M, "
    "Constantinou AC. Federated causal discovery with missing data in a multicentric study on "
    "endometrial cancer. J Biomed Inform, 2025. doi:10.1016/j.jbi.2025.104877",
    "Liu and Constantinou": "Liu Y, Constantinou AC. Greedy structure learning from data that "
    "contain systematic missing values. Mach Learn 111(10), 2022, 3867-3896.",
    "Bodewes and Scutari": "Bodewes T, Scutari M. Learning Bayesian networks from incomplete data "
    "with the node-average likelihood. Int J Approx Reason 138, 2021, 145-160.",
    "Zeng et al.": "Zeng Y, et al. Causal discovery for linear mixed data. CLeaR, 2022.",
}


def _method(result: Result) -> Method:
    return method(result.settings["strategy"])


def paragraphs(result: Result) -> list[str]:
    return [" ".join(part) for part in (_learning(result), _checking(result)) if part]


def _learning(result: Result) -> list[str]:
    settings, knowledge = result.settings, result.declared.knowledge
    chosen, score = _method(result), settings["score"]
    search = chosen.description or chosen.name
    if result.model == "additive":
        score = "bayes"
        if not result.privacy:  # The strategy's description is of a search that was set aside.
            search = f"a search over an additive model (strategy {chosen.name})"
    text = [
        f"We learned a directed acyclic graph over {counted(len(result.variables), 'variable')} "
        f"from {counted(result.rows, 'record')} at "
        f"{counted(len(result.sites), 'site')}, by {search}, as "
        f"implemented in fedcd {result.versions['fedcd']}.",
        "The records stayed at their sites, which answered with aggregate statistics."
        if settings["engine"] == "superlink"
        else "The federation was simulated on one machine, with each site's records kept apart.",
        f"Graphs were compared by {_SCORES.get(score, f'the score {score}')}.",
    ]
    if privacy := result.privacy:
        text.append(
            "The sites added discrete Gaussian noise, calibrated by zero-concentrated differential "
            f"privacy to ε = {privacy.epsilon:g} and δ = {privacy.delta:g} for adding or removing "
            "one patient."
        )
    if chosen.mixes:
        text.append(f"{_mixture(settings['mixture'])} (mixture {settings['mixture']}).")
    if _method(result).learns_missingness:
        text.append(
            "Each site learned what its missing values depend on by tests at level "
            f"{settings['alpha']:g}, given up to "
            f"{counted(settings['max_conditioning'], 'other variable')}."
        )
    if result.model == "additive" and result.equations is not None:
        text.append("The residuals contradicted the linear model, so it gave only the equations.")
    if result.bins:
        text.append(f"We cut {counted(len(result.bins), 'numeric variable')} into intervals.")
    if name := result.declared.site_variable:
        text.append(f"The site was included as the variable {name}.")
    if result.site_effects:
        names = in_words([result.labels[name] for name in result.site_effects])
        text.append(f"We adjusted for the site by giving {names} an intercept at each site.")
    elif len(result.sites) > 1 and not result.declared.site_variable:
        text.append("The graph was not adjusted for the site.")
    if randomised := [
        result.labels[v] for v in result.variables if result.declared.spec(v).randomised
    ]:
        text.append(f"No edge could enter {in_words(randomised)}, which we declared randomised.")
    rules = [
        counted(len(items), noun)
        for items, noun in (
            (knowledge.tiers, "ordered tier"),
            (knowledge.required, "required edge"),
            (knowledge.forbidden, "forbidden edge"),
        )
        if items
    ]
    text.append(
        f"Prior knowledge consisted of {in_words(rules)}."
        if rules
        else f"No {'other ' * bool(randomised)}prior knowledge was used."
    )
    if (most := settings["max_parents"]) is not None:
        text.append(f"A variable could have at most {counted(most, 'parent')}.")
    if any(edge.confidence is not None for edge in result.edges):
        text.append(
            "The probability of each link, and each edge's confidence, come from an additive "
            "model, over graphs that may have hidden common causes. We drew an edge as an arrow if "
            f"its confidence was at least {ARROW_CONFIDENCE}, or if prior knowledge directed it"
            + f" and the probability of its link was at least {ARROW_CONFIDENCE}"
            * any(edge.link is not None for edge in result.edges)
            + "."
        )
    if result.tables is not None:
        counts = (
            "inverse-probability-weighted counts"
            if _method(result).learns_missingness
            else "noisy counts, drawn towards what the correlations predict"
            if result.privacy
            else "counts"
        )
        text.append(
            f"Conditional probabilities were estimated from the sites' summed {counts}, under "
            + (
                "a Dirichlet prior centred on a model without interactions."
                if any(table.counts for table in result.tables.values())
                else "a BDeu prior with an equivalent sample size of 1."
            )
        )
    return text


def _mixture(name: str) -> str:
    """A result may name a mixture that was added by the program that made it, and is gone now."""
    return MIXTURES[name].description if name in MIXTURES else "A custom rule combined the sites"


def _checking(result: Result) -> list[str]:
    text = []
    if result.bootstrap is not None:
        resamples = counted(result.bootstrap.replicates, "bootstrap resample")
        text.append(
            f"We repeated the search on {resamples}, each drawn within sites. An edge's strength "
            "is the share of resamples that link its two variables, and the averaged graph keeps "
            f"the edges with a strength above {result.bootstrap.threshold:g}."
        )
    if result.validation and (cells := result.validation.grid):
        measures = {
            "nal_in": "the node-average likelihood (Bodewes and Scutari 2021)",
            "confidence_in": "one minus the mean p-value of chi-square tests of the edges",
            "auc_in": f"the area under the ROC curve for {result.validation.target}, predicted "
            "from all other recorded variables",
        }
        taken = [
            name
            for key, name in measures.items()
            if any(getattr(c, key) is not None for c in cells)
        ]
        text.append(
            f"Following Zanga et al. (2025), we assessed {counted(len(cells), 'combination')} of "
            f"settings by {result.validation.folds}-fold cross-validation stratified by site. "
            "The graph, its parameters and any causes of missingness were learned on the training "
            "folds alone."
        )
        if taken:
            text.append(f"In and out of sample, we measured {in_words(taken)}.")
        if result.validation.left_out_sites:
            text.append("We predicted each site in turn from a model of the other sites.")
        if result.validation.single_source:
            text.append("We also learned graphs from single sites alone.")
    return text


def assumptions(result: Result) -> list[tuple[str, str]]:
    """What must hold for an arrow to be read as a cause."""
    assumed = [
        (
            "No hidden common cause",
            "Whatever influences two of the variables is itself among them. If not, a link may "
            "stand for a shared cause that nobody recorded.",
        ),
        ("No feedback", "No variable influences itself, directly or by way of others."),
        (
            "No effects that cancel",
            "Variables that are causally connected are also associated. A weak link can go "
            "unseen in a small sample, so a missing link is no proof of independence.",
        ),
        (
            "One mechanism at all sites",
            "Sites may differ in what they record. Given its direct causes, each variable "
            "behaves alike everywhere"
            + (
                ", except where the site is one of them."
                if result.declared.site_variable
                else ", apart from the site effects."
                if result.site_effects
                else "."
            ),
        ),
    ]
    if _method(result).learns_missingness:
        missing = (
            "Missingness depends on other variables",
            "Whether a value is missing may depend on the other variables, in a different way at "
            "each site. If it depends on the missing value itself, no method can tell from the "
            "data, and the correction does not remove the bias.",
        )
    else:
        missing = (
            "Values are missing by chance",
            "Incomplete records are left out of a statistic, with no correction for why they "
            "are incomplete.",
        )
    assumed.append(missing)
    if result.model == "additive":
        assumed.append(
            (
                "Additive effects",
                "The effects of a variable's causes add up. Each may bend, but none changes with "
                "another cause.",
            )
        )
    if result.model == "linear":
        assumed.append(
            (
                "Linear effects",
                "A numeric variable is a linear function of its causes plus noise that is not "
                "Gaussian, and a categorical one follows a logistic model. The directions rest "
                "on this.",
            )
        )
    if result.bins:
        assumed.append(
            (
                "Intervals are fine enough",
                "Values within one interval count as equal. Coarse intervals can leave a link "
                "that a finer adjustment would remove.",
            )
        )
    if "knowledge" in result.study:
        assumed.append(
            ("The prior knowledge is right", "The search obeyed it and did not test it.")
        )
    return assumed


def settings(result: Result) -> list[tuple[str, object]]:
    """The settings that had a say in this run, by the names of their flags."""
    unused = {"validation", "grid_strategies", "grid_scores", "grid_mixtures"}
    unused.update(
        _method(result).ignored_settings,
        () if result.validation else ("folds", "target", "leave_site_out"),
    )
    return [
        (flag_name(key), "none" if value in (None, "") else value)
        for key, value in result.settings.items()
        if key not in unused
    ]


def knowledge(result: Result) -> list[tuple[str, str]]:
    rules = result.declared.knowledge
    tiers = [(f"Tier {k}", ", ".join(names)) for k, names in enumerate(result.tiers, 1)]
    return tiers + [
        (title, "; ".join(f"{a} \N{RIGHTWARDS ARROW} {b}" for a, b in pairs))
        for title, pairs in (("Required", rules.required), ("Forbidden", rules.forbidden))
        if pairs
    ]


def glossary(result: Result) -> list[tuple[str, str]]:
    """The strategies, scores and mixtures of the validation, in words."""
    cells = result.validation.grid if result.validation else []
    texts = {cell.strategy: STRATEGIES[cell.strategy].description for cell in cells}
    texts |= {cell.score: _SCORES.get(cell.score, "") for cell in cells}
    texts |= {cell.mixture: _mixture(cell.mixture) for cell in cells if cell.mixture}
    return [(name, f"{text[0].upper()}{text[1:]}.") for name, text in texts.items() if text]


def references(result: Result) -> list[str]:
    text = " ".join(paragraphs(result))
    return [reference for authors, reference in _REFERENCES.items() if authors in text]
