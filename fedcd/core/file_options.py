"""How to read a data file, where it cannot be told from the file itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class FileOptions(BaseModel):
    """The `[file]` table of a study file, or one site's `[sites.NAME]` table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[str, ...] | None = None
    """The column names of a file that has no header."""
    header_row: int | None = Field(default=None, ge=1)
    """The line or sheet row, from 1, that holds the column names."""
    delimiter: Literal[",", ";", "\t", "|"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
