import pytest

from roofmark.runner import load

START = load.Usage(0, 0, 0, 0)


@pytest.mark.parametrize(
    ("usage", "warnings"),
    [
        (load.Usage(total_s=2, busy_s=2, stolen_s=0, own_s=1.98), []),
        (load.Usage(total_s=2, busy_s=2, stolen_s=0, own_s=1), [load.OTHER_LOAD]),
        (load.Usage(total_s=2, busy_s=1.7, stolen_s=0.3, own_s=1.7), [load.STOLEN]),
        (load.Usage(total_s=0.04, busy_s=0.04, stolen_s=0.01, own_s=0.02), []),
    ],
)
def test_a_busy_machine_warns(usage, warnings):
    assert load.load_between(START, usage).warnings == warnings
