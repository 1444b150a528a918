"""What would have happened to a patient of whom we know what did happen (Tian and Pearl 2000).

Tables fix how often each outcome follows each treatment, but not which patients respond. So the
two worlds are compared within strata of all that the intervention leaves as it was. In a stratum,
the chance of both the real findings and the other outcome lies between the Fréchet bounds.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet, Codes
from fedcd.study.schema import MISSING

MOST_STRATA = 50_000
"""Each stratum costs a few passes of inference, so more would take minutes."""


def counterfactual_bounds(
    network: BayesNet, target: int, seen: Mapping[int, int], held: Mapping[int, int]
) -> Floats2:
    """The least and the most probability of each level of the target, had `held` been set.

    The two are equal where the tables identify the answer. NaN means that `seen` is impossible.
    """
    changed = {v for v in range(len(network.names)) if network.ancestors([v]) & held.keys()}
    if target not in changed:
        return np.repeat(_given(network, target, network.rows_with(seen)), 2, axis=0)
    first = {v for v in held if not changed.intersection(network.parents[v])}
    later_seen = {v: level for v, level in seen.items() if v in changed - first}
    supposed = network.intervene(held)
    real_part = network.ancestors(later_seen) & changed - first
    other_part = supposed.ancestors([target]) & changed - held.keys()
    inputs = {p for v in real_part | other_part for p in network.parents[v]} - changed
    unknown = sorted((inputs | first) - seen.keys())
    sizes = [network.sizes[v] for v in unknown]
    if (count := math.prod(sizes)) > MOST_STRATA:
        raise InputError(
            f"This question has {count:,} strata, and the limit is {MOST_STRATA:,}. Give more of "
            f"what was observed, such as {network.names[unknown[0]]!r}."
        )
    strata = network.rows_with({v: seen[v] for v in seen.keys() - later_seen.keys()}, count)
    strata[unknown] = np.indices(sizes).reshape(len(sizes), count)
    whole = strata.copy()
    whole[list(later_seen)] = np.array(list(later_seen.values()), np.uint8)[:, None]
    weights = _chance(network, strata, unknown)[:, None]
    real = _chance(network, whole, later_seen)[:, None]

    other_world = strata.copy()
    other_world[list(held)] = np.array(list(held.values()))[:, None]
    other = np.nan_to_num(supposed.posterior(target, other_world))
    if real_part & other_part:
        bounds = np.array([np.maximum(real + other - 1, 0), np.minimum(real, other)])
    else:  # No chance event takes part in both worlds, so they are independent.
        bounds = np.array([real * other] * 2)
    # Where the patient got the treatment anyway, the other world is the real one.
    same = (whole[list(held)] == other_world[list(held)]).all(axis=0)
    bounds[:, same] = real[same] * np.nan_to_num(_given(network, target, whole[:, same]))
    with np.errstate(invalid="ignore"):
        return np.asarray((weights * bounds).sum(axis=1) / (weights * real).sum())


def _given(network: BayesNet, target: int, codes: Codes) -> Floats2:
    """The target's distribution in rows that may hold the target itself."""
    if (codes[target] != MISSING).all():
        return np.asarray(np.eye(network.sizes[target])[codes[target]])
    return network.posterior(target, codes)


def _chance(network: BayesNet, codes: Codes, variables: Iterable[int]) -> Floats:
    """The probability of each row's levels of `variables`, given the rest of the row."""
    codes, chance = codes.copy(), np.ones(codes.shape[1])
    for variable in variables:
        given_rest = network.posterior(variable, codes)[np.arange(len(chance)), codes[variable]]
        chance *= np.nan_to_num(given_rest)
        codes[variable] = MISSING
    return chance
