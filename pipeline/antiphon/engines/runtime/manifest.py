"""What a prepared model's folder should hold, and whether it still does."""

import hashlib
import json
from pathlib import Path

import msgspec

MANIFEST = "antiphon.json"
BLOCK = 2**20


class Manifest(msgspec.Struct):
    kind: str
    name: str
    files: dict[str, int]  # their sizes
    sha256: dict[str, str] = {}  # older caches have none


def write_manifest(folder: Path, kind: str, name: str) -> None:
    files = sorted(folder.iterdir())
    sizes, digests = (
        {file.name: file.stat().st_size for file in files},
        {f.name: _digest(f) for f in files if f.is_file()},
    )
    (folder / MANIFEST).write_text(json.dumps(msgspec.to_builtins(Manifest(kind, name, sizes, digests))))


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (OSError, ValueError):
        return None


def damaged_file(folder: Path, thorough: bool) -> Path | None:
    """The first that is not as it was written. Only a `thorough` check reads each to its end."""
    if (manifest := read_manifest(folder)) is None:
        return folder / MANIFEST
    for name, size in manifest.files.items():
        file, digest = folder / name, manifest.sha256.get(name)
        try:
            if file.stat().st_size != size or _has_blank(file, everywhere=thorough and not digest):
                return file
            if thorough and digest and _digest(file) != digest:
                return file
        except OSError:
            return file
    return None


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _has_blank(file: Path, everywhere: bool) -> bool:
    """Whether it has a block of zeros, as a file does that a crash left unwritten."""
    with file.open("rb") as stream:
        if (first := stream.read(BLOCK)) and first == bytes(len(first)):
            return True
        return everywhere and bytes(BLOCK) in iter(lambda: stream.read(BLOCK), b"")
