"""Writing a file so that a reader sees the old contents or the new, and never a part."""

import os
import secrets
from pathlib import Path


def replace_atomically(path: Path, data: bytes) -> None:
    target = path.resolve()  # Write through a symbolic link, and keep the link.
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
