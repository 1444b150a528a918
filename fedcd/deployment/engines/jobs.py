"""The jobs that every engine can run. A new one needs a settings model, a plan and an entry."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fedcd.deployment.engines.kernels import load_kernels
from fedcd.deployment.engines.policy_check import check_policies
from fedcd.discovery.pipeline import pipeline
from fedcd.discovery.private.plan import run_cost
from fedcd.discovery.registry import method, resolve
from fedcd.estimation.describe import describe_plan
from fedcd.estimation.plan import effect_plan
from fedcd.estimation.question import adjustment
from fedcd.estimation.regress import regress_plan, term_names
from fedcd.federation.agreement.flow import patient_flow
from fedcd.federation.checkpoint import Checkpoint
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan, T
from fedcd.federation.resilience import Resilience
from fedcd.federation.session import Progress
from fedcd.model.description import DescriptionResult
from fedcd.model.effects import EffectResult
from fedcd.model.regression import RegressionResult
from fedcd.model.result import Result
from fedcd.model.stored import AnalysisResult, StoredResult
from fedcd.study.errors import InputError
from fedcd.study.settings import (
    Declared,
    DescribeSettings,
    EffectSettings,
    RegressSettings,
    Settings,
)
from fedcd.study.study_file import Study


@dataclass(frozen=True)
class Job:
    settings: type[Declared]
    check: Callable[[Any, Study], Declared]
    """Refuses what it can before any site is asked, and returns the settings completed."""
    plan: Callable[[Study, Any, Cost], Plan[StoredResult]]
    result: type[StoredResult]


def _check_effect(settings: EffectSettings, study: Study) -> EffectSettings:
    adjustment(study, settings)
    return settings


def _check_regression(settings: RegressSettings, study: Study) -> RegressSettings:
    term_names(study, settings)
    return settings


def _analysis(
    plan: Callable[[Study, Any, Cost], Plan[AnalysisResult]],
) -> Callable[[Study, Any, Cost], Plan[StoredResult]]:
    """The plan, with what every analysis reports beside its own figures."""

    def whole(study: Study, settings: Any, cost: Cost) -> Plan[StoredResult]:
        flow = yield from patient_flow(study)
        result = yield from plan(study, settings, cost)
        labels = {name: spec.label for name, spec in study.variables.items() if spec.label}
        declared = study.model_dump(mode="json", exclude_defaults=True)
        return result.model_copy(update={"labels": labels, "study": declared}).with_flow_from(flow)

    return whole


JOBS = {
    "learn": Job(Settings, resolve, pipeline, Result),  # Validation is its optional last step.
    "effect": Job(EffectSettings, _check_effect, _analysis(effect_plan), EffectResult),
    "regress": Job(RegressSettings, _check_regression, _analysis(regress_plan), RegressionResult),
    "describe": Job(
        DescribeSettings, lambda settings, _: settings, _analysis(describe_plan), DescriptionResult
    ),
}


def job_name(settings: Declared) -> str:
    return next(name for name, job in JOBS.items() if isinstance(settings, job.settings))


def job_of(settings: Declared) -> Job:
    return JOBS[job_name(settings)]


def privacy_cost(settings: Declared) -> float | None:
    """The rho of a run under differential privacy, or None for any other."""
    return run_cost(settings) if isinstance(settings, Settings) else None


def prepare_kernels(settings: Declared, progress: Progress = lambda _line: None) -> None:
    if isinstance(settings, Settings):
        load_kernels(method(settings.strategy), progress)


def prepare_for_flower(settings: Declared) -> None:
    """Refuse a strategy that Flower cannot carry, and compile once what every worker needs."""
    if isinstance(settings, Settings) and method(settings.strategy).local_only:
        raise InputError(
            f"The strategy {settings.strategy} needs more rounds than a deployment can afford, "
            "so it runs only on the local engine. Use that, or the strategy fed-lim."
        )
    prepare_kernels(settings)


def protected(
    plan: Plan[T],
    study: Study,
    settings: Declared,
    cost: Cost,
    progress: Progress,
    *,
    deployed: bool,
    masked: bool,
    checkpoint: Checkpoint | None,
) -> Plan[T]:
    """The plan with a greeting, retries, masks and a checkpoint, unless the run needs none."""
    rho = privacy_cost(settings)
    if deployed or masked or checkpoint or rho:
        check = partial(check_policies, study, settings, masked, progress)
        return Resilience(study, masked, checkpoint, cost, progress, rho, check).wrap(plan)
    return plan
