"""Who was left out of a study, and why: the counts of a flow diagram."""

from pydantic import BaseModel, ConfigDict, NonNegativeInt


class FlowStep(BaseModel):
    """The first step of a flow holds the rows that were read, and excludes nobody."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reason: str
    excluded: NonNegativeInt
    left: NonNegativeInt


def analysed_flow(eligible: int, analysed: int, reason: str = "") -> tuple[FlowStep, ...]:
    """The end of a flow, from the eligible patients to those who count in an estimate."""
    first = FlowStep(reason="Eligible patients", excluded=0, left=eligible)
    if analysed >= eligible:
        return (first,)
    return first, FlowStep(reason=reason, excluded=eligible - analysed, left=analysed)
