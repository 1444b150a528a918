"""A sample of a site's rows, ready to be counted with its correction for missing values."""

import json
from dataclasses import replace

import numpy as np

from fedcd.study.schema import Schema, cardinalities
from fedcd.sums.tables.counting import Causes, Counter
from fedcd.sums.tables.weighting import Correction
from fedcd.sums.view import View
from fedcd.sums.wire import Packet


def causes_of_missingness(view: View, schema: Schema, correction: Correction) -> Causes:
    """The causes of missingness, learned on this sample alone."""

    def learn() -> Packet:
        # Imported here, so that only the round that learns the causes pays for SciPy.
        from fedcd.sums.tables.missingness import learn_causes

        causes = learn_causes(view.codes(schema), cardinalities(schema), *tests)
        return [np.frombuffer(json.dumps(list(causes.items())).encode(), np.uint8)]

    if correction.weighting == "pairwise":
        return {}
    tests = correction.alpha, correction.max_conditioning
    (stored,) = view.recall(f"causes {tests}", schema, learn)
    return dict(json.loads(stored.tobytes()))


def other_folds(view: View) -> View:
    """The training rows of a held-out fold, or the reverse."""
    kind = "train" if view.sample.kind == "test" else "test"
    return replace(view, sample=view.sample.model_copy(update={"kind": kind}))


def weighted_counter(view: View, schema: Schema, correction: Correction) -> Counter:
    """On a held-out fold, the causes of missingness are those learned on the other folds."""
    held_out = view.sample.kind == "test"

    def make() -> Counter:
        causes = causes_of_missingness(other_folds(view) if held_out else view, schema, correction)
        return Counter(view.codes(schema), cardinalities(schema), causes)

    # IPW and aIPW have the same causes, so one counter serves both.
    tests = correction.weighting != "pairwise" and (correction.alpha, correction.max_conditioning)
    return view.data.keep("counter", (view.sample, schema, tests), make)
