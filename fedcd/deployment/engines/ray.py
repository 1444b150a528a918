"""Run the sites as a Flower simulation on Ray, on this machine."""

from collections.abc import Mapping

import tomli_w

from fedcd.deployment.engines.environment import private_home
from fedcd.deployment.engines.flower import federation_options, simulation_link, write_app
from fedcd.deployment.engines.jobs import job_name, job_of, prepare_for_flower
from fedcd.deployment.engines.run_config import MOST_PATIENCE
from fedcd.deployment.engines.run_log import PROGRESS
from fedcd.federation.session import Progress
from fedcd.model.stored import StoredResult
from fedcd.site.sources import MANIFEST_VARIABLE, Source, write_manifest
from fedcd.study.settings import Declared
from fedcd.study.study_file import Study

RESULT_VARIABLE = "FEDCD_RESULT_FILE"
"""Tells the ServerApp to hand its result back in this file, and to leave the reporting."""


def run_ray(
    sources: Mapping[str, Source], study: Study, settings: Declared, progress: Progress
) -> StoredResult:
    def relay(line: str) -> None:
        if line.startswith(PROGRESS):
            progress(line.removeprefix(PROGRESS))

    prepare_for_flower(settings)
    progress(f"Starting Flower on Ray with {len(sources)} sites")
    with private_home() as home:
        study_file, result_file = home / "study.toml", home / "result.json"
        study_file.write_text(tomli_w.dumps(study.model_dump(exclude_defaults=True)), "utf-8")
        config = {**settings.run_config(), "study": str(study_file), "sites": len(sources)}
        config["job"] = job_name(settings)
        config["patience"] = MOST_PATIENCE  # A simulated site that is slow is only busy.
        variables = {
            MANIFEST_VARIABLE: str(write_manifest(home, sources, study)),
            RESULT_VARIABLE: str(result_file),
        }
        with simulation_link(home, home, variables) as control:
            app = write_app(home / "app")
            control.run(app, config, relay, federation_options(len(sources)))
            return job_of(settings).result.load(result_file)
