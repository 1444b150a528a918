import numpy as np
import pandas as pd
import pytest
from support import site_of

from fedcd.deployment.engines.local import ask
from fedcd.site.policy import Policy
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.fields import split_sums
from fedcd.sums.request import Refusal
from fedcd.sums.summary import Summary
from fedcd.sums.wire import encode

SUMMARY = Summary(
    study=Study(),
    variables=(
        Variable(name="dose", levels=(), continuous=True),
        Variable(name="sex", levels=("f", "m")),
    ),
)


def patients(seed, rows, unit=1.0, offset=0.0):
    rng = np.random.default_rng(seed)
    dose = (rng.normal(seed, 1, rows) + offset) * unit
    frame = pd.DataFrame({"dose": dose, "sex": rng.choice(["f", "m"], rows)})
    return frame.mask(rng.random(frame.shape) < 0.2).dropna(how="all")


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-30, 0), (1e60, 0), (1, 1e8)])
def test_the_summary_is_that_of_the_pooled_rows_in_any_unit(unit, offset):
    frames = [patients(seed, 40 + 30 * seed, unit, offset) for seed in range(3)]
    frames[1] = frames[1].dropna(subset="dose").drop(columns="sex")
    sums = sum(ask(site_of("s", frame), encode(SUMMARY))[0].sums for frame in frames)
    dose, sex = SUMMARY.read(split_sums(SUMMARY.fields(), sums))

    pooled = pd.concat(frames, keys=range(3))
    values = pooled.dose.dropna()
    site_means = values.groupby(level=0).transform("mean")
    assert (dose.sites, dose.observed, dose.declined) == (3, len(values), False)
    assert dose.variation == pytest.approx(
        (
            values.mean(),
            values.std(ddof=0),
            (values - site_means).var(ddof=0),
            site_means.var(ddof=0),
        ),
        rel=1e-6,
        abs=0,
    )
    assert (sex.sites, sex.observed, sex.variation) == (2, pooled.sex.count(), None)
    assert sex.level_counts.tolist() == pooled.sex.value_counts().sort_index().tolist()


def test_a_small_level_count_does_not_go_in_clear():
    frame = patients(0, 50).assign(sex=lambda rows: ["m"] * 4 + ["f"] * (len(rows) - 4))
    for min_count, refused in ((4, False), (5, True)):
        site = site_of("s", frame, policy=Policy(release=("tables",), min_count=min_count))
        assert isinstance(ask(site, encode(SUMMARY))[0], Refusal) == refused
