"""Algorithms 1 to 3 as plainly as they can be written: one move a round, one row at a time.

It shares no code with the product. A site is a list of dicts, with None for a missing value.
"""

import math
from collections import Counter
from functools import cache
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import chi2, chi2_contingency


def as_rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def holding(rows, variables):
    return [row for row in rows if all(row.get(v) is not None for v in variables)]


def p_value(rows, target, candidate, given):
    strata = {}
    for row in holding(rows, [candidate, *given]):
        stratum = strata.setdefault(tuple(row[v] for v in given), Counter())
        stratum[row[target] is None, row[candidate]] += 1
    statistic = freedom = 0
    for counts in strata.values():
        table = [[counts[r, c] for c in {c for _, c in counts}] for r in {r for r, _ in counts}]
        if min(np.shape(table)) > 1:
            test = chi2_contingency(table, correction=False, lambda_="log-likelihood")
            statistic, freedom = statistic + test.statistic, freedom + test.dof
    return chi2.sf(statistic, freedom) if freedom else 1.0


def learn_causes(rows, alpha=0.01, most=3):
    causes = {}
    for target in rows[0]:
        if 0 < len(holding(rows, [target])) < len(rows):
            left = set(rows[0]) - {target}
            for size in range(most + 1):
                left = {
                    v
                    for v in left
                    if all(
                        p_value(rows, target, v, s) <= alpha for s in combinations(left - {v}, size)
                    )
                }
            causes[target] = sorted(left)
    return causes


def weighted_rows(rows, causes, variables, strategy):
    """The rows kept for a deletion set, and their weights. `causes` has every partial variable."""
    needed = closed = set(variables)
    while more := {c for v in closed for c in causes.get(v, ()) if c in causes} - closed:
        closed = closed | more
    kept = holding(rows, closed if strategy == "fed-hc-ipw" else needed)
    weights = [1.0] * len(kept)
    if strategy == "fed-hc-ipw" or (strategy == "fed-hc-aipw" and closed == needed):
        for v in closed & causes.keys():
            everyone = Counter(tuple(row[c] for c in causes[v]) for row in rows)
            seen = Counter(tuple(row[c] for c in causes[v]) for row in holding(rows, [v]))
            keys = [tuple(row[c] for c in causes[v]) for row in kept]
            weights = [w * everyone[key] / seen[key] for w, key in zip(weights, keys, strict=True)]
    total = sum(weights)
    return [(row, w * len(kept) / total) for row, w in zip(kept, weights, strict=True)]


def penalty(score, n, k):
    """None where it is not defined."""
    if n < {"aic": 1, "bic": 2, "hqc": 3, "aicc": k + 3, "bicc": k + 3}[score]:
        return None
    factor = max(n / (n - k - 2), 1) if score in ("aicc", "bicc") else 1
    if score == "hqc":
        return math.log(math.log(n)) * k
    return factor * k * (1 if score.startswith("aic") else math.log(n) / 2)


def family_score(weighted, child, parents, levels, score):
    cost = penalty(
        score, len(weighted), (levels[child] - 1) * math.prod(levels[p] for p in parents)
    )
    if cost is None:
        return None
    joint, margin = Counter(), Counter()
    for row, weight in weighted:
        key = tuple(row[p] for p in parents)
        joint[key, row[child]] += weight
        margin[key] += weight
    return sum(n * math.log(n / margin[key]) for (key, _), n in joint.items()) - cost


def make_gain(frames, strategy, score, mixture):
    """The gain of replacing some families by others, or None if every site abstains."""
    sites = [as_rows(frame) for frame in frames.values()]
    levels = pd.concat(frames.values()).nunique().to_dict()
    causes = [learn_causes(rows) for rows in sites]

    def difference(weighted, before, after):
        scores = [family_score(weighted, c, ps, levels, score) for c, ps in (*before, *after)]
        return None if None in scores else sum(scores[len(before) :]) - sum(scores[: len(before)])

    @cache
    def gain(before, after):
        variables = {v for child, parents in (*before, *after) for v in (child, *parents)}
        kept = [
            weighted_rows(r, c, variables, strategy) for r, c in zip(sites, causes, strict=True)
        ]
        if mixture == "LS":
            return difference([pair for own in kept for pair in own], before, after)
        answers = [
            (difference(k, before, after), len(r), len(k)) for k, r in zip(kept, sites, strict=True)
        ]
        answers = [answer for answer in answers if answer[0] is not None]
        if not answers:
            return None
        if mixture == "GW":
            return sum(d * n for d, n, _ in answers) / sum(map(len, sites))
        if mixture == "LW":
            return sum(d * n for d, _, n in answers) / sum(n for _, _, n in answers)
        return sum(d for d, _, _ in answers)

    return gain


def moves(edges, names, forbidden, required):
    """Each move as the arcs that it removes and adds, in the order that breaks ties."""
    for a, b in permutations(names, 2):
        if (a, b) in edges and (a, b) not in required:
            yield {(a, b)}, set()
            if (b, a) not in forbidden:
                yield {(a, b)}, {(b, a)}
        elif not {(a, b), (b, a)} & edges and (a, b) not in forbidden:
            yield set(), {(a, b)}


def climb(names, gain, forbidden=(), required=(), cap=None, prefetch=lambda changes: None):
    edges = frozenset(required)
    visited = {edges}
    while True:
        graph = nx.DiGraph(list(edges))
        graph.add_nodes_from(names)
        below = {name: nx.descendants(graph, name) for name in names}
        parents = {name: tuple(sorted(graph.pred[name])) for name in names}
        options = []
        for removed, added in moves(edges, sorted(names), forbidden, required):
            if any(cap is not None and len(parents[b]) >= cap for _, b in added):
                continue
            if added and removed:
                if not nx.is_directed_acyclic_graph(nx.DiGraph([*(edges - removed), *added])):
                    continue
            elif any(a in below[b] for a, b in added):
                continue
            old = tuple((b, parents[b]) for _, b in sorted(removed | added))
            new = tuple((b, tuple(sorted({*parents[b]} ^ {a}))) for a, b in sorted(removed | added))
            options.append((old, new, (removed, added)))
        prefetch([option[:2] for option in options])
        scored = [(g, move) for old, new, move in options if (g := gain(old, new) or 0) > 1e-6]
        scored = [(g, (out, new)) for g, (out, new) in scored if edges - out | new not in visited]
        if not scored:
            return sorted(edges)
        best = max(g for g, _ in scored)
        removed, added = next(move for g, move in scored if g > best - 1e-6)
        edges = edges - removed | added
        visited.add(edges)
