"""Synchronising the clips of one take."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from rig.cores import opencv_on_one_thread
from rig.errors import InputError
from rig.sync.cameras import KnownCameras
from rig.sync.evidence import AMBIGUOUS, Anchor, Evidence
from rig.sync.flashes import FlashLog
from rig.sync.footage import measure_footage
from rig.sync.no_log.by_light import align_by_light, watch_clip
from rig.sync.no_log.by_sound import align_by_sound, hear_clip
from rig.sync.verdict import ClipSync, Verdict, judge, shown_by, worst

_ALONE = "No other clip could be aligned to this one. See their reasons."
MAX_CLIPS = 64
# Each worker holds a stretch of film, so their number bounds memory. Three also share two cores evenly.
_WORKERS = 3


@dataclass(frozen=True)
class TakeSync:
    clips: list[ClipSync]
    # A name for each clip that no other has: its stem, after its folder's name if need be.
    names: list[str]
    # What was given, improved by this take.
    known: KnownCameras

    @property
    def verdict(self) -> Verdict:
        return worst([clip.verdict for clip in self.clips])


def sync_clips(
    clips: Sequence[Path | str],
    flashes: FlashLog | Path | str | None = None,
    known: KnownCameras | None = None,
    by_sound: bool = False,
) -> TakeSync:
    """Times every frame on the clock of the flash log or, without one, of the first clip.

    Without a log, clips that share no light are aligned by their sound. `by_sound` spares the search for a light.
    """
    paths, known = [Path(clip) for clip in clips], known or KnownCameras()
    _check(paths, flashes is not None, by_sound)
    names = _distinct_names(paths)
    log = FlashLog.read(Path(flashes)) if isinstance(flashes, Path | str) else flashes
    with opencv_on_one_thread(), ThreadPoolExecutor(_WORKERS) as pool:
        if log is None:
            evidence = _aligned_to_first(paths, by_sound, pool)
        else:
            evidence = list(pool.map(lambda path: measure_footage(path, log), paths))
    cameras = [camera_name(path) for path in paths]
    results = judge(dict(zip(cameras if len(set(cameras)) == len(paths) else names, evidence, strict=True)), known)
    return TakeSync(list(results.values()), names, known.improved_by(shown_by(results)))


def camera_name(path: Path) -> str:
    """The stream's name in one of the rig's own files, and otherwise the stem."""
    return path.stem.rpartition("_recording-")[2].removesuffix("_video")


def _aligned_to_first(paths: list[Path], by_sound: bool, pool: ThreadPoolExecutor) -> list[Evidence]:
    aligned: dict[Path, Evidence] = {}
    if not by_sound:
        seen_first, *seen = pool.map(watch_clip, paths)
        first, aligned = seen_first.evidence, {clip.evidence.path: align_by_light(clip, seen_first) for clip in seen}
    if unaligned := [path for path in paths[1:] if by_sound or not aligned[path].anchors]:
        heard_first, *heard = pool.map(hear_clip, [paths[0], *unaligned])
        for evidence in pool.map(lambda clip: align_by_sound(clip, heard_first), heard):
            if by_sound or evidence.anchors:
                aligned[evidence.path] = evidence
        if by_sound:
            first = heard_first.evidence
    others = list(aligned.values())
    if first.clock and any(other.anchors for other in others):
        # The first clip is the clock, so nothing about it can be off.
        own = [Anchor(float(time_s), 0.0, 1e-9, 1e-6) for time_s in first.clock.times_s[[0, -1]]]
        return [replace(first, anchors=own, clock=replace(first.clock, drift_limit=1e-9)), *others]
    if first.clock and not (by_sound and heard_first.onsets is None):
        is_ambiguous = any(other.failure == AMBIGUOUS for other in others)
        first = replace(first, failure=AMBIGUOUS if is_ambiguous else _ALONE)
    return [first, *others]


def _check(paths: list[Path], has_log: bool, by_sound: bool) -> None:
    if not (1 if has_log else 2) <= len(paths) <= MAX_CLIPS:
        raise InputError(f"Give 2 to {MAX_CLIPS} clips, or one clip and a flash log.")
    if has_log and by_sound:
        raise InputError("Sound cannot be timed by a flash log. Give the log or ask for sound, but not both.")
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Check the path.")


def _distinct_names(paths: list[Path]) -> list[str]:
    """Cameras of one make give their files the same names. The folders above them, or the suffix, tell them apart."""
    folders = [path.parent.resolve().parts[1:] for path in paths]
    for depth in range(max(map(len, folders)) + 1):
        for with_suffix in (False, True):
            names = [
                "_".join([*folder[max(0, len(folder) - depth) :], path.stem, *[path.suffix[1:]] * with_suffix])
                for path, folder in zip(paths, folders, strict=True)
            ]
            if len({name.casefold() for name in names}) == len(names):
                return names
    name = Counter(path.name.casefold() for path in paths).most_common(1)[0][0]
    raise InputError(f"{name} is given twice. Give each clip once, under a name of its own.")
