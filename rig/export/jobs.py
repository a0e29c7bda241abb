"""The unit of an export's work, and where it runs."""

import hashlib
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.context import BaseContext
from pathlib import Path

import cv2
lazy from distributed import Client

from rig.errors import InputError
from rig.processes import end_with_parent
from rig.study.disk import Disk, partial_of, sha256_of

Paths = Mapping[str, Path]
_CONNECT_S = 10


@dataclass(frozen=True)
class Job:
    """`write` is given a path for each of `names`, and a number of threads. Equal recipes give equal files."""

    names: tuple[str, ...]
    recipe: str
    write: Callable[[Paths, int], None]
    # Roughly the pixels to encode. Work of no weight is not worth sending to another process.
    weight: float = 0
    # The name of the take that it reads. If the job fails, the export goes on without that take.
    take: str | None = None


def recipe_of(*ingredients: object) -> str:
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()


def document(name: str, data: bytes | str) -> Job:
    data = data.encode() if isinstance(data, str) else data
    return Job((name,), hashlib.sha256(data).hexdigest(), partial(_write_document, name, data))


def _write_document(name: str, data: bytes, paths: Paths, _threads: int) -> None:
    paths[name].write_bytes(data)


def run_job(job: Job, folder: Path, threads: int) -> dict[str, str]:
    """The files' hashes. None gets its name until all are whole."""
    cv2.setNumThreads(threads)
    partials = {name: partial_of(folder / name) for name in job.names}
    try:
        for parent in {path.parent for path in partials.values()}:
            parent.mkdir(parents=True, exist_ok=True)
        job.write(partials, threads)
        hashes = {name: sha256_of(path) for name, path in partials.items()}
        for name, path in partials.items():
            Disk().flush(path)
            path.replace(folder / name)
        return hashes
    finally:
        for path in partials.values():
            path.unlink(missing_ok=True)


def _clean_start() -> BaseContext:
    """A plain fork inherits the locks of OpenCV's and FFmpeg's threads, and can hang on them."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rig.export.aligned"])
    return context


@contextmanager
def executor_for(scheduler: str | None, jobs: int) -> Iterator[tuple[Executor, int]]:
    """Also gives the threads that each job may use. A cluster must see the study and the export at the same paths."""
    if scheduler is None:
        cores = os.cpu_count() or 1
        # One more than there are cores, so that none idles while the last long jobs end.
        pool = ProcessPoolExecutor(max(1, min(jobs, cores + 1)), _clean_start(), end_with_parent)
        try:
            yield pool, max(1, -(-cores // max(1, jobs)))
        finally:
            pool.kill_workers()
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_S)  # type: ignore[no-untyped-call]
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install multicam-rig[dask].") from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}. Check the address.") from error
    with client:
        yield client.get_executor(pure=False), 1  # type: ignore[no-untyped-call]
