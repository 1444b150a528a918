"""A sample of a site's rows, ready to be counted with its correction for missing values."""

import json

import numpy as np

from fedcd.study.schema import Schema, cardinalities
from fedcd.sums.tables.counting import Causes, Counter
from fedcd.sums.tables.families import Correction
from fedcd.sums.view import View
from fedcd.sums.wire import Packet


def causes_of_missingness(view: View, schema: Schema, correction: Correction) -> Causes:
    """The causes of missingness, learned on this sample alone."""

    def learn() -> Packet:
        # Imported here, so that only the round that learns the causes pays for SciPy.
        from fedcd.sums.tables.missingness import learn_causes

        found = learn_causes(view.codes(schema), cardinalities(schema), *tests)
        return [np.frombuffer(json.dumps(list(found.items())).encode(), np.uint8)]

    if correction.weighting == "pairwise":
        return {}
    tests = correction.alpha, correction.max_conditioning
    (stored,) = view.recall(f"causes {tests}", schema, learn)
    return dict(json.loads(stored.tobytes()))


def weighted_counter(view: View, schema: Schema, correction: Correction) -> Counter:
    def make() -> Counter:
        causes = causes_of_missingness(view, schema, correction)
        return Counter(view.codes(schema), cardinalities(schema), causes)

    return view.data.keep("counter", (view.sample, schema, correction), make)
