"""Synchronising the clips of one take."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rig.cores import opencv_on_one_thread
from rig.errors import InputError
from rig.sync.flashes import FlashLog
from rig.sync.measure import measure_clip
from rig.sync.rates import Rates, learn_rates
from rig.sync.unlogged import align_to_first, watch_clip
from rig.sync.verdict import ClipSync, Verdict, judge, passed_rates, worst

MAX_CLIPS = 64
# Each worker holds a stretch of film, so their number bounds memory. Three also share two cores evenly.
_WORKERS = 3


@dataclass(frozen=True)
class TakeSync:
    clips: list[ClipSync]
    # The rates that were given, improved by this take.
    rates: Rates

    @property
    def verdict(self) -> Verdict:
        return worst([clip.verdict for clip in self.clips])


def sync_clips(
    clips: Sequence[Path | str], flashes: FlashLog | Path | str | None = None, rates: Rates | None = None
) -> TakeSync:
    """Times every frame on the clock of the flash log or, without one, of the first clip."""
    paths = [Path(clip) for clip in clips]
    _check(paths, has_log=flashes is not None)
    log = FlashLog.read(Path(flashes)) if isinstance(flashes, Path | str) else flashes
    with opencv_on_one_thread(), ThreadPoolExecutor(_WORKERS) as pool:
        if log is None:
            evidence = align_to_first(list(pool.map(watch_clip, paths)))
        else:
            evidence = list(pool.map(lambda path: measure_clip(path, log), paths))
    names = [camera_name(path) for path in paths]
    if len(set(names)) < len(names):
        names = [path.stem for path in paths]
    results = judge(dict(zip(names, evidence, strict=True)), rates or {})
    return TakeSync(list(results.values()), learn_rates(rates or {}, passed_rates(results)))


def camera_name(path: Path) -> str:
    """The stream's name in one of the rig's own files, and otherwise the stem."""
    return path.stem.rpartition("_recording-")[2].removesuffix("_video")


def _check(paths: list[Path], has_log: bool) -> None:
    if not (1 if has_log else 2) <= len(paths) <= MAX_CLIPS:
        raise InputError(f"Give 2 to {MAX_CLIPS} clips, or one clip and a flash log.")
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Check the path.")
    stem, count = Counter(path.stem.casefold() for path in paths).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} clips are named {stem}, and results go by name. Rename them, as C1, C2 and so on.")
