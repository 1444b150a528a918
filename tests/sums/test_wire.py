import numpy as np
import pytest

from fedcd.sums.wire import to_fixed


@pytest.mark.parametrize("value", [np.nan, np.inf, 2.0**32, -(2.0**32)])
def test_a_number_that_fixed_point_cannot_hold_is_refused(value):
    with pytest.raises(OverflowError):
        to_fixed(np.array([0.0, value]))
