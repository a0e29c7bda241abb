"""A study as a researcher sees it: the takes of those people whose consent covers a purpose."""

import hashlib
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from rig.dataset.take import Take, listed
from rig.errors import InputError, RefusedError
from rig.study.base import read_json
from rig.study.consent import usable_scopes
from rig.study.contents import Contents
from rig.study.derived import ExportContents, Person
from rig.study.home import EXPORT_FILE, PROTOCOL_FILE, STUDY_FILE, find_data
from rig.study.journal import JOURNAL_FILE
from rig.study.manifest import MANIFEST_FILE, STATUSES, Manifest, pseudonym_in
from rig.study.masks import Masks, read_masks
from rig.study.protocol import RECORD_SCOPE, Protocol, choose, read_protocol

# The study team's own use, which consent to be recorded covers.
OWN_USE = "study"
Names = str | Iterable[str] | None
_CHANGE_WAIT_S = 2.0


@dataclass(frozen=True)
class Study:
    root: Path
    identity: str
    protocol: Protocol
    # Everyone with a take.
    people: dict[str, Person]
    # Records that could not be read, and so are missing from every answer.
    damage: list[str]
    purpose: str = OWN_USE
    # The take ids of each participant who was erased.
    erased: dict[str, list[str]] = field(default_factory=dict)
    # Those whose consent does not cover the purpose.
    left_out: list[str] = field(default_factory=list)
    masks: Masks = field(default_factory=Masks)
    _takes: list[Take] = field(default_factory=list)

    def takes(
        self,
        participant: Names = None,
        group: Names = None,
        task: Names = None,
        run: int | Iterable[int] | None = None,
        status: Names = "accepted",
        labelled: bool | None = None,
    ) -> list[Take]:
        """In the order of their names. Each filter takes one value or several; None lets all through."""
        groups = [one.id for one in self.protocol.groups] + [one.group for one in self.people.values()]
        tasks = [one.id for one in self.protocol.tasks] + [take.task for take in self._takes]
        wanted: dict[str, set[str] | set[int]] = {
            "participant": {
                choose("participant with takes", pseudonym_in(one), [*self.people, *self.erased])
                for one in listed(participant)
            },
            "group": {choose("group", one, list(dict.fromkeys(groups))) for one in listed(group)},
            "task": {choose("task", one, list(dict.fromkeys(tasks))) for one in listed(task)},
            "status": {choose("status", one, STATUSES) for one in listed(status)},
            "run": {run} if isinstance(run, int) else set(run or ()),
        }
        return [
            take
            for take in self._takes
            if all(not values or getattr(take, name) in values for name, values in wanted.items())
            and (labelled is None or take.is_labelled == labelled)
        ]

    def take(self, name: str) -> Take:
        """By its id, its folder, or any text that holds its name, such as the name of one of its files."""
        text = name.replace("\\", "_").replace("/", "_").casefold() + "_"
        for take in self._takes:
            at = text.find(take.name.casefold())
            if text == f"{take.manifest.take_id}_" or (at >= 0 and not text[at + len(take.name)].isdecimal()):
                return take
        raise InputError(f"There is no take {name!r}, or consent for it is withdrawn. `rig ls` lists the takes.")


def open_study(
    path: Path | str | None = None, purpose: str = OWN_USE, masks: bool = True, sync_within_frames: float = 2.0
) -> Study:
    """`purpose` is a consent scope such as "training", or "study", which in a hand-over is what that was made for."""
    path = path or os.environ.get("RIG_STUDY")
    root = find_data(Path(path) if path else None)
    found, manifests = _read_study(root) if (root / STUDY_FILE).exists() else _read_hand_over(root)
    scopes = [one for one in found.protocol.consent.scope_ids if one != RECORD_SCOPE]
    purpose, stored_masks = choose("purpose", purpose, [OWN_USE, *scopes]), read_masks(root) if masks else Masks()
    purpose = found.purpose if purpose == OWN_USE else purpose
    allowed = {name for name, one in found.people.items() if {RECORD_SCOPE, purpose} <= {OWN_USE, *one.scopes}}
    takes = [
        Take(root, manifest, found.people[manifest.participant].group, stored_masks, sync_within_frames)
        for manifest in sorted(manifests, key=lambda one: (int(one.participant[1:]), one.stem))
        if manifest.participant in allowed
    ]
    return replace(
        found, purpose=purpose, left_out=sorted(found.people.keys() - allowed), masks=stored_masks, _takes=takes
    )


def _read_study(root: Path) -> tuple[Study, list[Manifest]]:
    give_up_s = time.monotonic() + _CHANGE_WAIT_S
    while (root / JOURNAL_FILE).exists():  # It may be a withdrawal.
        if time.monotonic() > give_up_s:
            raise RefusedError(f"A change to {root} was interrupted. Run `rig overview` once to finish it.")
        time.sleep(0.02)
    contents = Contents(root)
    # A free answer is a note, and may identify someone. A question may have got its choices since it was answered.
    choices = {one.id: one.choices for one in contents.protocol.covariates}
    people = {
        one.id: Person(
            group=one.group,
            covariates={name: answer for name, answer in one.covariates.items() if answer in choices.get(name, ())},
            scopes=usable_scopes(contents, one),
        )
        for one in contents.participants.values()
        if contents.takes_of(one.id)
    }
    identity = hashlib.sha256(f"{contents.info.name}/{contents.info.created_utc}".encode()).hexdigest()[:8]
    erased = {name: erasure.take_ids for name, erasure in contents.erasures.items()}
    study = Study(root, identity, contents.protocol, people, contents.damage, erased=erased)
    return study, list(contents.takes.values())


def _read_hand_over(root: Path) -> tuple[Study, list[Manifest]]:
    contents, manifests, damage = read_json(ExportContents, root / EXPORT_FILE), [], []
    for folder in contents.takes:
        try:
            manifests.append(read_json(Manifest, root / folder / MANIFEST_FILE))
        except InputError as error:
            damage.append(str(error))
    protocol = read_protocol(root / PROTOCOL_FILE)
    return Study(root, contents.study, protocol, contents.people, damage, contents.purpose), manifests
