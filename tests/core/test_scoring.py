import pytest

from roofmark.core import scoring, stats
from roofmark.core.case import Work
from roofmark.core.results import Result
from roofmark.probes import bounds

BLANK = Result("elementwise", "add", {}, "cpu", "roofmark", "ok")
WORK = Work(bytes_read=2 * 10**9, bytes_written=10**9, flops=10**9, items=500)


def score(cpu, samples_s, work=WORK, kind="limit"):
    """Against roofs of 30 GB/s, 100 GFLOP/s and 1 ms a launch."""
    measured = [
        (bounds.bandwidth_bound(cpu, work, 1 << 30, 1, 0, kind), Work(2 * 10**8, 10**8), 0.01),
        (bounds.compute_bound(cpu, "fp32", 1, 0), Work(flops=10**9), 0.01),
        (bounds.launch_bound(cpu, 1), Work(items=1), 0.001),
    ]
    roofs = [scoring.MeasuredBound(bound, probe, [s] * 9) for bound, probe, s in measured]
    return scoring.with_figures(BLANK, work, samples_s, roofs)


@pytest.mark.parametrize(
    ("work", "name", "floor_s"),
    [
        (WORK, "bandwidth/triad", 0.1),
        (Work(bytes_read=1000, flops=15 * 10**9), "compute/fp32", 0.15),
        (Work(bytes_read=1000, flops=1000), "launch", 0.001),
    ],
)
def test_the_largest_floor_binds(cpu, work, name, floor_s):
    roof = score(cpu, [0.2] * 9, work).roof
    assert roof.name == name
    assert (roof.floor_s, roof.fraction) == pytest.approx((floor_s, floor_s / 0.2))


def test_rates_follow_from_the_work_and_the_median(cpu):
    result = score(cpu, [0.19, 0.2, 5.0])
    assert (result.gb_per_s, result.gflop_per_s, result.items_per_s) == pytest.approx((15, 5, 2500))
    assert Work(100, 40, rated_bytes=10**9).gb_per_s(0.5) == 2
    assert Work(flops=1).gb_per_s(1) is None


def test_a_share_above_one_is_flagged_and_never_clipped(cpu):
    result = score(cpu, [0.08] * 9)
    assert result.roof.fraction == pytest.approx(1.25)
    assert result.warnings == [scoring.ABOVE_ROOF]
    assert score(cpu, [0.099] * 9).warnings == []
    assert score(cpu, [0.08] * 9, kind="reference").warnings == []


def test_a_wide_spread_warns(cpu):
    assert stats.spread([1, 2, 3, 4, 5]) == pytest.approx(1 / 3)
    assert score(cpu, [1, 2, 3, 4, 5]).warnings == [scoring.NOISY]
