"""An event by a horizon, against the Kaplan-Meier estimate of statsmodels."""

import numpy as np
import pandas as pd
import pytest
from analysis_cases import noted, run
from statsmodels.duration.survfunc import SurvfuncRight
from support import learn

from fedcd import InputError, query
from fedcd.site.policy import Policy

DEAD = {"variables": {"dead": {"time": "time", "event": "status", "horizon": 30}}}


def cohort(seed, rows=3000):
    rng = np.random.default_rng(seed)
    frail = rng.integers(0, 2, rows)
    death, loss = np.ceil(rng.exponential([np.where(frail, 20, 80), np.full(rows, 25)]))
    return pd.DataFrame(
        {"frail": frail, "time": np.minimum(death, loss), "status": (death <= loss) * 1}
    )


def test_the_risk_is_kaplan_meiers():
    frame = cohort(0)
    curve = SurvfuncRight(frame.time, frame.status)
    expected = 1 - curve.surv_prob[curve.surv_times <= 30][-1]
    result = learn(frame[["time", "status"]], study=DEAD)
    assert result.variables == ("dead",) and noted(result, "censoring")
    assert query(result, "dead")["yes"] == pytest.approx(expected, abs=0.001)


def test_it_works_under_the_default_policy_and_keeps_the_causes():
    result = run({f"s{k}": cohort(k) for k in range(3)}, Policy(), masked=True, study=DEAD)
    risks = [query(result, "dead", given={"frail": level})["yes"] for level in (0, 1)]
    assert risks == pytest.approx(1 - np.exp([-30 / 80, -30 / 20]), abs=0.03)


def test_an_underived_pair_stops_a_graph_until_the_study_answers():
    with pytest.raises(InputError, match=r"'time' and 'status'.*censoring"):
        learn(cohort(0, 300))
    confirmed = learn(cohort(0, 300), study={"variables": {"time": {"type": "continuous"}}})
    renamed = learn(cohort(0, 300).rename(columns={"time": "prothrombin_time"}))
    assert len(confirmed.edges) == len(renamed.edges)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"time": -1.0}, "negative"), ({"status": [1, 2] * 50}, "event_level")],
)
def test_bad_columns_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        learn(cohort(0, 100).assign(**change), study=DEAD)
