"""How to read a data file, where it cannot be told from the file itself."""

from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator


class FileOptions(BaseModel):
    """The `[file]` table of a study file, or one site's `[sites.NAME]` table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    cell_by_cell: ClassVar[bool] = False
    """Whether no cell may affect how another is read, as differential privacy needs."""

    columns: tuple[str, ...] | None = None
    """The column names of a file that has no header."""
    header_row: int | None = Field(default=None, ge=1)
    """The line or sheet row, from 1, that holds the column names."""
    delimiter: Literal[",", ";", "\t", "|", " "] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    one_row: Literal["first", "last", "merged", "all"] | None = None
    """Which row to keep of a patient who has several. With "all", each row counts as a patient."""
    patient_id: str | None = None
    order_by: str | None = None
    """The column that says which row is first. Without it, the order is that of the file."""
    event: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Keep only the rows of these events, and join them into one row a patient."""
    event_column: str | None = None

    @field_validator("event", mode="before")
    @classmethod
    def _as_events(cls, given: object) -> object:
        events = [given] if isinstance(given, str | int | float) else given
        return list(map(str, events)) if isinstance(events, list | tuple) else events
