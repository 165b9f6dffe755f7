"""Writes a file that the user asked for, so that a failure leaves the older one as it was."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from antiphon.errors import AntiphonError


@contextmanager
def replacing(path: Path, option: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. `option` is what named it."""
    target = path.resolve()
    is_special = path.exists() and not path.is_file()  # such as /dev/stdout, or a folder
    draft = path if is_special else target.with_name(f".{os.getpid()}-{target.name[-100:]}")
    try:
        with draft.open("wb") as file:
            yield file
        if not is_special:
            draft.replace(target)
    except OSError as error:
        raise AntiphonError(f"cannot write {path} ({error.strerror}); choose another {option}") from None
    finally:
        if not is_special and draft.exists():
            draft.unlink()
