from hypothesis import given, settings
from hypothesis import strategies as st

from fedcd.sums.batching import batches


@settings(derandomize=True, database=None)
@given(st.lists(st.integers(0, 12)), st.integers(1, 10), st.integers(1, 4))
def test_batches_keep_the_order_and_are_as_full_as_the_limits_allow(sizes, most_size, most_count):
    found = list(batches(sizes, int, most_size, most_count))
    assert [size for batch in found for size in batch] == sizes
    for batch, following in zip(found, [*found[1:], None], strict=False):
        assert len(batch) == 1 or (sum(batch) <= most_size and 0 < len(batch) <= most_count)
        if following:
            assert len(batch) == most_count or sum(batch) + following[0] > most_size
