"""The sources that a `dem` names: raster files, directories of tiles, and the download."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Final, Literal

DOWNLOAD: Final = "download"  # A file or directory of this name is written `./download`.
URL_VARIABLE = "UAV_RL_PLANNER_DEM_URL"
MAX_DIRECTORY_FILES = 100_000
MAX_LISTED_NAMES = 3


type Source = Literal["download"] | Path
type Dem = Source | list[Source] | None


def parse_dem(value: object) -> Dem:
    """Parse one source or a list of them, as users give them. Raises ValueError."""
    if value is None:
        return None
    sources: list[Source] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(item, str | os.PathLike) or item == "":
            raise ValueError("expected a file, a directory or `download`, or a list of them")
        sources.append(DOWNLOAD if item == DOWNLOAD else Path(item))
    return sources[0] if len(sources) == 1 else sources or None


def list_sources(dem: Dem) -> list[str]:
    """Return the sources as `terrain.dem` holds them."""
    sources = dem if isinstance(dem, list) else [dem] if dem else []
    return [f"./{source}" if source == Path(DOWNLOAD) else str(source) for source in sources]


def resolve_sources(sources: Iterable[str], directory: Path) -> list[str]:
    """Return `sources` with `~` expanded and paths made absolute from `directory`."""
    return [
        source if source == DOWNLOAD else str((directory / Path(source).expanduser()).absolute())
        for source in sources
    ]


def list_directory_files(directory: Path) -> list[Path]:
    """Return the files directly in `directory`, except hidden ones. Raises ValueError."""
    try:
        with os.scandir(directory) as entries:
            names = [item.name for item in entries if item.is_file() and item.name[0] != "."]
    except OSError as error:
        raise ValueError(f"{directory}: cannot be listed: {error.strerror}") from None
    if len(names) > MAX_DIRECTORY_FILES:
        raise ValueError(
            f"{directory}: has {len(names):,} files, expected at most {MAX_DIRECTORY_FILES:,}"
        )
    return [directory / name for name in sorted(names)]


def compute_fingerprint(sources: Iterable[str]) -> str:
    """Return a digest that changes if a file of `sources` is added, removed or modified."""
    digest = hashlib.sha256()
    for source in sources:
        if source == DOWNLOAD:
            digest.update(os.fsencode(os.environ.get(URL_VARIABLE, "")))
            continue
        with suppress(OSError, ValueError):  # Reading the source reports the cause.
            path = Path(source)
            for file in list_directory_files(path) if path.is_dir() else [path]:
                status = file.stat()
                fields = file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                digest.update(ascii(fields).encode())
    return digest.hexdigest()


def format_names(names: Iterable[str]) -> str:
    """Join the first few of `names`, and count the rest."""
    names = list(names)
    remainder = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + f" and {remainder:,} more" * (remainder > 0)
