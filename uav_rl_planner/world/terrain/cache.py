"""The disk cache of downloaded tiles and directory indexes."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def get_cache_path(key: str) -> Path:
    """Return the cache's path for `key`, which is a URL or a directory's path."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    return base / "uav_rl_planner" / "terrain" / hashlib.sha256(os.fsencode(key)).hexdigest()[:16]


@contextmanager
def write_cache_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path.parent) as directory:
        yield (temporary_path := Path(directory, path.name))
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
