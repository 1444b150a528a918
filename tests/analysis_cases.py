"""Small federations with known answers, and a way to run them under a policy."""

import numpy as np
import pandas as pd

from fedcd.data.reading import read_table
from fedcd.deployment.engines.local import run_job
from fedcd.site.gate import Site
from fedcd.site.policy import OPEN
from fedcd.site.sources import TableSource
from fedcd.study.file_options import FileOptions
from fedcd.study.settings import Settings
from fedcd.study.study_file import load_study
from fedcd.sums.request import Reply, Request
from fedcd.sums.wire import decode


def labelled(**columns):
    return pd.DataFrame({name: [f"l{int(v)}" for v in own] for name, own in columns.items()})


def clinic(rows, seed, holes=True):
    """a -> c <- b, c -> d, and e apart. With holes, c is missing mostly where d is l1."""
    rng = np.random.default_rng(seed)
    a, b = rng.random(rows) < 0.5, rng.integers(0, 3, rows)
    c = rng.random(rows) < 0.1 + 0.4 * a + 0.2 * b
    d = rng.random(rows) < np.where(c, 0.8, 0.2)
    frame = labelled(a=a, b=b, c=c, d=d, e=rng.random(rows) < 0.4)
    if holes:
        frame.loc[rng.random(rows) < np.where(d, 0.6, 0.1), "c"] = None
        frame.loc[rng.random(rows) < 0.15, "b"] = None
    return frame


def clinics(rows=600, sites=3, holes=True):
    return {f"s{k}": clinic(rows + 7 * k, k, holes) for k in range(sites)}


def pairs(edges):
    return {"".join(sorted((edge.source, edge.target))) for edge in edges}


def source(frame):
    return TableSource(read_table(frame, FileOptions(), "a frame"))


class Overheard(Site):
    """A site that keeps every request and reply, as the coordinator sees them."""

    def __init__(self, *arguments, heard, **options):
        super().__init__(*arguments, **options)
        self.heard = heard

    def handle(self, packet):
        reply = super().handle(packet)
        self.heard.append((decode(packet, Request), decode(reply, Reply)))
        return reply


def run(frames, policy=OPEN, masked=False, study=None, heard=None, audit=None, **settings):
    """A whole run. `policy` is one for all sites, or a mapping with the exceptions from OPEN."""
    loaded, chosen = load_study(study), Settings.checked(**{"strategy": "fed-hc-aipw"} | settings)
    sites = [
        Overheard(
            name,
            source(frame),
            policy=policy.get(name, OPEN) if isinstance(policy, dict) else policy,
            audit=audit,
            heard=[] if heard is None else heard,
        )
        for name, frame in frames.items()
    ]
    return run_job(sites, loaded, chosen, deployed=True, masked=masked)


def noted(result, *words):
    return any(all(word in notice for word in words) for notice in result.notices)


ONE_CELL = {
    "validation": True,
    "grid_strategies": "fed-hc-aipw",
    "grid_scores": "bic",
    "grid_mixtures": "LS",
}
