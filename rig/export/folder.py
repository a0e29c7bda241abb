"""An export's folder: brought up to date with a list of jobs, however often that is interrupted.

A log in the folder says which files are ours and what they were made from. Only those are ever deleted.
"""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rig.dataset.study import OWN_USE
from rig.errors import RefusedError, RigError
from rig.export.jobs import Job, executor_for, recipe_of, run_job
from rig.litter import entries_of
from rig.locks import holding
from rig.study.derived import labels_folder
from rig.study.disk import Disk, checksum_lines, partial_of, sha256_of
from rig.study.manifest import CHECKSUMS_FILE
from rig.study.verify import GROWING

_LOG_FILE, _LOCK_FILE = ".export.log", ".export.lock"
_BAG_FILES = ("bagit.txt", "bag-info.txt", "manifest-sha256.txt", "tagmanifest-sha256.txt")
# The share done, from 0 to 1.
OnProgress = Callable[[float], None]


class BadTakesError(RigError):
    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(f"The export is unfinished. {' '.join(list(problems.values())[:5])}")
        # By each take's name.
        self.problems = problems


@dataclass
class Outcome:
    written: int = 0
    up_to_date: int = 0
    removed: int = 0
    # Files that someone has edited since, and that were left alone.
    kept: list[str] = field(default_factory=list)


@contextmanager
def open_folder(root: Path, owner: str, purpose: str, is_bag: bool) -> Iterator[ExportFolder]:
    """`owner` names the study and the kind of export, so that no other export's files are taken for stale."""
    is_ours = (root / _LOG_FILE).exists() or (root / _LOCK_FILE).exists()
    if root.is_file() or (root.exists() and not is_ours and entries_of(root)):
        raise RefusedError(f"{root} is not empty, and is no earlier export. Choose a new folder.")
    with holding(root / _LOCK_FILE, RefusedError(f"Another export is writing {root}. Wait for it.")):
        yield ExportFolder(root, recipe_of(owner, is_bag), purpose, is_bag)


class ExportFolder:
    def __init__(self, root: Path, owner: str, purpose: str, is_bag: bool) -> None:
        self._root, self._is_bag, self._owner, self._purpose = root, is_bag, owner, purpose
        self._payload, self._log = root / "data" if is_bag else root, root / _LOG_FILE
        self._version = version("multicam-rig")
        # By name: its hash and a stamp, or None for one that was only planned.
        self._files: dict[str, list[str] | None] = {}
        for entry in self._entries():
            if entry["owner"] != owner:
                raise RefusedError(f"{root} holds another kind of export, or another study's. Choose a new folder.")
            # A further scope only takes people out.
            if not set((made_for := entry["purpose"]).split(",")) <= {OWN_USE, *purpose.split(",")}:
                raise RefusedError(f"{root} was made with --purpose {made_for}. Give that, or choose a new folder.")
            self._files |= {name: known for name, known in entry["files"].items() if self._is_inside(name)}

    def forget(self, take_ids: set[str]) -> None:
        """Erasure reaches the labels that people have made here, too."""
        for take_id in take_ids:
            shutil.rmtree(self._payload / labels_folder(take_id), ignore_errors=True)
        for project in (one for kind in ("*/*.eaf*", "*/*.bak") if take_ids for one in self._payload.glob(kind)):
            data = project.read_bytes()
            if any(take_id.encode() in data for take_id in take_ids):
                project.unlink()

    def update(self, jobs: Sequence[Job], scheduler: str | None, on_progress: OnProgress) -> Outcome:
        outcome, wanted = Outcome(), {name for job in jobs for name in job.names}
        recipes = {name: job.recipe for job in jobs for name in job.names}
        outcome.kept = [name for name in sorted({*self._files, *wanted}) if self._was_edited(name, recipes.get(name))]
        stale = self._files.keys() - wanted - set(outcome.kept)
        due = [job for job in jobs if not self._is_current(job) and not set(job.names) & set(outcome.kept)]
        planned = [name for job in due for name in job.names]
        outcome.written, outcome.removed = len(planned), len(stale)
        outcome.up_to_date = len(wanted - set(outcome.kept)) - len(planned)
        if due or stale:  # An export without checksums is plainly unfinished.
            for path in (self._payload / CHECKSUMS_FILE, *(self._root / name for name in _BAG_FILES)):
                path.unlink(missing_ok=True)
        for name in stale:
            self._remove(name)
        self._files |= {name: (known := self._files.get(name)) and [known[0], ""] for name in planned}
        Disk().write(self._log, self._line(self._files))
        self._run(due, scheduler, on_progress)
        self._seal(wanted - set(outcome.kept), outcome.kept)
        return outcome

    def _entries(self) -> Iterator[dict[str, Any]]:
        for line in self._log.read_bytes().splitlines() if self._log.exists() else []:
            with suppress(ValueError):  # The last may be torn.
                yield json.loads(line)

    def _is_inside(self, name: str) -> bool:
        return not Path(name).anchor and ".." not in Path(name).parts

    def _line(self, files: object) -> bytes:
        return json.dumps({"owner": self._owner, "purpose": self._purpose, "files": files}).encode() + b"\n"

    def _stamp(self, job: Job, name: str) -> str | None:
        with suppress(FileNotFoundError):
            found = (self._payload / name).stat()
            return recipe_of(self._version, job.recipe, found.st_size, found.st_mtime_ns)[:24]
        return None

    def _is_current(self, job: Job) -> bool:
        return all((known := self._files.get(name)) and known[1] == self._stamp(job, name) for name in job.names)

    def _was_edited(self, name: str, recipe: str | None) -> bool:
        """People work in these kinds of file, so once changed they are theirs. A document's recipe is its hash."""
        known, path = self._files.get(name), self._payload / name
        is_workplace = name.endswith(".eaf") or name.startswith((*GROWING, "labels/"))
        return is_workplace and path.exists() and sha256_of(path) not in (known and known[0], recipe)

    def _remove(self, name: str) -> None:
        path = self._payload / name
        path.unlink(missing_ok=True)
        partial_of(path).unlink(missing_ok=True)
        del self._files[name]
        with suppress(OSError):  # Up to the first that is not empty.
            for parent in Path(name).parents[:-1]:
                (self._payload / parent).rmdir()

    def _run(self, jobs: list[Job], scheduler: str | None, on_progress: OnProgress) -> None:
        heavy = sorted((job for job in jobs if job.weight), key=lambda job: -job.weight)
        problems, done, total = dict[str, str](), 0.0, sum(job.weight for job in heavy)
        with executor_for(scheduler, len(heavy)) as (executor, threads):
            running = {executor.submit(run_job, job, self._payload, threads): job for job in heavy}
            for job in jobs:
                if not job.weight:
                    self._note(job, run_job(job, self._payload, 1))
            for future in as_completed(running):
                try:
                    self._note(running[future], future.result())
                except RigError as error:
                    if (take := running[future].take) is None:
                        raise
                    problems[take] = str(error)
                except BrokenExecutor as error:
                    raise RigError("A worker died, perhaps for lack of memory. Run it again; it resumes.") from error
                done += running[future].weight
                on_progress(done / total)
        if problems:
            raise BadTakesError(problems)

    def _note(self, job: Job, hashes: dict[str, str]) -> None:
        files = {name: [digest, str(self._stamp(job, name))] for name, digest in hashes.items()}
        self._files |= files
        with self._log.open("ab") as log:
            log.write(self._line(files))

    def _seal(self, names: set[str], kept: list[str]) -> None:
        edited = {name: sha256_of(self._payload / name) for name in kept}
        hashes = {name: known[0] for name in names if (known := self._files[name])} | edited
        Disk().write(self._payload / CHECKSUMS_FILE, checksum_lines(hashes))
        if not self._is_bag:
            return
        hashes[CHECKSUMS_FILE] = sha256_of(self._payload / CHECKSUMS_FILE)
        size_bytes = sum((self._payload / name).stat().st_size for name in hashes)
        tags = (
            b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
            f"Bag-Software-Agent: multicam-rig {self._version}\nPayload-Oxum: {size_bytes}.{len(hashes)}\n".encode(),
            checksum_lines({f"data/{name}": digest for name, digest in hashes.items()}),
        )
        for name, data in zip(_BAG_FILES, tags, strict=False):
            Disk().write(self._root / name, data)
        Disk().write(
            self._root / _BAG_FILES[-1], checksum_lines({one: sha256_of(self._root / one) for one in _BAG_FILES[:-1]})
        )
