"""Cases with planted faults. They have their own module so that a worker can import them."""

import faulthandler
import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roofmark.core.case import Bound, Problem, Trial, Work
from roofmark.core.compilation import compiling
from roofmark.core.errors import CannotRunError, InputError
from roofmark.core.verify import expect


def trial(fault):
    source, out = np.arange(1000.0), np.arange(1000.0) * 2
    calls = 0
    if fault == "slow to compile":
        with compiling():
            time.sleep(3)
    if fault == "unsupported":
        raise CannotRunError("not on this device")
    if fault == "absent":
        import no_such_peer  # noqa: F401

    def call(turn):
        nonlocal calls
        calls += 1
        if fault == "crash" or (fault == "late crash" and calls > 20):
            faulthandler._sigsegv()
        if fault == "hang":
            if marker := os.environ.get("PLANTED_MARKER"):
                Path(marker).write_text(str(os.getpid()))
            time.sleep(600)
        if fault == "raise":
            raise RuntimeError("planted\non two lines")
        if fault == "noisy" and calls == 1:
            os.write(1, b"a driver's chatter\n")
        if fault != "idle" and not (fault == "tires" and calls > 1):
            np.multiply(source, 3 if fault == "wrong" else 2, out=out)

    def check(output, turn):
        expect(output, source * 2)

    return Trial(call, lambda: out.fill(np.nan), lambda: out, check, Work(8000, 8000))


@dataclass(frozen=True)
class Planted:
    name: str
    fault: str = ""
    peer_fault: str = ""
    probe_fault: str = ""
    workload = "elementwise"

    @property
    def params(self):
        return {}

    def prepare(self, device):
        if self.fault == "bad input":
            raise InputError("line 3 is bad")
        return Problem(
            lambda: trial(self.fault),
            {"peer": lambda: trial(self.peer_fault), "other": lambda: trial("")},
            [Bound("bandwidth/copy", lambda: trial(self.probe_fault), lambda w, p, s: s / 2)],
        )
