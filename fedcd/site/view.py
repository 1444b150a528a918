"""What the code that answers a request may see: one sample of the site's rows."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcd.core.native import Bytes2
from fedcd.core.schema import Schema, cardinalities
from fedcd.protocol.base import Sample
from fedcd.protocol.families import Correction
from fedcd.protocol.wire import Packet
from fedcd.site.counting import Causes, Counter
from fedcd.site.data import Key, SiteData, digest


@dataclass(frozen=True)
class View:
    data: SiteData
    sample: Sample
    masked: bool
    """Whether the coordinator will see the answer's sums only within a sum over enough sites."""

    def rng(self, *key: str | int) -> np.random.Generator:
        """A generator that depends on the key and the site's name, and on nothing else."""
        return np.random.default_rng(int.from_bytes(digest([self.data.name, *key])))

    def take(self, columns: NDArray[Any]) -> NDArray[Any]:
        """The sample, from an array whose last axis runs over all the site's rows."""
        sample, rows = self.sample, columns.shape[-1]
        if sample.kind == "all":
            return columns
        chosen: NDArray[Any]
        if sample.kind == "bootstrap":
            chosen = self.rng("bootstrap", sample.seed, sample.index).integers(0, rows, (rows,))
        else:
            rng = self.rng("folds", sample.seed)
            fold = (rng.permutation(rows) + rng.integers(sample.folds)) % sample.folds
            chosen = np.flatnonzero((fold == sample.index) == (sample.kind == "test"))
        return np.ascontiguousarray(columns[..., chosen])

    def codes(self, schema: Schema) -> Bytes2:
        return self.take(self.data.codes(schema))

    def recall(self, slot: str, key: Key, compute: Callable[[], Packet]) -> Packet:
        """`SiteData.recall`, apart for each sample."""
        sample = self.sample
        return self.data.recall(f"{slot} {sample.kind} {sample.index}", [sample, *key], compute)

    def causes(self, schema: Schema, correction: Correction) -> Causes:
        """The causes of missingness, learned on this sample alone."""

        def learn() -> Packet:
            # Imported here, so that only the round that learns the causes pays for SciPy.
            from fedcd.site.missingness import learn_causes

            found = learn_causes(self.codes(schema), cardinalities(schema), *tests)
            return [np.frombuffer(json.dumps(list(found.items())).encode(), np.uint8)]

        if correction.weighting == "pairwise":
            return {}
        tests = correction.alpha, correction.max_conditioning
        (stored,) = self.recall(f"causes {tests}", schema, learn)
        return dict(json.loads(stored.tobytes()))

    def counter(self, schema: Schema, correction: Correction) -> Counter:
        def make() -> Counter:
            causes = self.causes(schema, correction)
            return Counter(self.codes(schema), cardinalities(schema), causes)

        return self.data.keep("counter", (self.sample, schema, correction), make)
