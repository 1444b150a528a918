"""The axis of a small plot that a template draws."""

import math
from collections.abc import Sequence

from fedcd.report.wording import decimal

_MARGIN, _LEAST_MARGIN = 0.08, 0.005
"""The room on either side of the values: a share of their range, but no less than the second."""


class Axis:
    """An axis that holds the values, with ticks at round numbers and at most `steps` between."""

    def __init__(self, values: Sequence[float], steps: float = 3.3) -> None:
        margin = max(_MARGIN * (max(values) - min(values)), _LEAST_MARGIN)
        self._low, self._high = min(values) - margin, max(values) + margin
        least = (self._high - self._low) / steps
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        places = max(-math.floor(round(math.log10(step), 9)), 0)
        multiples = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        self.ticks = [(self.at(k * step), decimal(k * step, places)) for k in multiples]

    def at(self, value: float) -> float:
        """The position of a value, in percent of the axis."""
        return round(100 * (value - self._low) / (self._high - self._low), 1)
