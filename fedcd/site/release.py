"""The one place where a site's policy is applied to an answer, and where the answer becomes bytes.

Each disclosure rule is one method of `_Rules`, named after its key in the site file. docs/site.md
describes the same rules for the owner of the data.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, assert_never, get_args

import numpy as np
from numpy.typing import NDArray

from fedcd.site.masking import Masks
from fedcd.site.noise import Noise
from fedcd.site.peers import OtherSites
from fedcd.site.policy import OPEN, ROWS_A_PARAMETER, Policy, refusal
from fedcd.study.arrays import Flags, Ints
from fedcd.study.errors import FedcdError
from fedcd.study.profile import ColumnProfile
from fedcd.sums import blocks
from fedcd.sums.blocks import Block, Members, RowsBehind, Score, Statistics
from fedcd.sums.quantiles import Quantiles
from fedcd.sums.request import RULES, Answer, Request, Rule
from fedcd.sums.sample import Sample
from fedcd.sums.wire import Packet, encode, from_fixed

Form = Literal["description", "noisy sums", "masked sums", "scores", "tables"]
"""What the audit log calls an answer, from the least that one can show to the most."""


class Part(NamedTuple):
    """One of the requests that share a round, with what the site computed for it."""

    request: Request
    blocks: Mapping[str, Block] | None
    """None where the request is for another site alone. This one then adds zeros."""
    other_sites: OtherSites | None
    """The other sites in the sum, if masks hide this site's share among enough of them."""


@dataclass
class Disclosure:
    """What an answer showed, for the audit log."""

    forms: set[Form] = field(default_factory=lambda: {"description"})
    largest_family: int = 0
    abstentions: int = 0
    perhaps_alone: int = 0
    """The masked items to which, for all that this site can tell, no other site added."""

    @property
    def form(self) -> Form:
        return max(self.forms, key=get_args(Form).index)


class Released(NamedTuple):
    answer: Answer
    packet: Packet
    disclosure: Disclosure


def release(
    site: str,
    policy: Policy,
    parts: Sequence[Part],
    masks: Masks | None,
    noise: Noise | None = None,
) -> Released:
    """Apply the policy to every block, add the noise and the masks, and encode the answer.

    Raises:
        InputError: The policy does not allow a request that the run cannot do without.
    """
    disclosure, sums = Disclosure(), []
    fields: dict[str, Any] = {"noise_variance": noise.variance} if noise else {}
    for request, computed, other_sites in parts:
        if computed is None:
            sums.append(np.zeros(request.sums_size(), np.int64))
            continue
        rules = _Rules(policy, request, other_sites, disclosure)
        summed = {}
        for name, block in computed.items():
            if isinstance(block, blocks.InClear):
                fields[name] = rules.in_clear(name, block)
            else:
                summed[name] = rules.summed(block, list(computed.values())).ravel()
                if noise and isinstance(block, Statistics) and block.cell_names:
                    summed[name] = noise.added(summed[name], block.lengths, block.cell_names())
        sizes = {name: field.size for name, field in request.fields().items()}
        if sizes != {name: len(numbers) for name, numbers in summed.items()}:
            raise FedcdError("Its answer was not of the size that the request allows.")
        if request.sums_size():
            disclosure.forms.add("masked sums" if other_sites else "scores")
        sums += [summed[name] for name in sizes]
    joined = sums[0] if len(sums) == 1 else np.concatenate([np.zeros(0, np.int64), *sums])
    answer_type = parts[0].request.answer_type
    answer = answer_type(site=site, sums=masks.apply(joined) if masks else joined, **fields)
    return Released(answer, encode(answer), disclosure)


class _Verdict(NamedTuple):
    """What becomes of each item of a block."""

    in_clear: Flags
    """No mask hides the site's share: there is none, or no other site can add to the sum."""
    abstains: Flags
    """The site takes no part, and sends zeros. The other sites' answers still count."""
    declines: dict[Rule, Flags]
    """The site says that it gives no answer, so that the coordinator does without the item."""

    @property
    def declined(self) -> Flags:
        return np.asarray(np.logical_or.reduce(list(self.declines.values())))


class _Rules:
    """A policy, applied to the answer to one request."""

    def __init__(
        self,
        policy: Policy,
        request: Request,
        other_sites: OtherSites | None,
        disclosure: Disclosure,
    ) -> None:
        self._policy, self._request, self._other_sites = policy, request, other_sites
        self._disclosure = disclosure
        self._verdicts: dict[tuple[RowsBehind, str], _Verdict] = {}

    # The rules. Each gives the items that it applies to.

    def _release(self, kind: str, in_clear: Flags) -> Flags:
        """Only the kinds of statistic that the policy lists may leave. "tables" allows all."""
        allowed = self._policy.release
        if "tables" in allowed or kind in allowed:
            return np.zeros_like(in_clear)
        return in_clear | ("masked" not in allowed)

    def _max_family(self, variables: Ints | int) -> Flags:
        """No statistic may depend on more than this many variables."""
        return np.asarray(variables) > self._policy.max_family

    def _too_many_parameters(self, basis: RowsBehind) -> Flags:
        """A regression needs some patients for each parameter, over all the sites in the sum."""
        others = filter(None, self._other_sites.others) if self._other_sites else ()
        rows = basis.rows + sum(other.rows for other in others)
        too_few = (basis.rows >= self._policy.min_rows) & (
            rows < ROWS_A_PARAMETER * basis.parameters
        )
        return np.asarray(too_few & (self._policy is not OPEN))

    def _min_rows(self, rows: Ints) -> Flags:
        """No statistic may rest on fewer rows than this."""
        return (rows > 0) & (rows < self._policy.min_rows)

    def _min_count(self, counts: Ints | int) -> Flags:
        """No count below this may be shown in clear, and no label named that fewer rows hold."""
        return (np.asarray(counts) > 0) & (np.asarray(counts) < self._policy.min_count)

    def _lone_sums(self, basis: RowsBehind) -> tuple[Flags, Flags]:
        """A masked sum to which no other site adds counts as in clear.

        Gives the items that are treated so, and those in which this site may be alone.
        """
        other_sites, taking_part = self._other_sites, basis.rows > 0
        if other_sites is None or self._policy is OPEN:
            return np.zeros_like(taking_part), np.zeros_like(taking_part)
        nothing, items, sample = np.zeros(0, np.int64), len(basis.rows), self._request.sample
        unknown = Members(self._request.names(), nothing, nothing, any_hole_deletes=True)
        members = basis.members() if basis.members else unknown
        perhaps = taking_part & other_sites.may_be_alone(members, items, sample)
        if self._policy.lone_sums == "log" or basis.inseparable or not perhaps.any():
            return taking_part & other_sites.is_alone(members, items), perhaps
        # If every hole in any variable counted, all sites would abstain from most real studies.
        members = replace(members, any_hole_deletes=False)
        sample = sample if sample.kind != "bootstrap" else Sample()
        return perhaps & other_sites.may_be_alone(members, items, sample), perhaps

    def _rounded(self, counts: Any) -> Any:
        """Counts that go in clear without their table are rounded down to a multiple of min_count.

        A study can declare any level missing, so a count of present values can be a single cell.
        """
        return counts - counts % self._policy.min_count

    def _small_cells(self, basis: RowsBehind) -> Flags:
        if self._policy.min_count == 1:  # This spares a recount.
            return np.zeros(len(basis.rows), bool)
        return self._min_count(basis.rows) | self._min_count(basis.smallest())

    def _verdict(self, block: Statistics | Score) -> _Verdict:
        key = block.basis, "scores" if isinstance(block, Score) else "tables"
        if key not in self._verdicts:
            self._verdicts[key] = self._judge(*key)
        return self._verdicts[key]

    def _judge(self, basis: RowsBehind, kind: str) -> _Verdict:
        other_sites, optional = self._other_sites, self._request.optional
        alone, perhaps_alone = self._lone_sums(basis)
        in_clear = alone | (other_sites is None)

        unlisted = self._release(kind, in_clear)
        involved = basis.variables + basis.filters
        if np.any(basis.parameters):
            too_wide, too_filtered = self._too_many_parameters(basis), np.zeros(1, bool)
        else:
            too_wide, too_filtered = self._max_family(basis.variables), self._max_family(involved)
        too_wide = ~unlisted & too_wide
        allowed = ~(unlisted | too_wide)
        # A search can do without the few queries that only their filters take beyond the limit.
        abstains = allowed & (self._min_rows(basis.rows) | too_filtered)
        small = allowed & ~abstains & in_clear
        if kind == "scores":
            abstains, small = abstains | (small & self._min_count(basis.rows)), np.zeros_like(small)
        elif small.any():
            small &= self._small_cells(basis)
        shown = allowed & ~abstains & ~small

        declines: dict[Rule, Flags] = {
            "release": unlisted,
            "max_family": too_wide,
            "min_count": small,
        }
        if not optional:
            for rule, broken in declines.items():
                # It can also do without those that break a rule only as this site is alone in them.
                if (broken & ~alone).any():
                    raise self._refusal(rule, kind, basis)
            abstains = ~shown

        noted = self._disclosure
        noted.abstentions += int(abstains.sum())
        noted.largest_family = int(np.max(involved * shown, initial=noted.largest_family))
        if (shown & in_clear).any():
            noted.forms.add("scores" if kind == "scores" else "tables")
        noted.perhaps_alone += int((shown & perhaps_alone & ~alone).sum())
        return _Verdict(in_clear, abstains, declines)

    def summed(self, block: blocks.Summed, answer: Sequence[Block]) -> NDArray[np.int64]:
        """The numbers that a block adds to the sums."""
        match block:
            case blocks.RulesApplied():
                verdicts = [self._verdict(b) for b in answer if isinstance(b, Statistics | Score)]
                applied = [any(v.declines[rule].any() for v in verdicts) for rule in RULES]
                return np.array(applied, np.int64)
            case blocks.DeclinedItems():
                return self._verdict(block.of).declined.astype(np.int64)
            case Score():
                rows, in_clear = block.basis.rows, self._verdict(block).in_clear
                values = block.values(np.where(in_clear, self._rounded(rows), rows))
                return self._blanked(block, values, 0)
            case blocks.CompletedTable() if self._policy is not OPEN:
                return self.summed(self._without_rare_observed(block), answer)
            case Statistics():
                return self._blanked(block, block.values, block.if_declined)
        assert_never(block)

    def _blanked(self, block: Statistics | Score, values: Ints, if_declined: Ints | int) -> Ints:
        verdict = self._verdict(block)
        for items, blank in ((verdict.abstains, 0), (verdict.declined, if_declined)):
            if items.any():
                values = np.where(np.repeat(items, block.lengths), blank, values)
        return values

    def _without_rare_observed(self, block: blocks.CompletedTable) -> blocks.CountTable:
        """The rules hold for the rows that really have a table's variables, and then for the whole.

        The coordinator chooses the network, and so could steer the filled cells out of the way.
        """
        observed, doubtful = block.observed(), self._disclosure.perhaps_alone
        values = block.values - observed.values + self._blanked(observed, observed.values, 0)
        basis = replace(
            block.basis,
            rows=block.basis.rows - observed.basis.rows * self._verdict(observed).abstains,
            smallest=lambda: blocks.smallest_counts(from_fixed(values), block.lengths),
        )
        self._disclosure.perhaps_alone = doubtful  # The part is never seen apart from the whole.
        return blocks.CountTable(basis, values, block.lengths)

    def in_clear(self, name: str, block: blocks.InClear) -> object:
        """The value of the field that a block fills."""
        allows_tables = "tables" in self._policy.release
        match block:
            case blocks.Fact():
                return block.value
            case blocks.PolicyRule():
                return getattr(self._policy, name)
            case blocks.Labels():
                return {
                    name: sorted(
                        label for label, rows in labels.items() if not self._min_count(rows)
                    )
                    for name, labels in block.rows.items()
                }
            case blocks.Profiles():
                return [self._rounded_profile(column) for column in block.columns]
            case blocks.HoldingsToSign():
                values = {name: self._rounded(n) for name, n in block.holdings.values.items()}
                return block.sign(block.holdings.model_copy(update={"values": values}))
            case blocks.Notices():
                return block.texts(self._policy.min_count)
            case blocks.Causes():
                return block.learn() if allows_tables else None
            case blocks.OwnFigures() if not allows_tables:
                return [block.if_withheld] * len(block.values)
            case blocks.OwnFigures():
                withheld = self._min_rows(block.basis.rows) | self._small_cells(block.basis)
                figures = zip(block.values, withheld, strict=True)
                return [block.if_withheld if hidden else value for value, hidden in figures]
        assert_never(block)

    def _rounded_profile(self, column: ColumnProfile) -> ColumnProfile:
        observed = self._rounded(column.observed)
        numbers = min(column.numbers, observed)
        words = min(column.words, observed - numbers)
        return column.model_copy(update={"observed": observed, "numbers": numbers, "words": words})

    def _refusal(self, rule: Rule, kind: str, basis: RowsBehind) -> FedcdError:
        policy = self._policy
        if rule == "max_family" and np.any(basis.parameters):
            return refusal(
                f"{ROWS_A_PARAMETER} patients for each parameter",
                f"a model with up to {np.max(basis.parameters)} parameters on so few patients",
                [
                    "use secure aggregation over more sites",
                    "merge rare levels",
                    "use fewer variables",
                ],
            )
        if rule == "max_family":
            return refusal(
                f"max_family = {policy.max_family}",
                f"a query over {np.max(basis.variables)} variables",
                [
                    self._request.fewer_variables.format(parents=policy.max_family - 1),
                    "ask the site to raise the limit",
                ],
            )
        if rule == "min_count":
            return refusal(
                f"min_count = {policy.min_count}",
                "a table in clear with a smaller count in it",
                ["use secure aggregation", self._request.fewer_counts, "ask the site to lower it"],
            )
        return refusal(
            f"release = {list(policy.release)}",
            "masked sums" if self._other_sites else f"{kind} in clear",
            [
                *[self._request.fewer_counts] * isinstance(self._request, Quantiles),
                f'ask the site to add "{"masked" if self._other_sites else kind}" to `release`',
            ],
        )
