"""The benchmark of whole processes."""

from simulations import benchmark


def test_fedcd_and_read_csv_are_timed_as_whole_processes(monkeypatch):
    monkeypatch.setitem(
        benchmark.CASES, "small", benchmark.Case("asia", "none", 1, 200, unrounded=True)
    )
    ours, pandas = (
        dict(zip(benchmark._COLUMNS, row, strict=True))
        for row in benchmark.measure("small", 0, 1, 60)
    )
    assert 0 < float(ours["seconds"]) < float(ours["process seconds"])
    assert (pandas["learner"], pandas["seconds"]) == ("pandas.read_csv", "")
    assert float(pandas["peak MB"]) > 10
