"""Count who was left out of the study, and why."""

from collections.abc import Iterator

from fedcd.federation.plan import Plan
from fedcd.study.errors import InputError
from fedcd.study.flow import FlowStep
from fedcd.study.study_file import Bounds, Study
from fedcd.sums.flow import FlowCounts


def patient_flow(study: Study) -> Plan[tuple[FlowStep, ...]]:
    """The rows that were read, and then each step that left some out. It needs sums alone.

    It is empty where the study can exclude no row, which takes no round, and where a site's policy
    keeps the counts back.
    """
    files = (study.file, *study.sites.values())
    if not (study.eligibility or any(f.event or f.one_row not in (None, "all") for f in files)):
        return ()
    answers = yield FlowCounts(study=study)
    if answers["declined"]:
        return ()
    *excluded, eligible = answers["counts"].tolist()
    steps = [FlowStep(reason="Rows read", excluded=0, left=sum(excluded) + eligible)]
    for reason, rows in zip(_reasons(study), excluded, strict=True):
        if rows:
            steps.append(FlowStep(reason=reason, excluded=rows, left=steps[-1].left - rows))
    if not eligible:
        raise InputError(
            f"No patient is eligible. The last were left out for this reason: {steps[-1].reason}. "
            "Check [eligibility] in the study file."
        )
    return tuple(steps)


def _reasons(study: Study) -> Iterator[str]:
    yield "Not the chosen row of a patient"
    for name, criterion in study.eligibility.items():
        label = study.spec(name).label or name
        yield f"{label} is missing"
        if isinstance(criterion, Bounds):
            yield f"{label} is {criterion.outside()}"
        else:
            yield f"{label} is not {' or '.join(criterion)}"
    yield "At a site with too few eligible patients for its policy"
