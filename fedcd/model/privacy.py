"""The `privacy` section of result.json: the guarantee, and the noisy release that it covers."""

from fedcd.model.sections import Section


class NoisyTable(Section):
    variables: list[str]
    """The parents, and then the child."""
    counts: list[float]
    """With the last variable changing fastest. Noise can make one negative."""
    noise: float
    """The standard deviation of the noise in each."""


class Release(Section):
    """All that the sites gave. Whatever is computed from it costs no more privacy."""

    sites: dict[str, int]
    """Each site's number of rows, with noise."""
    shares: list[list[float]]
    """For each variable, the share of each level."""
    scores: list[list[list[float]]]
    """For each variable and each of its scores, the value at each level."""
    within: list[list[float]]
    """The sums of products of the scores, around each site's means."""
    noise: float
    """The standard deviation of the noise in each of those."""
    between: list[list[float]]
    """The sums of products of those means, each weighted by its site's rows."""
    pairs: list[list[float]]
    """The rows that hold each pair of variables."""
    count_noise: float
    """The standard deviation of the noise in a variable's number of values."""
    tables: tuple[NoisyTable, ...] = ()


class Privacy(Section):
    epsilon: float
    delta: float
    trusted_peers: int
    """A site's guarantee needs this many other sites not to collude with the coordinator."""
    pair_rows: int
    """The rows that hold a typical pair of variables."""
    effective_rows: int
    """The number of rows that would tell as much of that pair, if they had no noise."""
    release: Release
