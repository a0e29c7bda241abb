"""Takes that await hand-started cameras, and the files that such cameras would have filmed of them."""

from fractions import Fraction

import av
import numpy as np

from rig.capture.station import Station
from rig.capture.take.planning import announce_take, choose_trial
from rig.capture.take.timeline import Timeline
from rig.devices.config import RigConfig
from rig.media.clip import Clip
from rig.study import decisions
from rig.sync.code import burst_code
from rig.sync.flashes import FlashLog
from tests.support.running import read_rows
from tests.support.studies import picture_of_time, time_shown

# The take clock when a picture shows time 0.
ORIGIN_S = 5000.0
LOCATION = "+48.8577+002.2950/"
X264 = {"preset": "veryfast", "crf": "16", "g": "30"}


def awaited_take(store, at_s, cameras=("gopro",), seconds=2.0):
    """The next trial, begun at `at_s` and accepted. It lasts about 8 s longer than its work."""
    config = RigConfig(simulated=True, cameras=[{"name": name, "kind": "manual"} for name in cameras])
    trial = choose_trial(store, True, None, None, False)
    take = announce_take(store, Station(config, store.protocol.recording, store.root), trial, "tester")
    opening_s, closing_s = (np.cumsum([0, *burst_code(str(at_s), burst)]) / 1e6 for burst in (0, 1))
    timeline, cue_s = Timeline(store, take), ORIGIN_S + at_s + 0.5 + opening_s[-1]
    timeline.add_flashes(ORIGIN_S + at_s + 0.5 + opening_s)
    timeline.add_flashes(cue_s + seconds + closing_s)
    take = take.changed(status="recorded", started_s=ORIGIN_S + at_s, cue_s=cue_s, stop_s=cue_s + seconds)
    store.commit(take, checksums={take.take_id: timeline.seal()})
    return decisions.accept(store, take, None, "tester")


def film(store, paths, start_s, chapter_ends_s, fps=30, codec="libx264", options=X264, drift=40e-6, hidden_s=(0, 0)):
    """One recording in as many files as `chapter_ends_s` has times, each with sound and a location."""
    logs = [FlashLog.read(store.folder_of(take) / "flashes.csv") for take in store.takes.values()]
    times_s = np.arange(start_s, chapter_ends_s[-1], (1 + drift) / fps)
    lit = sum(log.lit_share(times_s + ORIGIN_S, 1 / 60) for log in logs) * ~(
        (times_s > hidden_s[0]) & (times_s < hidden_s[1])
    )
    chapters = np.split(np.arange(len(times_s)), np.searchsorted(times_s, chapter_ends_s[:-1]))
    for path, frames in zip(paths, chapters, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w", "mpegts" if path.suffix == ".MTS" else "mp4") as file:
            file.metadata["location"] = LOCATION
            video = file.add_stream(codec, fps, options, width=160, height=120)
            sound = file.add_stream("aac", 8000, layout="mono")
            for number, frame in enumerate(frames):
                i420 = picture_of_time(times_s[frame], (160, 120))
                i420[40:48, 50:58] = 30 + 200 * lit[frame] ** 0.5
                picture = av.VideoFrame.from_ndarray(i420, "yuv420p")
                picture.pts, picture.time_base = number, Fraction(1, fps)
                file.mux(video.encode(picture))
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux([*video.encode(), *sound.encode(silence), *sound.encode()])


def measured_and_shown_s(root, take, stream):
    """Each stored frame's time as the study gives it, and as its picture shows it."""
    rows = read_rows(root / take.folder / stream.frames_file)
    pictures = Clip.open(root / take.folder / stream.file).pictures()
    shown_s = np.array([time_shown(picture.planes()[0]) for _, picture in pictures])
    return np.array([float(row["time_s"]) for row in rows]) - ORIGIN_S, shown_s
