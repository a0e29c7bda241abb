"""The recorder process. One thread reads the source, and may hang in its driver; the main one stores."""

import io
import logging
import os
import queue
import shutil
import signal
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from rig.arrays import Pixels
from rig.devices.config import EndoscopeConfig
from rig.devices.endoscope.files import Job, Mailbox, PictureState, RecorderStatus
from rig.devices.endoscope.frame_log import FrameLogWriter
from rig.devices.endoscope.pictures import shows_no_signal
from rig.errors import DeviceError, RigError
from rig.media.live import LiveFrame, LiveRecording, LiveSource
from rig.processes import when_parent_ends
from rig.study.base import read_json
from rig.study.disk import Disk

PREVIEW_WIDTH_PX = 480
RESERVED_DISK_BYTES = 256 * 2**20
_QUEUE_BYTES = 256 * 2**20
_SILENCE_S = 3.0
_FROZEN_S = 2.0
_REPORT_EVERY_S = 0.2
_FLUSH_EVERY_S = 1.0


def open_source(config: EndoscopeConfig) -> LiveSource:
    if config.driver == "stream":
        source = LiveSource(config.source, None, {})
    else:
        format_key = "input_format" if config.driver == "v4l2" else "pixel_format"
        wanted = {
            "video_size": config.width and config.height and f"{config.width}x{config.height}",
            "framerate": config.fps and f"{config.fps:g}",
            format_key: config.input_format,
            "rtbufsize": config.driver == "dshow" and "256M",
        }
        name = f"video={config.source.removeprefix('video=')}" if config.driver == "dshow" else config.source
        source = LiveSource(name, config.driver, {key: value for key, value in wanted.items() if value})
    # A driver swaps a mode that it lacks for another, and says so only in its log.
    asked = (config.width or source.width, config.height or source.height, config.fps or source.fps)
    wrong_format = config.input_format not in (None, source.codec, source.pixel_format)
    if asked[:2] != (source.width, source.height) or abs(asked[2] - source.fps) > 0.02 * asked[2] or wrong_format:
        given_format = source.pixel_format if source.is_uncompressed else source.codec
        raise DeviceError(
            f"it gives {source.width}x{source.height} at {source.fps:.4g} fps as {given_format}, not "
            f"{asked[0]}x{asked[1]} at {asked[2]:.4g} fps as {config.input_format or given_format}. "
            "Set a mode that it offers in the rig file"
        )
    return source


class Recorder:
    def __init__(self, job: Job, mailbox: Mailbox) -> None:
        self.stop_asked = threading.Event()
        self._job, self._mailbox = job, mailbox
        self._status = RecorderStatus(pid=os.getpid(), heartbeat_s=time.monotonic())
        self._frames = self._repeats = 0
        self._recent_pts_s: deque[float] = deque(maxlen=120)
        self._previous = b""
        self._picture: PictureState = "ok"
        self._preview: Pixels | None = None
        self._changed_s = self._looked_s = -np.inf

    def run(self) -> None:
        self._report()
        try:
            with ExitStack() as resources:
                self._record(open_source(self._job.config), resources)
        except (RigError, OSError, ValueError) as error:
            is_ours = isinstance(error, RigError)
            self._report(state="failed", problem=str(error) if is_ours else f"writing failed ({error}). Check the disk")
        else:
            self._report(state="stopped" if self.stop_asked.is_set() else "ended")

    def _record(self, source: LiveSource, resources: ExitStack) -> None:
        job, video, log_file = self._job, None, None
        if job.video and job.log:
            resources.callback(self._flush)
            log_file = resources.enter_context(job.log.open("x", encoding="ascii", newline="\n"))
            video = LiveRecording(job.video, source)
            resources.callback(video.close)
            threading.Thread(target=self._keep_flushing, daemon=True).start()
        log = FrameLogWriter(log_file, 1 / source.fps if source.fps else 0)
        resources.callback(lambda: self._count(log))
        resources.callback(log.release, np.inf)
        frame_bytes = source.width * source.height * (2 if source.is_uncompressed else 0.25)
        inbox: queue.Queue[LiveFrame | RigError | None] = queue.Queue(max(8, min(600, int(_QUEUE_BYTES / frame_bytes))))
        threading.Thread(target=_read, args=(source, inbox), daemon=True).start()
        self._status = self._status.changed(codec=source.codec, width=source.width, height=source.height)

        started_s = heard_s = time.monotonic()
        stop_s = started_s + job.limit_s
        while True:
            with suppress(queue.Empty):
                frame = inbox.get(timeout=_REPORT_EVERY_S)
                if isinstance(frame, RigError):
                    raise frame
                if frame is None or frame.arrival_s > stop_s:
                    return
                if self._store(source, frame, video, log):
                    heard_s = time.monotonic()
            now_s = time.monotonic()
            if now_s - self._status.heartbeat_s >= _REPORT_EVERY_S or self._frames == 1:
                self._count(log)
                self._report(state="running" if self._frames else "opening")
                if self._mailbox.stop.exists():
                    self.stop_asked.set()
                if job.video and shutil.disk_usage(job.video.parent).free < RESERVED_DISK_BYTES:
                    raise DeviceError("the disk is nearly full. Free some space")
            if self.stop_asked.is_set():
                stop_s = min(stop_s, now_s)  # What is already queued is still stored.
            if now_s > stop_s and inbox.empty():
                return
            if now_s - heard_s > _SILENCE_S and inbox.empty():
                raise DeviceError("it stopped sending usable frames. Check the HDMI and USB cables")

    def _store(self, source: LiveSource, frame: LiveFrame, video: LiveRecording | None, log: FrameLogWriter) -> bool:
        pts_s = video.write(frame) if video else frame.pts_s
        if pts_s is None:
            return False
        is_repeat = source.frames_stand_alone and frame.data == self._previous
        self._previous = frame.data
        if frame.is_keyframe and frame.arrival_s - self._looked_s >= (0.5 if video else 0.1):
            self._look_at(source, frame)
        self._frames, self._repeats = self._frames + 1, self._repeats + is_repeat
        self._recent_pts_s.append(pts_s)
        log.add(pts_s, frame.arrival_s, is_repeat, self._picture)
        log.release(pts_s if source.frames_stand_alone else frame.dts_s)
        return True

    def _look_at(self, source: LiveSource, frame: LiveFrame) -> None:
        self._looked_s = frame.arrival_s
        if (picture := source.picture(frame)) is None:
            return
        rgb = picture.rgb(PREVIEW_WIDTH_PX)
        if self._preview is None or not np.array_equal(rgb, self._preview):
            self._changed_s = frame.arrival_s
        self._preview = rgb
        is_frozen = frame.arrival_s - self._changed_s >= _FROZEN_S
        self._picture = "no_signal" if shows_no_signal(rgb[::3, ::3]) else "frozen" if is_frozen else "ok"
        buffer = io.BytesIO()
        np.save(buffer, rgb)
        _publish(self._mailbox.preview, buffer.getvalue())

    def _count(self, log: FrameLogWriter) -> None:
        span_s = max(self._recent_pts_s, default=0) - min(self._recent_pts_s, default=0)
        self._status = self._status.changed(
            frames=self._frames,
            drops=log.drops,
            repeats=self._repeats,
            picture=self._picture,
            measured_fps=(len(self._recent_pts_s) - 1) / span_s if span_s else None,
            size_bytes=self._job.video.stat().st_size if self._job.video else 0,
        )

    def _report(self, **changes: object) -> None:
        self._status = self._status.changed(heartbeat_s=time.monotonic(), **changes)
        _publish(self._mailbox.status, self._status.to_json())

    def _flush(self) -> None:
        for path in (self._job.video, self._job.log):
            if path and path.exists():
                Disk().flush(path)

    def _keep_flushing(self) -> None:
        """Bounds what a power cut can take. In a thread, since a slow disk must not hold frames up."""
        while not self.stop_asked.wait(_FLUSH_EVERY_S):
            with suppress(OSError):  # A lasting fault shows in the writes, and in the last flush.
                self._flush()


def _read(source: LiveSource, inbox: queue.Queue[LiveFrame | RigError | None]) -> None:
    """A frame that is damaged or finds the queue full is left out, and shows in the log as a drop."""
    needs_keyframe = True
    try:
        for frame in source.frames():
            if frame.is_keyframe or not needs_keyframe:
                needs_keyframe = inbox.full() or not source.is_whole(frame)
                if not needs_keyframe:
                    inbox.put(frame)
        inbox.put(None)
    except RigError as error:
        inbox.put(error)


def _publish(path: Path, data: bytes) -> None:
    """Status is only advice, so a full disk or a reader's open handle must not end the recording."""
    with suppress(OSError):
        partial = path.with_suffix(".part")
        partial.write_bytes(data)
        partial.replace(path)


def main(folder: Path) -> None:
    logging.basicConfig(level=logging.WARNING)
    mailbox = Mailbox(folder)
    job = read_json(Job, mailbox.job)
    recorder = Recorder(job, mailbox)
    signal.signal(signal.SIGTERM, lambda *_: recorder.stop_asked.set())

    def end() -> None:
        mailbox.preview.unlink(missing_ok=True)
        os._exit(0)  # The reading thread may be stuck in a driver.

    if job.video is None:
        when_parent_ends(end)
    with FileLock(mailbox.lock):
        recorder.run()
        end()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
