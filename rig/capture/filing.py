"""Judging a take's new streams together, and moving them into its folder in one change."""

import hashlib
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rig.capture.ingest import Ingested
from rig.errors import InputError
from rig.study import journal
from rig.study.decisions import act_on, undecided_status
from rig.study.manifest import FLASHES_FILE, UNDECIDED, Manifest, Stream, Sync
from rig.study.store import Store
from rig.sync.evidence import Doubt, Evidence
from rig.sync.files import frames_csv
from rig.sync.flashes import FlashLog
from rig.sync.rates import Rates, learn_rates, rates_to_json, read_rates
from rig.sync.verdict import ClipSync, judge, passed_rates

RATES_FILE = "rates.json"
_NO_FLASHES = "The LED was never flashed. Check the trigger box."
_NO_CLOSING = "There was no closing burst, so a lost frame cannot be ruled out. Check the trigger box."
_NO_OPENING = "There was no opening burst, so a lost frame cannot be ruled out. Check the trigger box."


def flashes_of(store: Store, take: Manifest) -> FlashLog | None:
    try:
        return FlashLog.read(store.folder_of(take) / FLASHES_FILE) if take.sync_required else None
    except InputError:
        return None


def file_streams(
    store: Store, take: Manifest, outcomes: list[Ingested | Stream], action: str, operator: str
) -> Manifest:
    """A bare stream is one that could not be saved, and says why."""
    ingested = [outcome for outcome in outcomes if isinstance(outcome, Ingested)]
    flashes, rates = flashes_of(store, take), _known_rates(store)
    results = judge({_clock_name(one.stream): _in_context(one.evidence, take, flashes) for one in ingested}, rates)
    streams = {stream.name: stream for stream in (*take.streams, *outcomes) if isinstance(stream, Stream)}
    steps, sums = [], store.checksums_of(take)
    for one in ingested:
        result = results[_clock_name(one.stream)]
        log_columns = (
            {name: one.log.columns[name] for name in ("arrival_s", "dropped_before", "picture")} if one.log else {}
        )
        if one.log and result.repeats is None:
            log_columns["repeat"] = one.log.columns["repeat"]
        table = frames_csv(result, log_columns)
        stream = streams[one.stream.name] = one.stream.changed(
            file=take.file_name(one.stream.name, f"video{one.video.suffix.lower()}"),
            frames_file=take.file_name(one.stream.name, "frames.csv"),
            repeats=one.stream.repeats
            if result.repeats is None
            else max(one.stream.repeats or 0, int(result.repeats.sum())),
            sync=_sync_of(result) if take.sync_required else Sync(verdict="unchecked"),
        )
        staged_table = one.video.with_name(f"{stream.name}-frames.csv")
        store.disk.write(staged_table, table)
        for staged, name, digest in (
            (one.video, str(stream.file), str(stream.sha256)),
            (staged_table, str(stream.frames_file), hashlib.sha256(table).hexdigest()),
        ):
            steps.append(journal.rename(_within(store, staged), take.folder / name))
            sums[name] = digest

    filed = _checked_against_calibration(store, take.changed(streams=list(streams.values())))
    if take.status in ("uncollected", *UNDECIDED):
        filed = filed.changed(status=undecided_status(filed))
    elif take.status == "accepted":
        filed = filed.changed(flagged=filed.is_flawed)
    if not any(stream.role == "endoscope" and stream.state == "pending" for stream in filed.streams):
        steps.append(journal.remove(take.incoming_folder))
    if (learnt := learn_rates(rates, passed_rates(results))) != rates:
        steps.append(journal.write(RATES_FILE, rates_to_json(learnt)))
    if filed != take:
        store.commit(filed, first=steps, act=act_on(take, action, operator), checksums={take.take_id: sums})
    return filed


def start_rates_from(store: Store, rates: Rates) -> None:
    """A new study need not measure what the self-test has."""
    if rates and not (store.root / RATES_FILE).exists():
        store.disk.write(store.root / RATES_FILE, rates_to_json(rates))


def _checked_against_calibration(store: Store, take: Manifest) -> Manifest:
    """Only a clip tells the picture size."""
    record = store.calibrations.get(take.calibration_id or "")
    for stream in take.streams:
        view = record.view(stream.name) if record and stream.file else None
        if view and (view.width, view.height) != (stream.width, stream.height):
            sizes = f"{stream.width}x{stream.height}, but the calibration is for {view.width}x{view.height}"
            problem = stream.problem or f"Its picture is {sizes}. Set it back, or calibrate anew."
            take = take.with_stream(stream.changed(problem=problem, movement=None)).changed(calibration_id=None)
    return take


def _within(store: Store, path: Path) -> PurePosixPath:
    return PurePosixPath(path.relative_to(store.root).as_posix())


def _clock_name(stream: Stream) -> str:
    """A crystal goes with its camera, whatever the camera is called."""
    return stream.serial or stream.name


def _known_rates(store: Store) -> Rates:
    try:
        return read_rates(store.root / RATES_FILE)
    except InputError:
        return {}  # They are only learnt, and will be again.


def _in_context(evidence: Evidence, take: Manifest, flashes: FlashLog | None) -> Evidence:
    """The engine sees the log alone. The take knows whether the log covers all that matters."""
    if flashes is None:
        return replace(evidence, failure=_NO_FLASHES)
    if evidence.clock is None or take.cue_s is None:
        return evidence
    ends_s = take.stop_s or evidence.clock.times_s[-1] + evidence.anchors[-1].lag_s - 5
    reason = _NO_OPENING if flashes.start_s > take.cue_s else _NO_CLOSING if flashes.end_s < ends_s else None
    return replace(evidence, doubts=[Doubt(reason, evidence.clock.period_s), *evidence.doubts]) if reason else evidence


def _sync_of(result: ClipSync) -> Sync:
    return Sync(
        verdict=result.verdict,
        reason=result.reason,
        offset_s=result.offset_s,
        drift_ppm=result.drift_ppm,
        error_bound_s=result.error_bound_s,
        bursts_seen=len(result.glimpses),
    )
