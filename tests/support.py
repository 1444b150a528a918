"""Small data and short cuts that many tests share."""

import contextlib
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import fedcd
from fedcd.data.reading import read_table
from fedcd.deployment.engines.local import run_job
from fedcd.discovery.registry import resolve
from fedcd.federation.checkpoint import Checkpoint
from fedcd.site.gate import Site
from fedcd.site.sources import TableSource
from fedcd.study.file_options import FileOptions
from fedcd.study.settings import Settings
from fedcd.study.study_file import load_study

ROOT = Path(__file__).parent.parent
SCRIPTS = Path(sysconfig.get_path("scripts"))


def learn(sites, **settings):
    return fedcd.learn(sites, progress=False, **settings)


def climb(sites, **settings):
    return learn(sites, **{"strategy": "fed-hc-aipw"} | settings)


def changed(result, **fields):
    """The result with other values in these fields, which may be given as result.json has them."""
    return type(result)(**dict(result) | fields)


def pairs(result):
    return [(edge.source, edge.target) for edge in result.edges]


def cli(*arguments, **options):
    command = [sys.executable, "-m", "fedcd", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def site_of(name, frame, **options):
    return Site(name, TableSource(read_table(frame, FileOptions())), **options)


def run_at(sites, masked=False, checkpoint=None, study=None, **settings):
    """A run at sites that the test has built itself, as a deployment would make it."""
    study = load_study(study)
    settings = resolve(Settings(**settings), study)
    stored = checkpoint and Checkpoint(checkpoint, study, settings)
    return run_job(sites, study, settings, print, masked=masked, checkpoint=stored)


def clinic(seed, rows=400, holes=0.1):
    """smoker -> stage <- sex, stage -> outcome, and holes in outcome."""
    rng = np.random.default_rng(seed)
    smoker, sex = rng.integers(2, size=(2, rows))
    stage = np.where(rng.random(rows) < 0.15, rng.integers(3, size=rows), smoker + sex)
    outcome = np.array(["alive", "dead"], object)[(rng.random(rows) < 0.1 + 0.4 * stage) * 1]
    outcome[rng.random(rows) < holes] = None
    return pd.DataFrame(
        {
            "smoker": np.array(["no", "yes"])[smoker],
            "sex": np.array(["female", "male"])[sex],
            "stage": stage + 1,
            "outcome": outcome,
        }
    )


CLINIC_EDGES = [("sex", "stage"), ("smoker", "stage"), ("stage", "outcome")]


def clinics(count=3, **options):
    return {f"site{number}": clinic(number, **options) for number in range(count)}


def write_csvs(folder, frames):
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in frames]


def random_sites(seed, variables=5):
    """A random network at three uneven sites, with MNAR holes, a lacking column and a tiny site."""
    rng = np.random.default_rng(seed)
    names = list(rng.permutation(list("abcdefgh"[:variables])))
    levels = rng.integers(2, 4, variables)
    parents = [[p for p in range(v) if rng.random() < 0.5][:2] for v in range(variables)]
    tables = [rng.dirichlet([0.4] * levels[v], levels[parents[v]]) for v in range(variables)]
    sites = {}
    for site, rows in enumerate((220, 130, 6)):
        codes = np.zeros((variables, rows), int)
        for v in range(variables):
            bounds = tables[v][tuple(codes[parents[v]])].cumsum(axis=-1)
            codes[v] = (rng.random((rows, 1)) > bounds[..., :-1]).sum(axis=1)
        frame = pd.DataFrame(codes.T.astype(float), columns=[str(name) for name in names])
        for v in rng.permutation(variables)[:3]:
            cause = (v + rng.integers(1, variables)) % variables
            frame.iloc[rng.random(rows) < np.where(codes[cause] == 0, 0.6, 0.05), v] = np.nan
        sites[f"s{site}"] = frame
    sites["s1"] = sites["s1"].drop(columns=names[-1])
    return sites


def marked_processes(mark):
    """The live processes that have inherited FEDCD_TEST_MARK=mark, or descend from one that has."""
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("FEDCD_TEST_MARK") == mark:
                found.update([process, *process.children(recursive=True)])
    return found
