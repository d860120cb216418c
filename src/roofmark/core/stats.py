"""Robust summaries of timing samples."""

import math
import statistics
from collections.abc import Sequence


def spread(samples: Sequence[float]) -> float:
    """Half the interquartile range, as a share of the median."""
    if len(samples) < 2:
        return 0.0
    lower, median, upper = statistics.quantiles(samples, n=4, method="inclusive")
    return (upper - lower) / 2 / median


def median_error(samples: Sequence[float]) -> float:
    """Half the width of the median's 95% interval, from order statistics, as a share of it."""
    ordered = sorted(samples)
    outside = max(0, math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))))
    return (ordered[-1 - outside] - ordered[outside]) / 2 / statistics.median(ordered)
