import numpy as np
import pytest

from roofmark.core.errors import WrongResultError
from roofmark.core.verify import expect


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([1, np.nan], [1, 2]), ([1, 2], [1, np.nan]), ([1, 2.2], [1, 2]), ([1, 9], [1, np.inf])],
)
def test_a_difference_is_named(actual, expected):
    with pytest.raises(WrongResultError, match="position 11"):
        expect(np.array(actual), expected, 0.1, first=10)


def test_shapes_do_not_broadcast():
    expect(np.array([np.nan, np.inf, 1.05]), [np.nan, np.inf, 1], 0.1)
    with pytest.raises(WrongResultError, match="shape"):
        expect(np.ones(1), np.ones(3))
