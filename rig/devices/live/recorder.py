"""The recorder process of one live source. One thread reads, and may hang in a driver; the main one stores."""

import io
import json
import logging
import math
import os
import queue
import shutil
import signal
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from filelock import FileLock

from rig.arrays import Pixels
from rig.devices.frame_log import HEADER, LoggedFrame
from rig.devices.live.frame_rate import RateMeter
from rig.devices.live.mailbox import (
    Mailbox,
    RecorderJob,
    RecorderStatus,
    RecordingFacts,
    facts_beside,
    log_beside,
    publish,
)
from rig.devices.live.v4l2_controls import Controls
from rig.devices.no_signal import shows_no_signal
from rig.errors import DeviceError, RigError
from rig.media.live import LONGEST_KEYFRAME_INTERVAL_S, LiveFrame, LiveInput
from rig.media.live_recording import LONGEST_REORDERING_S, LiveRecording
from rig.passwords import without_passwords
from rig.processes import when_parent_ends
from rig.study.disk import RESERVED_DISK_BYTES, Disk

PREVIEW_WIDTH_PX = 640
WATCHED_FOR_S = 3.0
# How long after the time in the stop file a stream that has fallen behind is waited for.
LONGEST_BACKLOG_S = 5.0
_QUEUE_BYTES = 256 * 2**20
_SILENCE_S = 3.0
_FROZEN_S = 2.0
_CHECK_MAILBOX_EVERY_S, _REPORT_EVERY_S = 0.2, 0.5
_FLUSH_EVERY_S = 1.0
_PREVIEW_EVERY_S, _PREVIEW_WHILE_RECORDING_EVERY_S = 0.06, 0.5
# Storing comes first: while frames wait for longer than this, previews fall back to their slowest rate.
_LONGEST_WAIT_FOR_PREVIEWS_S = 0.2
# While recording, large keyframes are decoded less often, so that previews take at most this share of a core.
_PREVIEW_CPU_SHARE = 0.01
# A webcam's automatics get this long to settle before they are locked.
_SETTLE_S = 1.5
_DELAY_FRAMES = 600

Inbox = queue.Queue[LiveFrame | RigError | None]


def open_input(job: RecorderJob) -> LiveInput:
    if job.driver == "stream":
        source = LiveInput(job.source, None, {})
    else:
        wanted = {
            "video_size": job.width and job.height and f"{job.width}x{job.height}",
            "framerate": job.fps and f"{job.fps:g}",
            "input_format" if job.driver == "v4l2" else "pixel_format": job.input_format,
            "rtbufsize": job.driver == "dshow" and "256M",
        }
        name = f"video={job.source.removeprefix('video=')}" if job.driver == "dshow" else job.source
        source = LiveInput(name, job.driver, {key: value for key, value in wanted.items() if value})
    # A driver swaps a mode that it lacks for another, and says so only in its log.
    given_format = source.pixel_format if source.is_uncompressed else source.codec
    given = f"{source.width}x{source.height} as {given_format}"
    asked_format = given_format if job.input_format in (None, source.codec, source.pixel_format) else job.input_format
    asked = f"{job.width or source.width}x{job.height or source.height} as {asked_format}"
    if job.insists_on_mode and given != asked:
        raise DeviceError(f"it gives {given}, not {asked}. Set a mode that it offers in the rig file")
    return source


class Recorder:
    def __init__(self, job: RecorderJob, mailbox: Mailbox) -> None:
        self.ended = threading.Event()
        self._job, self._mailbox = job, mailbox
        self._video = Path(job.video) if job.video else None
        self._status = RecorderStatus(os.getpid(), time.monotonic(), is_recording=bool(job.video))
        self._stop_s = job.deadline_s
        self._frames = self._received_bytes = 0
        self._latest_pts_s = 0.0
        self._delays_s: deque[float] = deque(maxlen=_DELAY_FRAMES)
        self._previous = b""
        self._preview: Pixels | None = None
        self._changed_s = self._looked_s = self._watched_s = -math.inf
        self._is_decoding_all = False
        self._heard_s = math.inf
        self._preview_cpu_s = 0.0

    def stop_now(self) -> None:
        self._stop_s = min(self._stop_s, time.monotonic())

    def run(self) -> None:
        self._report()
        try:
            with ExitStack() as resources:
                resources.callback(self.ended.set)
                self._record(open_input(self._job), resources)
        except RigError as error:
            self._report(state="failed", problem=without_passwords(str(error)))
        except (OSError, ValueError) as error:
            self._report(state="failed", problem=without_passwords(f"writing failed ({error}). Check the disk"))
        else:
            self._report(state="stopped" if self._stop_s < self._job.deadline_s else "ended")

    def _record(self, source: LiveInput, resources: ExitStack) -> None:
        recording, log = self._open_files(source, resources) if self._video else (None, None)
        controls = resources.enter_context(closing(Controls(self._job.source))) if self._job.driver == "v4l2" else None
        settle_s = _SETTLE_S if controls and controls.is_automatic else 0.0
        meter = RateMeter(may_reorder=not source.frames_stand_alone)
        resources.callback(self._count, source, meter)
        frame_bytes = source.width * source.height * (2 if source.is_uncompressed else 0.25)
        inbox: Inbox = queue.Queue(max(8, min(600, int(_QUEUE_BYTES / frame_bytes))))
        threading.Thread(target=self._read, args=(source, inbox), daemon=True).start()
        self._status = replace(self._status, width=source.width, height=source.height)

        stored_s = checked_s = time.monotonic()
        while True:
            with suppress(queue.Empty):
                frame = inbox.get(timeout=_CHECK_MAILBOX_EVERY_S)
                if isinstance(frame, RigError):
                    raise frame
                if frame is None or self._is_past_the_stop(frame):
                    return
                if (pts_s := self._store(source, frame, recording, log)) is not None:
                    meter.add(pts_s)
                    stored_s = time.monotonic()
            now_s = time.monotonic()
            is_opening = self._status.state == "opening"
            if is_opening or now_s - self._status.heartbeat_s >= _REPORT_EVERY_S:
                self._count(source, meter)
                if is_opening and meter.fps and self._preview is not None and self._latest_pts_s >= settle_s:
                    self._declare_running(meter, controls, source)
                self._report()
            if now_s - checked_s >= _CHECK_MAILBOX_EVERY_S:
                checked_s = now_s
                self._check_mailbox_and_disk()
            if now_s > self._stop_s + (LONGEST_BACKLOG_S if self._frames else 0):
                return
            is_silent = now_s - self._heard_s > _SILENCE_S or now_s - stored_s > LONGEST_KEYFRAME_INTERVAL_S
            if is_silent and inbox.empty():
                raise DeviceError("it stopped sending usable frames. Check its cables")

    def _open_files(self, source: LiveInput, resources: ExitStack) -> tuple[LiveRecording, TextIO]:
        assert self._video
        resources.callback(self._flush)
        log = resources.enter_context(log_beside(self._video).open("x", 1, encoding="ascii", newline="\n"))
        log.write(HEADER)
        recording = resources.enter_context(closing(LiveRecording(self._video, source)))
        self._save_facts(source)
        threading.Thread(target=self._keep_flushing, daemon=True).start()
        return recording, log

    def _declare_running(self, meter: RateMeter, controls: Controls | None, source: LiveInput) -> None:
        if controls:
            refused = controls.lock(self._job.controls)
            self._status = replace(self._status, controls=controls.read(), refused_controls=refused)
            self._save_facts(source)
        if self._job.insists_on_mode and meter.differs_from(self._job.fps):
            raise DeviceError(
                f"it gives {meter.fps:.3g} fps, not {self._job.fps:g}. "
                "Give it more light or a shorter exposure, or set a rate that it offers in the rig file"
            )
        self._status = replace(self._status, state="running")

    def _is_past_the_stop(self, frame: LiveFrame) -> bool:
        """Goes by when the frame should have arrived, so that a stream that has fallen behind is not cut short."""
        self._delays_s.append(frame.arrival_s - frame.pts_s)
        is_next_to_show = frame.pts_s > self._latest_pts_s  # A B-frame fills a gap, and is still wanted.
        return frame.arrival_s > self._stop_s and is_next_to_show and frame.pts_s + min(self._delays_s) > self._stop_s

    def _store(
        self, source: LiveInput, frame: LiveFrame, recording: LiveRecording | None, log: TextIO | None
    ) -> float | None:
        jump_s = frame.pts_s - self._latest_pts_s
        if self._frames and not -LONGEST_REORDERING_S < jump_s < LONGEST_KEYFRAME_INTERVAL_S + _SILENCE_S:
            raise DeviceError(f"its timestamps jumped by {jump_s:+.0f} s. Check whether it has restarted")
        if (pts_s := recording.write(frame) if recording else frame.pts_s) is None:
            return None
        is_repeat = source.frames_stand_alone and frame.data == self._previous
        self._previous, self._latest_pts_s = frame.data, max(self._latest_pts_s, frame.pts_s)
        self._frames, self._received_bytes = self._frames + 1, self._received_bytes + len(frame.data)
        self._look_at(source, frame)
        if log:
            log.write(LoggedFrame(pts_s, frame.arrival_s, is_repeat, self._status.picture).as_line())
        return pts_s

    def _look_at(self, source: LiveInput, frame: LiveFrame) -> None:
        """While recording unwatched, only keyframes are decoded. At other times that could miss the LED."""
        every_s, began_cpu_s, now_s = _PREVIEW_EVERY_S, time.thread_time(), time.monotonic()
        is_watched = now_s - self._watched_s < WATCHED_FOR_S and now_s - frame.arrival_s < _LONGEST_WAIT_FOR_PREVIEWS_S
        is_quick = is_watched or not self._video
        if not is_quick:
            every_s = max(_PREVIEW_WHILE_RECORDING_EVERY_S, self._preview_cpu_s / _PREVIEW_CPU_SHARE)
        is_due = frame.arrival_s - self._looked_s >= every_s
        decodes_all = is_quick and not source.frames_stand_alone and (self._is_decoding_all or frame.is_keyframe)
        self._is_decoding_all = decodes_all
        if not decodes_all and not (is_due and frame.is_keyframe):
            return
        if (picture := source.picture(frame, decodes_all)) is None or not is_due:
            return
        rgb, self._looked_s = picture.rgb(PREVIEW_WIDTH_PX), frame.arrival_s
        if self._preview is None or not np.array_equal(rgb, self._preview):
            self._changed_s = frame.arrival_s
        self._preview = rgb
        is_frozen = frame.arrival_s - self._changed_s >= _FROZEN_S
        is_blank = shows_no_signal(rgb[::3, ::3])
        self._status = replace(self._status, picture="no_signal" if is_blank else "frozen" if is_frozen else "ok")
        np.save(buffer := io.BytesIO(), rgb)
        _advise(self._mailbox.preview, buffer.getvalue())
        self._preview_cpu_s = time.thread_time() - began_cpu_s

    def _count(self, source: LiveInput, meter: RateMeter) -> None:
        meter.update(counts_drops=not source.is_stamped_on_arrival)  # There, a gap may be a frame that is only late.
        size_bytes = self._video.stat().st_size if self._video else 0
        stored_bytes = size_bytes if source.is_uncompressed else self._received_bytes
        self._status = replace(
            self._status,
            frames=self._frames,
            drops=meter.drops,
            measured_fps=meter.fps,
            has_wrong_rate=meter.differs_from(self._job.fps),
            size_bytes=size_bytes,
            bytes_per_s=stored_bytes / self._latest_pts_s if stored_bytes and self._latest_pts_s > 2 else None,
        )

    def _check_mailbox_and_disk(self) -> None:
        with suppress(OSError):
            self._stop_s = min(self._stop_s, float(self._mailbox.stop.read_bytes() or time.monotonic()))
        with suppress(OSError, ValueError):
            self._watched_s = float(self._mailbox.watched.read_bytes())
        if self._video and shutil.disk_usage(self._video.parent).free < RESERVED_DISK_BYTES:
            raise DeviceError("the disk is nearly full. Free some space")

    def _read(self, source: LiveInput, inbox: Inbox) -> None:
        """A frame that is damaged or finds the queue full is left out, and shows in the timestamps as a drop."""
        needs_keyframe = True
        try:
            for frame in source.frames():
                self._heard_s = time.monotonic()
                if frame.is_keyframe or not needs_keyframe:
                    needs_keyframe = inbox.full() or not source.is_whole(frame)
                    if not needs_keyframe:
                        inbox.put(frame)
            inbox.put(None)
        except RigError as error:
            inbox.put(error)

    def _report(self, **changes: Any) -> None:
        self._status = replace(self._status, heartbeat_s=time.monotonic(), **changes)
        _advise(self._mailbox.status, json.dumps(asdict(self._status)).encode())

    def _save_facts(self, source: LiveInput) -> None:
        if self._video:
            facts = RecordingFacts(source.is_stamped_on_arrival, self._status.controls)
            Disk().write(facts_beside(self._video), json.dumps(asdict(facts)).encode())

    def _flush(self) -> None:
        for path in (self._video, log_beside(self._video)) if self._video else ():
            if path.exists():
                Disk().flush(path)
                if sys.platform == "linux":  # Else hours of video push all else out of the page cache.
                    with path.open("rb") as file:
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _keep_flushing(self) -> None:
        """Bounds what a power cut can take. In a thread, since a slow disk must not hold frames up."""
        while not self.ended.wait(_FLUSH_EVERY_S):
            with suppress(OSError):  # A lasting fault shows in the writes, and in the last flush.
                self._flush()


def _advise(path: Path, data: bytes) -> None:
    """Status is only advice, so a full disk or a reader's open handle must not end the recording."""
    with suppress(OSError):
        publish(path, data)


class _WithoutPasswords(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_passwords(super().format(record))


def main(folder: Path) -> None:
    (handler := logging.StreamHandler()).setFormatter(_WithoutPasswords())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    sys.excepthook = lambda _, error, __: logging.error("The recorder failed.", exc_info=error)
    mailbox, job = Mailbox(folder), RecorderJob(**json.loads(sys.stdin.buffer.readline()))
    recorder = Recorder(job, mailbox)
    signal.signal(signal.SIGTERM, lambda *_: recorder.stop_now())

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
