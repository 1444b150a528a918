"""Where the boxes and lines of a layered, top-down drawing go. Units are points; y grows down.

Boxes stand in rows. A link that skips a row gets a narrow dummy node in it, and runs straight
down through that slot. Lines bend only in the gaps between rows, so none can meet a box.

This is the method of Sugiyama et al. (1981). The rows and the horizontal positions each come from
a linear program, as in Gansner et al. (1993).
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import isotonic_regression, linprog
from scipy.sparse.csgraph import connected_components, depth_first_order

from fedcd.report.canvas import PAGE_WIDTH

Point = tuple[float, float]
Link = tuple[str, str]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

BOX_GAP, LINE_GAP, ROW_GAP, PART_GAP = 14.0, 8.0, 30.0, 32.0
"""The least room between boxes, beside a line, between rows, and between unconnected parts."""
PORT_GAP, MOST_PORTS = 11.0, 16
"""A box widens to keep its lines this far apart, up to this many of them."""
GAP_PER_SHIFT = 0.18
"""The gap between two rows grows with how far a line moves sideways in it, so none lies flat."""
BAND_PAD = 10.0
MOST_STARTS = 24
"""The most random starts of the search for an order with few crossings."""
MOST_OPTIMISED_NODES = 3000
"""Beyond this many nodes, dummies included, quick heuristics replace the optimisation."""
STRAIGHTNESS = np.array([1.0, 1.5, 6.0])
"""The cost of a slanted segment, by its number of dummy ends. Long links are kept straightest."""


@dataclass(frozen=True)
class Box:
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height


@dataclass
class Layout:
    width: float = 0.0
    height: float = 0.0
    boxes: dict[str, Box] = field(default_factory=dict)
    routes: dict[Link, list[Point]] = field(default_factory=dict)
    """Source to target. Each leg may be any curve within the rectangle that its ends span."""
    bands: dict[int, tuple[float, float]] = field(default_factory=dict)
    """The top and bottom of each tier that has a linked variable."""
    unlinked_top: float | None = None
    """Where the block of variables without a link begins, if there is one."""

    def add(self, part: "Layout", dx: float, dy: float) -> None:
        for name, box in part.boxes.items():
            self.boxes[name] = Box(box.left + dx, box.top + dy, box.width, box.height)
        for link, route in part.routes.items():
            self.routes[link] = [(x + dx, y + dy) for x, y in route]
        self.bands |= {tier: (top + dy, low + dy) for tier, (top, low) in part.bands.items()}
        self.width = max(self.width, part.width + dx)
        self.height = max(self.height, part.height + dy)


def arrange(sizes: Mapping[str, Point], links: Iterable[Link], tier: Mapping[str, int]) -> Layout:
    """Lay out a DAG whose boxes have these widths and heights. Lower tiers go on top."""
    ordered = sorted(set(links))
    linked = sorted({name for link in ordered for name in link})
    if any(name in tier for name in linked):
        layout = _layered(sizes, ordered, tier)
    else:
        parts = [_layered(sizes, part, {}) for part in _components(linked, ordered)]
        parts.sort(key=lambda part: (-part.height, -part.width))
        layout = _pack(parts, PART_GAP, PAGE_WIDTH)
    unlinked = sorted(sizes.keys() - linked, key=lambda n: (tier.get(n, math.inf), n.casefold(), n))
    if unlinked:
        singles = [Layout(*sizes[name], {name: Box(0, 0, *sizes[name])}) for name in unlinked]
        layout.unlinked_top = layout.height + 1.5 * PART_GAP if linked else 0.0
        layout.add(_pack(singles, LINE_GAP, layout.width or PAGE_WIDTH), 0, layout.unlinked_top)
    return layout


def _components(names: list[str], links: list[Link]) -> list[list[Link]]:
    if not links:
        return []
    ends = _numbered(names, links)
    count, labels = connected_components(_adjacency(ends, len(names)), directed=False)
    parts: list[list[Link]] = [[] for _ in range(count)]
    for link, label in zip(links, labels[ends[:, 0]], strict=True):
        parts[label].append(link)
    return parts


def _numbered(names: list[str], links: list[Link]) -> Ints:
    number = {name: i for i, name in enumerate(names)}
    return np.array([(number[source], number[target]) for source, target in links])


def _adjacency(pairs: Ints, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T.astype(np.int32))), (count, count))


def _differences(pairs: Ints, count: int) -> sparse.csr_array:
    """The matrix that takes x to x[a] - x[b] for each pair (a, b)."""
    rows = np.repeat(np.arange(len(pairs)), 2)
    signs = np.tile([1.0, -1.0], len(pairs))
    return sparse.csr_array((signs, (rows, pairs.ravel())), (len(pairs), count))


def _pack(parts: list[Layout], gap: float, width: float) -> Layout:
    """Pack parts left to right, wrapping at `width` or, if they are many, to about a square."""
    area = sum((part.width + gap) * (part.height + gap) for part in parts)
    width = max(width, 1.2 * math.sqrt(area), *(part.width for part in parts))
    whole, x, y = Layout(), 0.0, 0.0
    for part in parts:
        if x + part.width > width:
            x, y = 0.0, whole.height + gap
        whole.add(part, x, y)
        x += part.width + gap
    return whole


def _layered(sizes: Mapping[str, Point], links: list[Link], tier: Mapping[str, int]) -> Layout:
    names = _top_down(links, tier)
    ends = np.sort(_numbered(names, links), axis=1)
    widths, heights = np.array([sizes[name] for name in names], dtype=float).T
    ports = np.maximum(*(np.bincount(end, minlength=len(names)) for end in ends.T))
    widths = np.maximum(widths, PORT_GAP * np.minimum(ports + 1, MOST_PORTS))
    tiers = np.array([tier.get(name, -1) for name in names])
    rank = _split_wide_rows(_ranks(ends, tiers), ends, widths)
    grid = _Grid(rank, ends, widths)
    grid.reduce_crossings()
    x = grid.place()

    reach = np.array([np.abs(x[gap[:, 0]] - x[gap[:, 1]]).max(initial=0) for gap in grid.gaps])
    tall = np.zeros(len(grid.rows))
    np.maximum.at(tall, rank, heights)
    pad = BAND_PAD if tier else 0.0
    gaps = np.clip(ROW_GAP / 1.5 + GAP_PER_SHIFT * reach, ROW_GAP, 4 * ROW_GAP) + pad / 2
    top = pad + np.r_[0, np.cumsum(tall[:-1] + gaps)]
    bottom = top + tall
    corners = np.c_[x[: len(names)] - widths / 2, top[rank] + (tall[rank] - heights) / 2]
    boxes = [Box(*box) for box in np.c_[corners, widths, heights].tolist()]

    layout = Layout(float((x + grid.widths / 2).max()), float(bottom[-1] + pad))
    layout.boxes = dict(zip(names, boxes, strict=True))
    for k in np.unique(tiers[tiers >= 0]).tolist():
        rows = rank[tiers == k]
        layout.bands[k] = (float(top[rows.min()] - pad), float(bottom[rows.max()] + pad))
    below, above = x[np.array([chain[[1, -2]] for chain in grid.chains]).T]
    direct, entries = rank[ends[:, 1]] - rank[ends[:, 0]] == 1, below
    for _ in range(3):  # The two ends of a short link aim at each other, which straightens it.
        exits = _ports(boxes, ends[:, 0], below, np.where(direct, entries, below))
        entries = _ports(boxes, ends[:, 1], above, np.where(direct, exits, above))
    for link, chain, first, last in zip(links, grid.chains, exits, entries, strict=True):
        xs, rows = np.r_[first, x[chain[1:-1]], last], grid.rank[chain]
        route = [(first, boxes[chain[0]].bottom)]
        for i in np.flatnonzero(np.abs(np.diff(xs)) > 1e-6):
            route += [(xs[i], bottom[rows[i]]), (xs[i + 1], top[rows[i + 1]])]
        route = list(dict.fromkeys([*route, (last, boxes[chain[-1]].top)]))
        layout.routes[link] = route if names[chain[0]] == link[0] else route[::-1]
    return layout


def _top_down(links: list[Link], tier: Mapping[str, int]) -> list[str]:
    """The names by tier and then parents first. Only a link against the tiers points back."""
    parents: dict[str, list[str]] = {}
    for source, target in links:
        parents.setdefault(target, []).append(source)
    level: dict[str, int] = {}
    for name in TopologicalSorter(parents).static_order():
        level[name] = tier.get(name, max((level[p] for p in parents.get(name, ())), default=0))
    return sorted(level, key=level.__getitem__)


def _ranks(ends: Ints, tiers: Ints) -> Ints:
    """The rows that make the links shortest in total. The linear program has integer corners."""
    count = len(tiers)
    pairs, least = [ends], [np.ones(len(ends))]
    # One more unknown for each pair of successive tiers: the first row open to the later one.
    for earlier, later in pairwise(np.unique(tiers[tiers >= 0])):
        pairs += [np.array([(i, count) for i in np.flatnonzero(tiers == earlier)])]
        pairs += [np.array([(count, i) for i in np.flatnonzero(tiers == later)])]
        least += [np.ones(len(pairs[-2])), np.zeros(len(pairs[-1]))]
        count += 1
    cost = -_differences(ends, count).sum(axis=0) + 0.1 / count**2
    rules = _differences(np.vstack(pairs), count)
    best = linprog(cost, rules, -np.concatenate(least), method="highs-ds").x
    return np.unique(np.rint(best[: len(tiers)]), return_inverse=True)[1]


def _split_wide_rows(rank: Ints, ends: Ints, widths: Floats) -> Ints:
    """Spread each row that would make the drawing too wide over several."""
    room = widths + BOX_GAP
    limit = max(1.3 * PAGE_WIDTH, math.sqrt(160 * room.sum()))
    pull = -_differences(ends, len(rank)).sum(axis=0)
    split, start = np.empty_like(rank), 0
    for k in range(rank.max() + 1):
        row = np.flatnonzero(rank == k)
        row = row[np.argsort(-pull[row], kind="stable")]
        pieces = min(len(row), math.ceil(room[row].sum() / limit))
        split[row] = start + np.arange(len(row)) * pieces // len(row)
        start += pieces
    return split


def _ports(boxes: list[Box], owners: Ints, towards: Floats, aims: Floats) -> Floats:
    """Where each line meets its box: apart, in the order of `towards`, and near its aim."""
    ports = np.empty(len(owners))
    for owner in np.unique(owners):
        box, lines = boxes[owner], np.flatnonzero(owners == owner)
        lines = lines[np.argsort(towards[lines], kind="stable")]
        step = min(PORT_GAP, box.width / (len(lines) + 1))
        offsets = step * np.arange(len(lines))
        inset = max(step, min(box.width / 4, (box.width - offsets[-1]) / 2))
        low, high = box.left + inset, box.right - inset
        fitted = isotonic_regression(np.clip(aims[lines], low, high) - offsets).x
        ports[lines] = np.clip(fitted, low, high - offsets[-1]) + offsets
    return ports


class _Grid:
    """Boxes and dummies in rows, with segments that join successive rows only."""

    def __init__(self, rank: Ints, ends: Ints, widths: Floats) -> None:
        self.real = self.count = len(rank)
        self.chains: list[Ints] = []
        ranks = [rank]
        for upper, lower in ends:
            ranks.append(np.arange(rank[upper] + 1, rank[lower]))
            self.chains.append(np.r_[upper, self.count + np.arange(len(ranks[-1])), lower])
            self.count += len(ranks[-1])
        self.rank = np.concatenate(ranks)
        self.widths = np.r_[widths, np.zeros(self.count - self.real)]
        self.segments = np.vstack([np.c_[chain[:-1], chain[1:]] for chain in self.chains])
        self.rows = self._by_row(np.arange(self.count))
        self.gaps = [self.segments[at] for at in self._by_row(self.segments[:, 0])[:-1]]
        self.slot = np.zeros(self.count, dtype=np.int64)
        self._set_rows(enumerate(self.rows))

    def _by_row(self, nodes: Ints) -> list[Ints]:
        """For each row, the positions in `nodes` of its members."""
        sizes = np.bincount(self.rank[nodes], minlength=self.rank.max() + 1)
        return np.split(np.argsort(self.rank[nodes], kind="stable"), np.cumsum(sizes)[:-1])

    def _set_rows(self, rows: Iterable[tuple[int, Ints]]) -> None:
        for k, row in rows:
            self.rows[k] = row
            self.slot[row] = np.arange(len(row))

    def _sides(self, k: int) -> Iterator[tuple[int, Ints]]:
        """Each row next to row k, with the segments to it as (own node, its node)."""
        if k > 0:
            yield k - 1, self.gaps[k - 1][:, ::-1]
        if k < len(self.gaps):
            yield k + 1, self.gaps[k]

    def reduce_crossings(self) -> None:
        """Order the rows for few crossings: the best of several seeded starts."""
        rng = np.random.default_rng(0)
        graph = _adjacency(self.segments, self.count)
        part = connected_components(graph, directed=False)[1]
        best, fewest = list(self.rows), math.inf
        for _ in range(min(MOST_STARTS, max(1, MOST_OPTIMISED_NODES // self.count))):
            # A depth-first walk from an extra node that is joined to each connected part.
            label = rng.permutation(self.count) + 1
            roots = label[np.unique(part, return_index=True)[1]]
            pairs = np.vstack([label[self.segments], np.c_[0 * roots, roots]])
            walk = depth_first_order(_adjacency(pairs, self.count + 1), 0, False, False)
            nodes = np.argsort(label)[walk[1:] - 1]
            self._set_rows(enumerate(nodes[at] for at in self._by_row(nodes)))
            for step in (1, -1) * 3:
                self._sort_by_neighbours(step)
            if self.count > MOST_OPTIMISED_NODES:
                return
            before = math.inf
            while 0 < (crossings := self._crossings()) < before:
                before = crossings
                for k in [*range(len(self.rows)), *range(len(self.rows) - 2, 0, -1)]:
                    self._sift(k)
            if crossings < fewest:
                best, fewest = list(self.rows), crossings
            if not fewest:
                break
        self._set_rows(enumerate(best))

    def _sort_by_neighbours(self, step: int) -> None:
        for k in range(len(self.rows))[::step][1:]:
            row = self.rows[k].copy()
            own, other = self.slot[dict(self._sides(k))[k - step]].T
            degree = np.bincount(own, minlength=len(row))
            tied = np.flatnonzero(degree)
            centre = np.bincount(own, other, len(row))[tied] / degree[tied]
            row[tied] = row[tied[np.argsort(centre, kind="stable")]]
            self._set_rows([(k, row)])

    def _crossings(self) -> int:
        slots = (self.slot[gap].T for gap in self.gaps)
        return sum(int(((a[:, None] < a) & (b[:, None] > b)).sum()) for a, b in slots)

    def _sift(self, k: int) -> None:
        """Move each node of a row in turn to the place where it crosses least."""
        row = self.rows[k]
        cost = np.zeros((len(row), len(row)), dtype=np.int64)  # with u left of v, at [u, v]
        for side, segments in self._sides(k):
            own, other = self.slot[segments].T
            joined = np.zeros((len(self.rows[side]), len(row)), dtype=np.int64)
            joined[other, own] = 1
            np.add.at(cost, own, (joined.cumsum(axis=0) - joined)[other])
        passing, order = cost.T - cost, list(range(len(row)))
        for node in range(len(row)):
            order.remove(node)
            total = passing[node, order].cumsum()
            order.insert(int(total.argmin()) + 1 if total.min(initial=0) < 0 else 0, node)
        self._set_rows([(k, row[order])])

    def _spacing(self, left: Ints, right: Ints) -> Floats:
        gap = np.where((left < self.real) & (right < self.real), BOX_GAP, LINE_GAP)
        return np.asarray((self.widths[left] + self.widths[right]) / 2 + gap)

    def place(self) -> Floats:
        """The centre of each node, from a left margin of zero."""
        optimise = self.count <= MOST_OPTIMISED_NODES
        x: Floats = self._straightest() if optimise else np.zeros(self.count)
        for step in (1, -1) * 2:
            for k in range(len(self.rows))[::step]:
                (self._centre if optimise else self._relax)(k, x)
        x -= (x - self.widths / 2).min()
        return x

    def _straightest(self) -> Floats:
        """Minimise the sideways run of the segments, of long links above all, and the width."""
        n, m = self.count, len(self.segments)
        beside = np.vstack([np.c_[row[:-1], row[1:]] for row in self.rows])
        margins = np.array([(row[-1], n) for row in self.rows])
        weight = STRAIGHTNESS[(self.segments >= self.real).sum(axis=1)]
        floor = np.zeros((n + 1 + 2 * m, 2))
        floor[:n, 0], floor[:, 1] = self.widths / 2, np.inf
        result = linprog(
            np.r_[np.zeros(n), 1 + self.real / 8, weight, weight],
            _differences(np.vstack([beside, margins]), len(floor)),
            -np.r_[self._spacing(*beside.T), self.widths[margins[:, 0]] / 2],
            sparse.hstack([_differences(self.segments, n + 1), sparse.eye(m), -sparse.eye(m)]),
            np.zeros(m),
            floor,
            method="highs-ds",
        )
        return np.array(result.x[:n])

    def _centre(self, k: int, x: Floats) -> None:
        """Move each box, as far as there is room, to the median of its neighbours."""
        row = self.rows[k]
        own, other = np.vstack([segments for _, segments in self._sides(k)]).T
        spacing = self._spacing(row[:-1], row[1:])
        for i in np.flatnonzero(row < self.real):
            half = self.widths[row[i]] / 2
            low = x[row[i - 1]] + spacing[i - 1] if i else half
            last = i == len(row) - 1
            high = (x + self.widths / 2).max() - half if last else x[row[i + 1]] - spacing[i]
            x[row[i]] = min(max(float(np.median(x[other[own == row[i]]])), low), high)

    def _relax(self, k: int, x: Floats) -> None:
        """Move a whole row as near to the means of its nodes' neighbours as its order allows."""
        row = self.rows[k]
        own, other = np.vstack([segments for _, segments in self._sides(k)]).T
        degree = np.bincount(self.slot[own])
        wanted = np.bincount(self.slot[own], x[other]) / degree
        offsets = np.r_[0, self._spacing(row[:-1], row[1:]).cumsum()]
        x[row] = isotonic_regression(wanted - offsets, weights=degree).x + offsets
