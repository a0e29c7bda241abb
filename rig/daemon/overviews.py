"""Views of the study's records."""

from collections import Counter
from datetime import date

from rig.daemon.views import GroupRow, ParticipantRow, ParticipantView, StudyView, TrialView
from rig.errors import InputError
from rig.study import consent, visits
from rig.study.copies import deletions_owed, known_backups, takes_in_no_backup
from rig.study.manifest import UNDECIDED, Manifest
from rig.study.protocol import is_template
from rig.study.records import Participant
from rig.study.store import Store


def trial_views(store: Store, participant: str) -> list[TrialView]:
    protocol = consent.protocol_for(store, participant)
    return [
        TrialView(
            task=row.trial.task.id,
            run=row.trial.run,
            title=row.trial.title,
            instructions=protocol.task(row.trial.task.id).instructions,
            state=row.state,
            is_flagged=any(take.flagged for take in row.takes),
        )
        for row in visits.progress(store, participant)
    ]


def participant_view(store: Store, participant: Participant) -> ParticipantView:
    history = store.consents.get(participant.id)
    return ParticipantView(
        participant=participant,
        consent=consent.standing(store, participant),
        events=history.events if history else [],
        granted=consent.granted_scopes(store, participant.id),
        trials=trial_views(store, participant.id),
        takes=store.takes_of(participant.id),
        erasure=store.erasures.get(participant.id),
    )


def study_view(store: Store) -> StudyView:
    rows = [_row(store, participant) for participant in store.participants.values()]
    taking_part = [row for row in rows if row.consent not in ("erased", "declined")]
    streams = [stream for take in store.takes.values() for stream in take.streams]
    backups, damage = [], list(store.damage)
    try:
        backups = known_backups(store.root)
    except InputError as error:
        damage.append(str(error))
    unsaved, form = takes_in_no_backup(store, backups), store.protocol.consent
    return StudyView(
        groups=[
            GroupRow(
                id=group.id,
                label=group.label,
                target=group.target,
                enrolled=sum(row.group == group.id for row in taking_part),
                finished=sum(row.group == group.id and row.trials_done == row.trials for row in taking_part),
            )
            for group in store.protocol.groups
        ],
        participants=sorted(rows, key=lambda row: int(row.id[1:])),
        clips_to_clear=sum(stream.is_clearable for stream in streams),
        clips_without_backup=sum(one.is_clearable for take_id in unsaved for one in store.takes[take_id].streams),
        takes_without_backup=len(unsaved),
        backups=[backup.path for backup in backups],
        takes_today=Counter(
            take.status for take in store.takes.values() if take.date.astimezone().date() == date.today()
        ),
        backups_owed={backup.path: owed for backup in backups if (owed := deletions_owed(store.root, backup))},
        has_template_form=is_template(form.text) and not form.waives_recording,
        clips_to_collect=sum(stream.state == "pending" for stream in streams),
        cards_owed=Counter(view for take in store.takes.values() for view in _owed_views(take)),
        damage=damage,
    )


def _owed_views(take: Manifest) -> list[str]:
    """A take that is out of the data set can still be imported into, but nobody is asked to."""
    return [] if take.status in ("recording", "rejected") or take.is_practice else take.awaited_views


def _row(store: Store, participant: Participant) -> ParticipantRow:
    trials, takes = visits.progress(store, participant.id), store.takes_of(participant.id)
    standing = consent.standing(store, participant)
    return ParticipantRow(
        id=participant.id,
        external_id=participant.external_id,
        group=participant.group,
        consent=standing,
        trials_done=sum(row.state == "accepted" for row in trials),
        trials_skipped=sum(row.state == "skipped" for row in trials),
        trials=len(trials),
        last_visit=f"{takes[-1].date.astimezone():%Y-%m-%d}" if takes else "",
        has_more_to_do=standing in ("given", "waived", "not asked", "outdated")
        and any(row.state not in ("accepted", "skipped") for row in trials),
        attention=_attention(store, participant, standing, takes),
    )


def _attention(store: Store, participant: Participant, standing: consent.Standing, takes: list[Manifest]) -> str:
    erasure = store.erasures.get(participant.id)
    needs = {
        "erasure pending": erasure and erasure.clips_on_cards,
        "clips to collect": any(
            one.state == "pending" for take in takes if take.status != "recording" for one in take.streams
        ),
        "card to import": any(map(_owed_views, takes)),
        "take to review": any(take.status in UNDECIDED for take in takes),
        "needs consent": standing in ("not asked", "outdated"),
        "flagged take": any(take.flagged for take in takes),
    }
    return ", ".join(need for need, applies in needs.items() if applies)
