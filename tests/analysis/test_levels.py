from roofmark.analysis.levels import Level, levels_found
from roofmark.core.results import Result


def test_plateaus_are_levels_and_a_lone_rung_is_not():
    latencies = [1, 1, 1, 4, 4, 9, 20, 22, 24, 100, 120]
    results = [
        Result(
            "peak",
            "ladder/latency",
            {"footprint": 1 << rung},
            "cpu",
            "roofmark",
            "ok",
            median_s=s,
            items=1,
        )
        for rung, s in enumerate(latencies)
    ]
    assert levels_found(results) == [Level(4, 1), Level(16, 4), Level(256, 22), Level(1024, 110)]
