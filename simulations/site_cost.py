"""Measure what a deployed site adds to an empty Flower round.

python -m simulations.site_cost FILE... --study STUDY

As in a deployment, each answer comes from a new process, with masks, the default policy and the
audit log. Its clock starts once Flower is imported, which an empty round pays for too.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path
from typing import Any


def _answer(site_file: Path, state: Any, packet: Any) -> tuple[Any, Any, float]:
    from flwr.app import Context

    context = Context(1, 1, {"site": str(site_file)}, state, {})
    started = time.perf_counter()
    from fedcd.deployment.client_app import SiteClient, listed_site

    reply, _, _ = SiteClient(context, listed_site).fit(packet, {})
    return reply, context.state, time.perf_counter() - started


def main() -> None:
    # Imported here, as each new process imports this module before its clock starts.
    import tomli_w
    from flwr.app import RecordDict

    from fedcd.deployment.engines.jobs import prepare_for_flower
    from fedcd.discovery.pipeline import pipeline
    from fedcd.discovery.registry import resolve
    from fedcd.federation.cost import Cost
    from fedcd.federation.resilience import Resilience
    from fedcd.federation.session import Session
    from fedcd.study.settings import Settings
    from fedcd.study.study_file import load_study
    from fedcd.sums.request import Reply
    from fedcd.sums.wire import decode, packet_size

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--study")
    arguments = parser.parse_args()
    study, cost = load_study(arguments.study), Cost()
    settings = resolve(Settings(strategy="fed-hc-aipw"), study)
    prepare_for_flower(settings)
    plan = Resilience(study, True, None, cost, print).wrap(pipeline(study, settings, cost))
    session = Session(plan, cost, print)
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        states = {Path(folder, f"{n}.toml"): RecordDict() for n in range(len(arguments.files))}
        for site_file, file in zip(states, arguments.files, strict=True):
            site_file.write_text(tomli_w.dumps({"name": file.stem, "data": str(file.absolute())}))
        while session.request is not None:
            replies, slowest = [], 0.0
            for site_file, state in states.items():
                task = (site_file, state, session.request)
                packet, states[site_file], seconds = pool.apply(_answer, task)
                replies.append((decode(packet, Reply), packet_size(packet)))
                slowest = max(slowest, seconds)
            print(f"  the slowest site added {slowest:.2f} s")
            session.receive(replies)


if __name__ == "__main__":
    main()
