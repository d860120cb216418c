"""What a reader of a run file needs to know about where it was made."""

import contextlib
import platform
import re
import sys
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from roofmark.core.version import __version__


def describe_environment() -> dict[str, Any]:
    return {
        "host": platform.node(),
        "roofmark": __version__,
        "command": ["roofmark", *sys.argv[1:]],
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "system": platform.platform(),
        "python": platform.python_version(),
        "packages": {name: metadata.version(name) for name in ("numpy", "numba", "llvmlite")},
        "huge_pages": _huge_pages(),
    }


def _huge_pages() -> str | None:
    with contextlib.suppress(OSError):
        setting = Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
        if chosen := re.search(r"\[(\w+)\]", setting):
            return chosen[1]
    return None
