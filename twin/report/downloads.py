"""A result's files inside its page, so that they go wherever the page is sent."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from twin.core.units import SIZE, roughly

_MOST_PLAIN_BYTES = 300_000


@dataclass(frozen=True)
class Download:
    name: str
    size: str
    address: str
    inside: bool  # or else in the folder beside the page


def downloads(folder: Path, paths: Iterable[Path], room_bytes: int) -> list[Download]:
    """The smallest files get room first."""
    found = {}
    for size, path in sorted((path.stat().st_size, path) for path in paths):
        if size <= _MOST_PLAIN_BYTES and path.read_bytes().count(b"\n") < 2:
            continue  # a header with no rows
        name = path.relative_to(folder).as_posix()
        found[name] = Download(name, roughly(size, SIZE), quote(name), inside=False)
        suffix = ".gz" if size > _MOST_PLAIN_BYTES else ""
        content = _gzipped(path, room_bytes) if suffix else path.read_bytes()
        address = f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"
        if len(address) <= room_bytes:
            room_bytes -= len(address)
            found[name] = Download(name + suffix, roughly(len(content), SIZE), address, inside=True)
    return [found[name] for name in sorted(found, key=lambda name: ("/" in name, name))]


def _gzipped(path: Path, most_bytes: int) -> bytes:
    """It is cut short once it has grown too large to be used."""
    packer, packed = zlib.compressobj(6, wbits=31), b""
    with path.open("rb") as file:
        while len(packed) <= most_bytes and (piece := file.read(2**20)):
            packed += packer.compress(piece)
    return packed + packer.flush()
