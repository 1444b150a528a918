"""Checkpoints are keyed on the bytes of a request, so a released kind must keep its encoding."""

import numpy as np
import pytest
from support import ROOT, clinic, site_of

from fedcd.protocol.base import Request
from fedcd.protocol.wire import decode, encode, packet_digest, to_fixed

with np.load(ROOT / "tests" / "formats" / "1" / "messages.npz") as stored:
    RELEASED = {}
    for name, array in stored.items():
        kind, side, _ = name.split()
        RELEASED.setdefault(kind, {}).setdefault(side, []).append(array)


@pytest.mark.parametrize("kind", RELEASED)
def test_a_released_request_keeps_its_bytes_and_its_answer(kind):
    request, answer = RELEASED[kind]["request"], RELEASED[kind]["answer"]
    assert packet_digest(encode(decode(request, Request))) == packet_digest(request)
    header, sums = site_of("site0", clinic(0)).handle(request)
    assert header.tobytes() == answer[0].tobytes()
    # Logarithms can differ in their last bit between processors.
    assert sums == pytest.approx(answer[1], rel=1e-9, abs=2 if sums.max(initial=0) > 2**20 else 0)


@pytest.mark.parametrize("value", [np.nan, np.inf, 2.0**32, -(2.0**32)])
def test_a_number_that_fixed_point_cannot_hold_is_refused(value):
    with pytest.raises(OverflowError):
        to_fixed(np.array([0.0, value]))
