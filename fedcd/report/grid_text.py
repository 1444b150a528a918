"""The grid of a validation, as a table for the terminal and as a tidy CSV file."""

from collections.abc import Iterator
from operator import attrgetter

from fedcd.model.sections import Calibration, CrossValidation, LeftOutSite
from fedcd.report.folder import csv_bytes
from fedcd.report.wording import aligned
from fedcd.study.text import printable

_SETTINGS = ("strategy", "score", "mixture")
_MEASURES = ("nal_in", "nal_out", "confidence_in", "confidence_out", "auc_in", "auc_out")


def grid_text(validation: CrossValidation) -> str:
    """A line for each combination, with its means over the folds. Then the predictions."""
    cells = [cell.model_dump() for cell in validation.grid]
    measured = [key for key in _MEASURES if any(cell[key] is not None for cell in cells)]
    lines = [[*_SETTINGS, "edges", *measured]]
    for cell in cells:
        numbers = ("-" if cell[key] is None else f"{cell[key]:.3f}" for key in measured)
        lines.append([*(cell[key] or "-" for key in _SETTINGS), f"{cell['edges']:.1f}", *numbers])
    table = [aligned(lines, len(_SETTINGS))] * bool(cells)
    return "".join(f"{printable(line)}\n" for line in (*table, *_predictions(validation)))


def _predictions(validation: CrossValidation) -> Iterator[str]:
    def calibrated(figures: Calibration | LeftOutSite) -> str:
        ratio, slope = (
            "-" if x is None else f"{x:.2f}" for x in (figures.observed_to_expected, figures.slope)
        )
        return f"observed/expected {ratio}, calibration slope {slope}"

    for level, calibration in validation.calibration.items():
        yield f"Held out, {validation.target} = {level}: {calibrated(calibration)}"
    for site in validation.left_out_sites:
        if site.auc is not None:
            yield f"As a new site, {site.site}: AUC {site.auc:.3f}, {calibrated(site)}"


def grid_csv(validation: CrossValidation) -> bytes:
    """A row for each combination and fold."""
    columns = ("edges", *_MEASURES)
    settings, figures = attrgetter(*_SETTINGS), attrgetter(*columns)
    rows = (
        (*settings(cell), number, *figures(fold))
        for cell in validation.grid
        for number, fold in enumerate(cell.by_fold, 1)
    )
    return csv_bytes((*_SETTINGS, "fold", *columns), rows)
