"""Accepting, rejecting and refiling takes. Nothing here deletes one or touches its video."""

from pathlib import Path

from rig.errors import InputError, RefusedError
from rig.study import journal
from rig.study.audit import Act
from rig.study.base import now_utc
from rig.study.consent import basis_for_recording
from rig.study.manifest import UNDECIDED, Manifest, Status
from rig.study.protocol import AUDIO_SCOPE, Trial
from rig.study.records import Participant, Session
from rig.study.store import Store
from rig.study.visits import need_reason, next_session_number


def find_take(store: Store, name: str) -> Manifest:
    """By its id, its name or its folder."""
    ending = Path(name).parts[-3:]
    for take in store.takes.values():
        if name in (take.take_id, take.stem) or take.folder.parts == ending:
            return take
    raise InputError(f"There is no take {name!r}. Give its folder, as in sub-P001/ses-01/task-incision_run-01_take-01.")


def act_on(take: Manifest, action: str, operator: str, reason: str | None = None) -> Act:
    return Act(action, operator, take.participant, {"take_id": take.take_id, "take": str(take.folder)}, reason)


def undecided_status(take: Manifest) -> Status:
    return "recorded" if take.is_whole else "incomplete"


def with_current_status(take: Manifest) -> Manifest:
    """After a take's streams have changed. A decision stands, but its flag follows the streams."""
    if take.status in UNDECIDED:
        return take.changed(status=undecided_status(take))
    return take.changed(flagged=take.is_flawed) if take.status == "accepted" else take


def next_take_number(store: Store, participant: str, task: str, run: int) -> int:
    """Counts folders, not manifests, so that a damaged take is never overwritten."""
    folders = store.root.glob(f"sub-{participant}/ses-*/task-{task}_run-{run:02}_take-*")
    numbers = (folder.name.rpartition("-")[2] for folder in folders)
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=0)


def accepted_rivals(store: Store, take: Manifest) -> list[Manifest]:
    """The other takes that are accepted for this take's trial. There is one at most, unless the study is damaged."""
    others = (other for other in store.takes_of(take.participant) if other.take_id != take.take_id)
    return [other for other in others if (other.status, other.task, other.run) == ("accepted", take.task, take.run)]


def accept(store: Store, take: Manifest, reason: str | None, operator: str) -> Manifest:
    """Any take that was accepted for the same trial gives way. A practice take is only put aside."""
    _refuse_if_unfinished(take)
    if take.is_practice:
        return _put_aside(store, take, reason, operator)
    if not any(stream.state in ("saved", "awaited") for stream in take.streams):
        raise RefusedError("This take has no video to accept. Record it again.")
    if take.complaints:
        need_reason(reason, f"{take.complaints[0]} Accepting this take all the same")
    rivals = accepted_rivals(store, take)
    # Such a take comes up for review by itself, where one key press would accept it.
    if rivals and take.status in UNDECIDED and not take.is_repeat:
        need_reason(reason, f"Take {rivals[0].take} of this trial is accepted. Putting this take in its place")
    accepted = take.changed(status="accepted", reason=reason or None, flagged=take.is_flawed)
    instead = f"Take {take.take} was accepted instead."
    replaced = [rival.changed(status="rejected", reason=instead, flagged=False) for rival in rivals]
    store.commit(*replaced, accepted, act=act_on(take, "accept", operator, reason))
    return accepted


def reject(store: Store, take: Manifest, reason: str | None, operator: str) -> Manifest:
    _refuse_if_unfinished(take)
    if take.is_practice:
        return _put_aside(store, take, reason, operator)
    rejected = take.changed(status="rejected", reason=need_reason(reason, "A retake"), flagged=False)
    store.commit(rejected, act=act_on(take, "reject", operator, reason))
    return rejected


def move(store: Store, take: Manifest, participant: Participant, trial: Trial, reason: str, operator: str) -> Manifest:
    """Refiles a take under the right participant or trial. It stays accepted only where no other take is."""
    _refuse_if_unfinished(take)
    need_reason(reason, "Moving a take")
    if (participant.id, trial.task.id, trial.run) == (take.participant, take.task, take.run):
        raise RefusedError("The take is already filed there. Choose another participant or trial.")
    if any(stream.state == "pending" for stream in take.streams):
        raise RefusedError("Some of this take's clips are still on cards. Collect them first.")
    sessions, changes = [], {"task": trial.task.id, "run": trial.run, "is_repeat": False}
    if participant.id != take.participant:
        basis = basis_for_recording(store, participant)
        if any(stream.audio for stream in take.streams) and AUDIO_SCOPE not in basis.scopes:
            raise RefusedError(f"This take has sound, which {participant.id} has not agreed to. Ask them first.")
        sessions = [_session_for(store, participant, take, operator)]
        changes |= {"participant": participant.id, "session": sessions[0].number, "consent": basis}
    moved = take.changed(**changes, take=next_take_number(store, participant.id, trial.task.id, trial.run))
    if (take.is_practice and not moved.is_practice) or (take.status == "accepted" and accepted_rivals(store, moved)):
        moved = moved.changed(status=undecided_status(take), flagged=False)

    def renamed(name: str | None) -> str | None:
        return name and name.replace(take.stem, moved.stem)

    streams = [
        stream.changed(**{key: renamed(getattr(stream, key)) for key in ("file", "frames_file", "measurement_file")})
        for stream in take.streams
    ]
    sums = store.checksums_of(take)
    new_names = {name: name.replace(take.stem, moved.stem) for name in sums}
    steps = [journal.rename(take.folder, moved.folder)]
    steps += [journal.rename(moved.folder / old, moved.folder / new) for old, new in new_names.items() if old != new]
    for unreadable in store.folder_of(take).parent.glob(take.unreadable_name("*")):
        steps.append(journal.rename(take.folder.with_name(unreadable.name), moved.folder.with_name(unreadable.name)))
    details: dict[str, str | int] = {"take_id": take.take_id, "from": str(take.folder), "to": str(moved.folder)}
    store.commit(
        *sessions,
        moved := moved.changed(streams=streams),
        act=Act("move", operator, participant.id, details, reason),
        first=steps,
        checksums={take.take_id: {new_names[name]: digest for name, digest in sums.items()}},
    )
    return moved


def _session_for(store: Store, participant: Participant, take: Manifest, operator: str) -> Session:
    """Their visit on the day of the take, or a new one."""
    own = [session for session in store.sessions.values() if session.participant == participant.id]
    day = take.date.astimezone().date()
    return next((session for session in own if session.started_utc.astimezone().date() == day), None) or Session(
        participant=participant.id,
        number=next_session_number(store, participant.id),
        operator=operator,
        started_utc=take.date,
        ended_utc=now_utc(),
    )


def _put_aside(store: Store, take: Manifest, reason: str | None, operator: str) -> Manifest:
    practice = take.changed(status="practice", reason=reason or None)
    store.commit(practice, act=act_on(take, "close-practice", operator))
    return practice


def _refuse_if_unfinished(take: Manifest) -> None:
    if take.status in ("recording", "uncollected"):
        raise RefusedError("This take has no verdict yet. Collect its clips first.")
