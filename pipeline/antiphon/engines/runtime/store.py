"""The model cache: fetch from the hub or a folder, prepare once, then load with no network and no writes."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import structlog
from filelock import FileLock

from antiphon.engines.runtime.manifest import MANIFEST, damaged_file, read_manifest, write_manifest
from antiphon.errors import ModelError

log = structlog.get_logger()


class Source:
    """A model's original files: a local folder or file if `name` is one, and otherwise a hub repository."""

    def __init__(self, name: str, setting: str) -> None:
        self.name = name
        self.setting = setting
        self.distrusts_downloads = False  # a damaged model may share its files with the hub's cache
        self._announced = False
        path = Path(name).expanduser()
        self.local = path.resolve() if path.exists() else None
        if self.local is None and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
            raise ModelError(f"{setting}: '{name}' is neither an existing path nor a hub name (owner/model)")

    def files(self) -> list[str]:
        """Every file's path inside the model, with forward slashes."""
        if self.local:
            return _files_in(self.local)
        import huggingface_hub

        with self._explaining_failure(f"'{self.name}'"):
            if huggingface_hub.is_offline_mode():
                return _files_in(_cached_snapshot(self.name))
            return huggingface_hub.list_repo_files(self.name)

    def fetch(self, file: str) -> Path:
        """One file, downloaded with a progress bar if it is on the hub."""
        if self.local:
            if not (self.local / file).is_file():
                raise ModelError(f"{self.setting}: {self.local / file} is missing; copy the whole model")
            return self.local / file
        import huggingface_hub

        with self._explaining_failure(f"{file} of '{self.name}'"):
            again = self.distrusts_downloads and not huggingface_hub.is_offline_mode()
            path = Path(huggingface_hub.hf_hub_download(self.name, file, force_download=again))
        if not self._announced:  # not before the hub has answered, so that a wrong name gets only its error
            log.info("fetching and preparing a model, once", model=self.name)
        self._announced = True
        return path

    def copy(self, file: str, target: Path) -> None:
        original = self.fetch(file).resolve()
        try:
            os.link(original, target)
        except OSError:
            shutil.copyfile(original, target)

    def identity(self) -> str:
        """Changes when a local model does, so that it is converted again."""
        if not self.local:
            return self.name
        stats = [(self.local / file).stat() for file in self.files()] or [self.local.stat()]
        return repr((self.local, [(stat.st_size, stat.st_mtime_ns) for stat in stats]))

    @contextmanager
    def _explaining_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
            reason = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
            raise ModelError(
                f"{self.setting}: cannot get {what} from the model hub ({reason}); check the name, "
                "run `antiphon models pull` while online, or name a local copy"
            ) from error


@dataclass(frozen=True)
class StoredModel:
    kind: str
    name: str
    path: Path
    size: int


class ModelStore:
    def __init__(self, root: Path | None = None, thorough: bool = False, mends: bool = False) -> None:
        """A `thorough` store reads every file to check it. One that `mends` also replaces bad models."""
        self._is_thorough, self._mends = thorough or mends, mends
        self.root = (root or platformdirs.user_cache_path("antiphon", False) / "models").expanduser()

    def prepare(self, kind: str, source: Source, build: Callable[[Path], None], variant: str = "") -> Path:
        """The folder that `build` filled from `source`, now or in an earlier run.

        `kind` names the runtime format and ends in its version, so a changed converter gets a new folder.
        `variant` tells apart models that share a source.
        """
        name = variant or source.name
        folder = self._folder(kind, source, variant)
        if self._mends and folder.is_dir() and (damaged := damaged_file(folder, thorough=True)):
            log.warning("a model is damaged, so it is fetched again", file=str(damaged))
            source.distrusts_downloads = True
        if source.distrusts_downloads or not folder.is_dir():
            try:
                self._build(folder, kind, name, build)
            except ModelError:
                raise
            except OSError as error:
                raise ModelError(
                    f"cannot prepare '{name}' in {self.root} ({error}); make room, or set models.dir "
                    "to a writable folder"
                ) from error
            except Exception as error:
                raise ModelError(f"{source.setting}: cannot convert '{name}' ({error!r})") from error
        self._check_whole(folder)
        return folder

    def prepared(self, kind: str, source: Source) -> Path | None:
        """The folder that an earlier run filled, if one did."""
        if not (folder := self._folder(kind, source)).is_dir():
            return None
        if self._mends and damaged_file(folder, thorough=True):
            return None
        self._check_whole(folder)
        return folder

    def _check_whole(self, folder: Path) -> None:
        if damaged := damaged_file(folder, self._is_thorough and not self._mends):
            raise ModelError(f"{damaged} is missing or damaged; run `antiphon models pull` to fetch it again")

    def _folder(self, kind: str, source: Source, variant: str = "") -> Path:
        digest = hashlib.sha256(f"{source.identity()}\n{variant}".encode()).hexdigest()[:10]
        label = re.sub(r"[^\w.-]", "-", Path(variant or source.name).name)
        return self.root / f"{kind}--{label}--{digest}"

    def stored(self) -> list[StoredModel]:
        models = []
        for path in sorted(self.root.glob(f"[!.]*/{MANIFEST}")):
            if manifest := read_manifest(path.parent):
                models.append(
                    StoredModel(manifest.kind, manifest.name, path.parent, sum(manifest.files.values()))
                )
            else:
                models.append(StoredModel("damaged", path.parent.name, path.parent, 0))
        return models

    def was_unavailable(self, name: str) -> bool:
        return self._marker(name).exists()

    def remember_unavailable(self, name: str, unavailable: bool) -> None:
        """For an optional model, so that later starts do not wait on the hub for it."""
        with suppress(OSError):
            if unavailable:
                self.root.mkdir(parents=True, exist_ok=True)
                self._marker(name).touch()
            else:
                self._marker(name).unlink()

    def _marker(self, name: str) -> Path:
        return self.root / f".{name.replace('/', '--')}.unavailable"

    def _build(self, folder: Path, kind: str, name: str, build: Callable[[Path], None]) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        # The system drops this lock when its holder dies, and only a whole folder gets the final name.
        with FileLock(self.root / f".{folder.name}.lock"):
            if folder.is_dir() and not damaged_file(folder, self._is_thorough):
                return
            draft = self.root / f".{folder.name}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                build(draft)
                write_manifest(draft, kind, name)
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _cached_snapshot(name: str) -> Path:
    """What the hub's cache holds of a repository, which is seldom every file."""
    import huggingface_hub

    for repository in huggingface_hub.scan_cache_dir().repos:
        if repository.repo_id == name and "main" in repository.refs:
            return repository.refs["main"].snapshot_path
    raise LookupError("HF_HUB_OFFLINE is set, and it is not in the cache")
