"""Who was left out of a study, and why: the counts of a flow diagram."""

from pydantic import BaseModel, ConfigDict, NonNegativeInt


class FlowStep(BaseModel):
    """The first step of a flow holds the rows that were read, and excludes nobody."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reason: str
    excluded: NonNegativeInt
    left: NonNegativeInt
