"""Judging a take's sync from what was measured in its streams, and from the clock rates that the study has learnt."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from rig.arrays import Floats
from rig.errors import InputError
from rig.study import journal
from rig.study.manifest import FLASHES_FILE, Manifest, Stream, Sync
from rig.study.measurement import Measurement
from rig.study.store import Store
from rig.sync.cameras import KnownCameras
from rig.sync.evidence import Anchor, Doubt, Evidence
from rig.sync.flashes import FlashLog
from rig.sync.timing.frame_clock import FrameClock
from rig.sync.timing.shutter import Readout
from rig.sync.verdict import ClipSync, judge, shown_by

RATES_FILE = "rates.json"
# A USB serial chip is asked for its data once a millisecond.
_USUAL_FLASH_ERROR_S = 0.001
_SUSPENDED = "The computer was suspended during the take, so its times are uncertain."
_NO_FLASHES = "The LED was never flashed. Check the trigger box."
_NO_CLOSING = "There was no closing burst, so a lost frame cannot be ruled out. Check the trigger box."
_NO_OPENING = "There was no opening burst, so a lost frame cannot be ruled out. Check the trigger box."


def flashes_of(store: Store, take: Manifest) -> FlashLog | None:
    try:
        return FlashLog.read(store.folder_of(take) / FLASHES_FILE) if take.sync_required else None
    except InputError:
        return None


def measurement_of(evidence: Evidence) -> Measurement:
    clock = evidence.clock
    return Measurement.model_validate(
        {
            "failure": evidence.failure,
            "bursts": [asdict(anchor) for anchor in evidence.anchors],
            "doubts": [asdict(doubt) for doubt in evidence.doubts],
            "clock": clock
            and {
                "period_s": clock.period_s,
                "frame_error_s": clock.frame_error_s,
                "drift_limit": clock.drift_limit,
                "scale": clock.scale,
                "times_us": np.round(clock.times_s * 1e6).astype(np.int64).tolist(),
            },
            "led_row_px": evidence.led_row_px,
            "height_px": evidence.height_px,
            "readout": evidence.readout and asdict(evidence.readout),
        }
    )


def judge_take(
    take: Manifest, measured: Mapping[str, tuple[Measurement, Floats]], flashes: FlashLog | None, known: KnownCameras
) -> dict[str, ClipSync]:
    """`measured` has each stream's measurement and timestamps, by its name."""
    known = known.renamed({stream.name: clock_of(stream) for stream in take.streams})
    return judge({name: _in_context(_evidence(*stored), take, flashes) for name, stored in measured.items()}, known)


def sync_of(result: ClipSync, measurement: Measurement, take: Manifest) -> Sync:
    is_explained = take.suspended_s and result.verdict != "pass"
    return Sync(
        verdict=result.verdict,
        reason=_SUSPENDED if is_explained else result.reason,
        offset_s=result.offset_s,
        drift_ppm=result.drift_ppm,
        error_bound_s=result.error_bound_s,
        bursts_seen=len(measurement.bursts),
        row_px=result.row_px,
        readout_s=result.readout_s,
    )


def clock_of(stream: Stream) -> str:
    """A crystal goes with its camera, whatever the camera is called."""
    return stream.serial or stream.view


def known_cameras(store: Store) -> KnownCameras:
    try:
        return KnownCameras.read(store.root / RATES_FILE)
    except InputError:
        return KnownCameras()  # It is all learnt, and will be again.


def improved(known: KnownCameras, before: Manifest, after: Manifest, results: Mapping[str, ClipSync]) -> KnownCameras:
    """A stream that had passed before serves as a reference for the others' rates, but is not counted twice."""
    learnt = known.improved_by(shown_by(results).renamed({clock_of(stream): stream.name for stream in after.streams}))
    counted = {clock_of(stream) for stream in before.streams if stream.sync.verdict == "pass"}
    return replace(learnt, rates=learnt.rates | {clock: known.rates[clock] for clock in counted & known.rates.keys()})


def start_from(store: Store, self_tested: KnownCameras) -> None:
    """A study need not measure what the self-test has. Rates hold only against each other, so they come all or none."""
    known = known_cameras(store)
    if (merged := KnownCameras(known.rates or self_tested.rates, self_tested.readouts | known.readouts)) != known:
        store.commit(first=[journal.write(RATES_FILE, merged.to_json())])


def _evidence(measurement: Measurement, pts_s: Floats) -> Evidence:
    clock = measurement.clock
    return Evidence(
        Path(),
        pts_s,
        FrameClock(np.array(clock.times_us) / 1e6, clock.period_s, clock.frame_error_s, clock.drift_limit, clock.scale)
        if clock
        else None,
        [Anchor(**dict(burst)) for burst in measurement.bursts],
        [Doubt(**dict(doubt)) for doubt in measurement.doubts],
        failure=measurement.failure,
        led_row_px=measurement.led_row_px,
        height_px=measurement.height_px,
        readout=Readout(**dict(measurement.readout)) if measurement.readout else None,
    )


def _in_context(evidence: Evidence, take: Manifest, flashes: FlashLog | None) -> Evidence:
    """The engine sees the log alone. The take knows whether the log covers all that matters."""
    if flashes is None:
        return replace(evidence, failure=_NO_FLASHES)
    evidence = replace(evidence, log_error_s=_USUAL_FLASH_ERROR_S if take.flash_error_s is None else take.flash_error_s)
    if evidence.clock is None or take.cue_s is None:
        return evidence
    ends_s = take.stop_s or evidence.clock.times_s[-1] + evidence.anchors[-1].lag_s - 5
    reason = _NO_OPENING if flashes.start_s > take.cue_s else _NO_CLOSING if flashes.end_s < ends_s else None
    return replace(evidence, doubts=[Doubt(reason, evidence.clock.period_s), *evidence.doubts]) if reason else evidence
