"""The files that `rig sync` writes."""

import json
from pathlib import Path

from rig.errors import writing_to
from rig.study.disk import Disk
from rig.sync.cameras import KnownCameras
from rig.sync.engine import TakeSync
from rig.sync.picture import draw_take
from rig.sync.verdict import ClipSync


def summary_of(take: TakeSync) -> dict[str, object]:
    return {
        "schema_version": 1,
        "verdict": take.verdict,
        "clips": [
            {
                "file": clip.path.name,
                "frames_file": f"{name}_frames.csv",
                "verdict": clip.verdict,
                "reason": clip.reason,
                "offset_s": clip.offset_s,
                "drift_ppm": clip.drift_ppm,
                "error_bound_s": clip.error_bound_s,
                "rate_hz": clip.rate_hz,
                "row_px": clip.row_px,
                "readout_s": clip.readout_s,
            }
            for name, clip in zip(take.names, take.clips, strict=True)
        ],
    }


def write_results(take: TakeSync, folder: Path, picture: bool = False) -> None:
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, clip in zip(take.names, take.clips, strict=True):
            (folder / f"{name}_frames.csv").write_bytes(frames_csv(clip))
        (folder / "sync.json").write_text(json.dumps(summary_of(take), indent=2) + "\n", encoding="utf-8")
        if picture:
            (folder / "sync.png").write_bytes(draw_take(take.clips))


def write_rates(known: KnownCameras, path: Path) -> None:
    with writing_to(path, "Keep the rates somewhere else"):
        Disk().write(path, known.to_json())


def frames_csv(clip: ClipSync, extra: dict[str, list[str]] | None = None) -> bytes:
    """`time_s` and `repeat` are empty where no times could be given."""
    count = len(clip.pts_s)
    columns = {
        "frame": list(map(str, range(count))),
        "pts_s": [f"{pts_s:.6f}" for pts_s in clip.pts_s.tolist()],
        "time_s": [""] * count if clip.time_s is None else [f"{time_s:.6f}" for time_s in clip.time_s.tolist()],
        "repeat": [""] * count if clip.repeats is None else ["01"[flag] for flag in clip.repeats.tolist()],
    } | (extra or {})
    return "\n".join([",".join(columns), *map(",".join, zip(*columns.values(), strict=True)), ""]).encode()
