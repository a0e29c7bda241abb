"""A study as a researcher sees it: the takes of those people whose consent covers a purpose."""

import hashlib
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from rig.dataset.take import Take, listed
from rig.errors import InputError, MediaError, RefusedError
from rig.study.base import read_json
from rig.study.consent import usable_scopes
from rig.study.contents import Contents
from rig.study.derived import ExportContents, Person
from rig.study.home import EXPORT_FILE, PROTOCOL_FILE, STUDY_FILE, find_data
from rig.study.journal import JOURNAL_FILE
from rig.study.manifest import IMPORTED_FROM, MANIFEST_FILE, PIXEL_ASPECT, ROTATION, STATUSES, Manifest, pseudonym_in
from rig.study.masks import Masks, read_masks
from rig.study.protocol import RECORD_SCOPE, TRAINING_SCOPE, Protocol, choose, read_protocol
lazy from rig.media.clip import Clip

# The study team's own use, which consent to be recorded covers.
OWN_USE = "study"
Names = str | Iterable[str] | None
_CHANGE_WAIT_S = 2.0
_TAKE_NAME = re.compile(r"sub-p\d+_ses-\d+_task-[a-z0-9]+_run-\d+_take-\d+")


@dataclass(frozen=True)
class Study:
    root: Path
    identity: str
    protocol: Protocol
    # Everyone with a take.
    people: dict[str, Person]
    # Records that could not be read, and so are missing from every answer.
    damage: list[str]
    # Consent scopes, with commas between them.
    purpose: str = OWN_USE
    # The take ids of each participant who was erased.
    erased: dict[str, list[str]] = field(default_factory=dict)
    # Those whose consent does not cover the purpose.
    left_out: list[str] = field(default_factory=list)
    masks: Masks = field(default_factory=Masks)
    _takes: list[Take] = field(default_factory=list)

    @property
    def scopes(self) -> list[str]:
        """Those that the purpose needs, beside consent to be recorded."""
        return [] if self.purpose == OWN_USE else self.purpose.split(",")

    @property
    def is_hand_over(self) -> bool:
        return not (self.root / STUDY_FILE).exists()

    def also_for(self, purpose: Names) -> Study:
        """Without those whose consent does not cover these scopes too."""
        known = [scope for scope in self.protocol.consent.scope_ids if scope != RECORD_SCOPE]
        asked = (word for name in listed(purpose) for word in re.findall(r"[^\s,;]+", name))
        needed = {*self.scopes, *(choose("purpose", word, [OWN_USE, *known]) for word in asked)} - {OWN_USE}
        allowed = {name for name, person in self.people.items() if {RECORD_SCOPE, *needed} <= set(person.scopes)}
        return replace(
            self,
            purpose=",".join(sorted(needed)) or OWN_USE,
            left_out=sorted(self.people.keys() - allowed),
            _takes=[take for take in self._takes if take.participant in allowed],
        )

    def for_training(self) -> Study:
        """A protocol without that scope does not ask for it."""
        return self.also_for([TRAINING_SCOPE] * (TRAINING_SCOPE in self.protocol.consent.scope_ids))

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

    @cached_property
    def _takes_by_name(self) -> dict[str, Take]:
        return {key: take for take in self._takes for key in (take.name.casefold(), take.manifest.take_id)}

    def take(self, name: str) -> Take:
        """By its id, its folder, or any text that holds its name, such as the name of one of its files."""
        text = name.replace("\\", "_").replace("/", "_").casefold()
        for key in (text, *_TAKE_NAME.findall(text)[::-1]):  # In a path, the file's own name counts most.
            if take := self._takes_by_name.get(key):
                return take
        raise InputError(f"There is no take {name!r}, or consent for it is withdrawn. `rig ls` lists the takes.")


def open_study(
    path: Path | str | None = None, purpose: Names = OWN_USE, masks: bool = True, sync_within_frames: float = 2.0
) -> Study:
    """`purpose` is "study", or consent scopes such as "training". A hand-over also keeps its own purpose."""
    path = path or os.environ.get("RIG_STUDY")
    root = find_data(Path(path) if path else None)
    found, manifests = _read_study(root) if (root / STUDY_FILE).exists() else _read_hand_over(root)
    stored_masks = read_masks(root) if masks else Masks()
    takes = [
        Take(
            root,
            _with_known_shapes(root, manifest, stored_masks),
            found.people[manifest.participant].group,
            stored_masks,
            sync_within_frames,
        )
        for manifest in sorted(manifests, key=lambda one: (int(one.participant[1:]), one.stem))
        if manifest.participant in found.people
    ]
    return replace(found, masks=stored_masks, _takes=takes).also_for(purpose)


def _with_known_shapes(root: Path, take: Manifest, masks: Masks) -> Manifest:
    """Format 1 did not note how an imported recording is turned and stretched, which decides the mask that fits it."""
    for stream in take.streams:
        if stream.view in masks.views and IMPORTED_FROM in stream.settings and ROTATION not in stream.settings:
            with suppress(MediaError):  # Whatever reads the video will say so.
                clip = Clip.open(root / take.folder / str(stream.file))
                rotation_degrees = clip.picture(clip.keyframe_near(0)).rotation_degrees % 360
                shape = {PIXEL_ASPECT: str(clip.pixel_aspect), ROTATION: rotation_degrees}
                take = take.with_stream(stream.changed(settings=shape | stream.settings))
    return take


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
