"""Which variables to adjust for, by a learned graph and its tiers.

A set holds the direct causes of the treatment, which close every back door. It also holds the other
causes of the outcome that cannot follow the treatment. Those add precision, and guard against an
edge into the treatment that the search missed. The link between treatment and outcome is ignored,
so nothing depends on whether it was learned. With tiers, the earlier variables join the set too.

Only a surely sparse graph can tell a confounder from a mediator. Any other needs tiers for that.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, islice

from fedcd.model.directions import descendants
from fedcd.model.edge import Edge
from fedcd.model.result import Result
from fedcd.model.sections import GraphPart
from fedcd.model.vocabulary import find
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note, warning
from fedcd.study.text import listing, name_key, quoted, toml_string

MOST_SETS = 16
"""Each set is a whole estimate. This many cover four open directions at the treatment."""
_SURELY_SPARSE = 0.999
_MOST_OPEN = 12
"""With more open directions, even listing the sets would take long."""


@dataclass(frozen=True)
class Adjustment:
    reasons: dict[str, str]
    """The variables of the main set, each with why it is there."""
    alternatives: list[list[str]] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    graph: GraphPart | None = None
    """The part of the learned graph around the treatment and the outcome."""

    def also(self, names: Sequence[str], reason: str) -> "Adjustment":
        """The same with more variables in every set."""
        held = set(map(name_key, self.reasons))
        added = [name for name in names if name_key(name) not in held]
        reasons = self.reasons | dict.fromkeys(added, reason)
        sets = [list(dict.fromkeys([*chosen, *added])) for chosen in self.alternatives]
        return replace(self, reasons=reasons, alternatives=sets)

    @property
    def names(self) -> list[str]:
        """The variables of all the sets."""
        return sorted(
            {*self.reasons, *(name for names in self.alternatives for name in names)}, key=name_key
        )


def later_than(tiers: Sequence[Sequence[str]], name: str) -> set[str]:
    """The variables in the tiers after that of `name`."""
    for number, tier in enumerate(tiers):
        if name_key(name) in map(name_key, tier):
            return {other for later in tiers[number + 1 :] for other in later}
    return set()


def with_tiers(result: Result, tiers: Sequence[Sequence[str]]) -> Result:
    """The result with these tiers, unless those that it has place more of its variables."""
    spelling = {name_key(name): name for name in result.variables}
    given = tuple(tuple(spelling[k] for k in map(name_key, t) if k in spelling) for t in tiers)
    fuller = max(given, result.tiers, key=lambda order: sum(map(len, order)))
    return result.model_copy(update={"tiers": fuller})


def from_graph(
    result: Result, treatment: str, outcome: str, *follow_up: str, randomised: bool = False
) -> Adjustment:
    """`follow_up` names any time and competing event, which are parts of the outcome."""
    for name, spec in result.declared.variables.items():
        if follow_up and name_key(spec.event or "") == name_key(outcome):
            outcome = name  # The graph has the event by a horizon in its place.
    treatment, outcome = (find("variable", name, result.variables) for name in (treatment, outcome))
    site = name_key(result.declared.site_variable or "")
    renamed = {n: outcome for n in result.variables if name_key(n) in map(name_key, follow_up)}
    edges = [
        replace(e, source=renamed.get(e.source, e.source), target=renamed.get(e.target, e.target))
        for e in result.edges
        if site not in (name_key(e.source), name_key(e.target))
    ]
    earlier, later = (later_than(tiers, treatment) for tiers in (result.tiers[::-1], result.tiers))
    after_outcome = descendants((edge for edge in edges if edge.directed), [outcome])
    if outcome in earlier or (outcome not in later and treatment in after_outcome):
        raise InputError(
            f"The graph puts {outcome!r} before {treatment!r}, so the treatment cannot cause it. "
            "Swap the two, or give their order in the study's tiers."
        )
    edges = [e for e in edges if not {e.source, e.target} <= {treatment, outcome}]
    graph = _Neighbourhood(edges, treatment, outcome, earlier, later)
    covariates = {n for n in result.variables if name_key(n) != site} - {*renamed, outcome}
    unordered, peers = covariates - earlier - later - {treatment}, set()
    if (result.sparsity or 0) >= _SURELY_SPARSE:
        # Any other graph misses weak confounders, which together can bias an effect a great deal.
        both_ways = [*edges, *(Edge(edge.target, edge.source) for edge in edges)]
        covariates &= descendants(both_ways, [treatment, outcome])
    elif not randomised:
        peers = _peers(result, treatment, outcome, unordered) - graph.after_treatment
    kept = dict.fromkeys(sorted(earlier & covariates), "it comes before the treatment")

    def set_with(parents: Collection[str]) -> dict[str, str]:
        # Without confounding, a variable that may follow the treatment can only add bias.
        chosen = (kept | graph.set_with(parents)).items()
        return {name: why for name, why in sorted(chosen) if name in earlier or not randomised}

    main = dict.fromkeys(peers, "it is in the treatment's tier")
    main = dict(
        sorted((main | set_with([e.source for e in edges if e.target == treatment])).items())
    )
    others = {tuple(set_with(parents)) for parents in graph.possible_parents()}
    others |= {tuple(kept)} if peers else set()
    notices = _doubts(result, treatment, outcome)
    alternatives = sorted(others - {tuple(main)}, key=lambda names: (len(names), names))
    if len(alternatives) >= MOST_SETS:
        notices.append(
            note(
                "more-adjustment-sets",
                f"The graph allows more adjustment sets than the {MOST_SETS} that were tried.",
            )
        )
    beside = graph.neighbours(treatment) | graph.neighbours(outcome)
    left_out = {name: graph.why_not(name) for name in sorted(beside - main.keys())}
    part = result.around({treatment, outcome, *renamed})
    return Adjustment(main, list(map(list, alternatives[: MOST_SETS - 1])), left_out, notices, part)


def _peers(result: Result, treatment: str, outcome: str, unordered: set[str]) -> set[str]:
    """The variables that share the treatment's tier. Any other that is `unordered` is refused."""
    peers = {n for tier in result.tiers if treatment in tier and outcome not in tier for n in tier}
    if unknown := sorted(unordered - peers):
        raise InputError(
            f"No tiers say whether {quoted(unknown)} came before {treatment!r} or after it, and "
            "the data cannot tell a confounder from a consequence. Name the confounders with "
            "--adjust in place of --graph, or give every variable a tier in the study file "
            "(--study). The graph need not be learned again:\n    [knowledge]\n"
            f'    tiers = [["EARLIER", "..."], [{toml_string(treatment)}], ["LATER", "..."]]'
        )
    return unordered


def _doubts(result: Result, treatment: str, outcome: str) -> list[Notice]:
    notices = [
        note(
            "learned-adjustment",
            "The adjustment set comes from a learned graph, which can miss a confounder. The "
            "interval does not count that doubt.",
        )
    ]
    if frozenset((treatment, outcome)) in result.hidden_pairs:
        notices.append(
            warning(
                "hidden-cause",
                f"{treatment!r} and {outcome!r} show signs of a hidden common cause, for "
                "which no set can adjust. The estimate may be confounded.",
                treatment,
                outcome,
            )
        )
    return notices


class _Neighbourhood:
    def __init__(
        self, edges: list[Edge], treatment: str, outcome: str, earlier: set[str], later: set[str]
    ) -> None:
        self._edges, self._treatment, self._outcome = edges, treatment, outcome
        self._arrows = [edge for edge in edges if edge.oriented]
        self._earlier, self._later = earlier, later
        self.after_treatment = descendants(self._arrows, [treatment])
        without_treatment = (edge for edge in self._arrows if edge.target != treatment)
        self._after_outcome = descendants(without_treatment, [outcome])

    def neighbours(self, name: str) -> set[str]:
        pairs = ({edge.source, edge.target} for edge in self._edges)
        return {other for pair in pairs if name in pair for other in pair} - {name}

    def possible_parents(self) -> Iterable[list[str]]:
        """The treatment's parents under each way to direct its open edges."""
        sure = {edge.source for edge in self._arrows if edge.target == self._treatment}
        sure |= self._earlier & self.neighbours(self._treatment)
        children = {edge.target for edge in self._arrows if edge.source == self._treatment}
        placed = {*sure, *children, *self._later}
        undecided = sorted(self.neighbours(self._treatment) - placed)
        if len(undecided) > _MOST_OPEN:
            raise InputError(
                f"The graph leaves {len(undecided)} directions at {self._treatment!r} open "
                f"({listing(undecided)}). Give it a tier of its own, or use --adjust."
            )
        subsets = chain.from_iterable(
            combinations(undecided, size) for size in range(len(undecided) + 1)
        )
        return ([*sure, *subset] for subset in islice(subsets, 4 * MOST_SETS))

    def set_with(self, parents: Collection[str]) -> dict[str, str]:
        """The set, if these are the treatment's parents, with the reason for each member."""
        treatment = self._treatment
        parents = set(parents) - self._after_outcome - self._later
        turned = [Edge(edge.target, edge.source) for edge in self._edges if not edge.oriented]
        onward = [e for e in (*self._edges, *turned) if e.target not in {*parents, treatment}]
        after = descendants(onward, [treatment, self._outcome, *self._later])
        back = [Edge(edge.target, edge.source) for edge in onward if edge.source != treatment]
        on_the_way = descendants(back, [self._outcome]) & after
        causes = {e.source for e in (*self._edges, *turned) if e.target in on_the_way} - after
        return {
            name: "a cause of "
            + " and of ".join(
                ["the treatment"] * (name in parents) + ["the outcome"] * (name in causes)
            )
            for name in sorted(parents | causes)
        }

    def why_not(self, name: str) -> str:
        if name in self._later:
            return "it is in a later tier than the treatment"
        if name in self._after_outcome:
            return "it follows the outcome"
        if name in self.after_treatment:
            return "it follows the treatment"
        return "it may follow the treatment or the outcome"
