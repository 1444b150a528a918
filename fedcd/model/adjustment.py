"""Which variables to adjust for, by a learned graph and its tiers.

A set holds the direct causes of the treatment, which close every back door. It also holds the other
causes of the outcome that cannot follow the treatment. Those add precision, and guard against an
edge into the treatment that the search missed. The link between treatment and outcome is ignored,
so nothing depends on whether it was learned. With tiers, the earlier variables join the set too.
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
from fedcd.study.text import listing, name_key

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
        sets = [list(dict.fromkeys([*each, *added])) for each in self.alternatives]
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


def from_graph(result: Result, treatment: str, outcome: str, *follow_up: str) -> Adjustment:
    """`follow_up` names any time and competing event, which are parts of the outcome."""
    for name, spec in result.declared.variables.items():
        if follow_up and name_key(spec.event or "") == name_key(outcome):
            outcome = name  # The graph has the event by a horizon in its place.
    treatment, outcome = (find("variable", name, result.variables) for name in (treatment, outcome))
    if treatment in later_than(result.tiers, outcome):
        raise InputError(
            f"The graph's tiers put {outcome!r} before {treatment!r}, so the treatment cannot "
            "cause it. Swap the two, or correct the tiers."
        )
    site = name_key(result.declared.site_variable or "")
    renamed = {n: outcome for n in result.variables if name_key(n) in map(name_key, follow_up)}
    edges = [
        replace(e, source=renamed.get(e.source, e.source), target=renamed.get(e.target, e.target))
        for e in result.edges
        if site not in (name_key(e.source), name_key(e.target))
    ]
    notices = _doubts(result, edges, treatment, outcome)
    edges = [e for e in edges if not {e.source, e.target} <= {treatment, outcome}]
    graph = _Neighbourhood(edges, treatment, outcome, later_than(result.tiers, treatment))

    earlier = _earlier(result, edges, treatment, outcome) - {*renamed, outcome}
    kept = {name: "it comes before the treatment" for name in earlier if name_key(name) != site}

    def set_with(parents: Collection[str]) -> dict[str, str]:
        return dict(sorted((kept | graph.set_with(parents)).items()))

    main = set_with([e.source for e in edges if e.target == treatment])
    others = {tuple(set_with(parents)) for parents in graph.possible_parents()}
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


def _earlier(result: Result, edges: Sequence[Edge], treatment: str, outcome: str) -> set[str]:
    """The variables of the tiers before the treatment, but for those that are surely not needed.

    A sparse search misses weak confounders, which together can bias an effect a great deal. So one
    is left out only if pairs without an edge are surely independent, and no path links it to
    either.
    """
    earlier = later_than(result.tiers[::-1], treatment)
    if (result.sparsity or 0) < _SURELY_SPARSE:
        return earlier
    both_ways = [*edges, *(Edge(edge.target, edge.source) for edge in edges)]
    return earlier & descendants(both_ways, [treatment, outcome])


def _doubts(result: Result, edges: Sequence[Edge], treatment: str, outcome: str) -> list[Notice]:
    notices = [
        note(
            "learned-adjustment",
            "The adjustment set comes from a learned graph, which can miss a confounder. The "
            "interval does not count that doubt.",
        )
    ]
    if not any(treatment in tier for tier in result.tiers):
        notices.append(
            warning(
                "no-tier",
                f"The graph has no tier for {treatment!r}, so the data alone said what comes "
                "before it, and they often get that wrong. Adjusting for what follows the "
                "treatment biases the estimate. Check the set, and learn again with tiers or give "
                "it with --adjust.",
                treatment,
            )
        )
    if treatment in descendants((edge for edge in edges if edge.directed), [outcome]):
        notices.append(
            warning(
                "outcome-causes-treatment",
                f"The graph has {outcome!r} as a cause of {treatment!r}, which contradicts "
                "the question. That path was ignored.",
                treatment,
                outcome,
            )
        )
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
    def __init__(self, edges: list[Edge], treatment: str, outcome: str, later: set[str]) -> None:
        self._edges, self._treatment, self._outcome = edges, treatment, outcome
        self._arrows = [edge for edge in edges if edge.oriented]
        self._later = later
        without_treatment = (edge for edge in self._arrows if edge.target != treatment)
        self._after_outcome = descendants(without_treatment, [outcome])

    def neighbours(self, name: str) -> set[str]:
        pairs = ({edge.source, edge.target} for edge in self._edges)
        return {other for pair in pairs if name in pair for other in pair} - {name}

    def possible_parents(self) -> Iterable[list[str]]:
        """The treatment's parents under each way to direct its open edges."""
        sure = [edge.source for edge in self._arrows if edge.target == self._treatment]
        children = {edge.target for edge in self._arrows if edge.source == self._treatment}
        undecided = sorted(self.neighbours(self._treatment) - {*sure, *children})
        if len(undecided) > _MOST_OPEN:
            raise InputError(
                f"The graph leaves {len(undecided)} directions at {self._treatment!r} open "
                f"({listing(undecided)}). Learn it again with tiers, or use --adjust."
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
        if name in descendants(self._arrows, [self._treatment]):
            return "it follows the treatment"
        return "it may follow the treatment or the outcome"
