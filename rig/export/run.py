"""What every export does around its own jobs: consent, the register, the data card and the checksums."""

import errno
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rig.dataset import Study, Take, View
from rig.errors import InputError, RefusedError, RigError
from rig.export.card import describing_documents
from rig.export.folder import BadTakesError, OnProgress, Outcome, open_folder
from rig.export.jobs import Job
from rig.study.base import now_utc
from rig.study.copies import own_register, register_exports, with_exports
from rig.study.derived import ExportRecord, derived_lock
from rig.study.disk import Disk
from rig.study.home import STUDY_FILE, keep_private
from rig.study.protocol import choose


@dataclass(frozen=True)
class Order:
    """What to export, where to, and whom to tell."""

    study: Study
    takes: Sequence[Take]
    out: Path
    operator: str
    views: Sequence[str] = ()
    is_bag: bool = False
    scheduler: str | None = None
    tell: Callable[[str], None] = field(default=lambda _: None)
    on_progress: OnProgress = field(default=lambda _: None)
    # What is wrong with each take that cannot be read, by its name.
    bad_takes: dict[str, str] = field(default_factory=dict)

    @property
    def sound_takes(self) -> list[Take]:
        return [take for take in self.takes if take.name not in self.bad_takes]

    def views_of(self, take: Take) -> list[View]:
        return [
            view for view in take.views.values() if not self.views or view.name.lower() in map(str.lower, self.views)
        ]

    def filmed_takes(self, fps: float) -> list[Take]:
        """Those with something to show. Says what is left out."""
        for name in self.views:
            choose("view", name, list({view: None for take in self.takes for view in take.views}))
        takes = []
        for take in self.sound_takes:
            if self.views_of(take) and take.frame_count(fps):
                takes.append(take)
                for name, why in take.left_out.items():
                    self.tell(f"Left out {name} of {take.name}: {why}.")
            else:
                self.tell(f"Left out {take.name}: {'; '.join(dict.fromkeys(take.left_out.values())) or 'it is empty'}.")
        return takes


def without_bad_takes(order: Order, export: Callable[[Order], Outcome]) -> tuple[Outcome, dict[str, str]]:
    """Runs an export again without the takes that cannot be read, so that it is finished. Also gives those takes."""
    while True:
        try:
            return export(order), order.bad_takes
        except BadTakesError as error:
            found = error.problems
        except InputError:  # While the jobs were planned.
            if not (found := {take.name: problem for take in order.sound_takes if (problem := table_damage(take))}):
                raise
        if found.keys() <= order.bad_takes.keys():
            raise BadTakesError(found)
        order = replace(order, bad_takes=order.bad_takes | found)


def table_damage(take: Take) -> str | None:
    try:
        _ = take.labels, take.events("mark"), take.shows_burst(0, 0), take.calibration
        _ = [view.times_s for view in take.views.values()]
    except RigError as error:
        return str(error)
    return None


def carry_out(
    order: Order,
    kind: str,
    takes: Sequence[Take],
    jobs: Iterable[Job],
    about: str,
    fps: float | None = None,
    has_audio: bool = False,
) -> Outcome:
    """`about` is the data card's account of the files, and `fps` the rate of their timeline, if they share one."""
    study, out = order.study, order.out.resolve()
    if out.is_relative_to(study.root) or study.root.is_relative_to(out):
        raise InputError(f"{order.out} overlaps the study. Choose a folder outside it.")
    if study.left_out:
        order.tell(
            f"Left out, as their consent does not cover the purpose {study.purpose!r}: {', '.join(study.left_out)}."
        )
    # An earlier export is still updated, so that it loses whoever has withdrawn.
    if not takes and not out.exists():
        raise RefusedError("There is nothing to export. `rig ls` lists the takes; check the filters and the purpose.")
    keep_private(study.root)
    views = {take: order.views_of(take) for take in takes if take.name not in order.bad_takes}
    planned = [*jobs, *describing_documents(study, kind, takes, about, fps, views)]
    with open_folder(out, f"{kind} {study.identity}", study.purpose, order.is_bag) as folder:
        _register(order, kind, takes, fps, has_audio)
        folder.forget({take_id for take_ids in study.erased.values() for take_id in take_ids})
        outcome = folder.update(planned, order.scheduler, order.on_progress)
    wanted = {name for job in planned for name in job.names}
    for name in outcome.kept:
        advice = "The study's own is not copied over it" if name in wanted else "Its take is gone from this export"
        order.tell(f"{name} has been edited, and was left as it is. {advice}.")
    for take in (take for take in takes if take.moved):
        order.tell(f"The calibration does not hold for {', '.join(take.moved)} of {take.name}, which had moved.")
    return outcome


def _register(order: Order, kind: str, takes: Sequence[Take], fps: float | None, has_audio: bool) -> None:
    """Before the first file is written, so that an erasure knows of an export that was cut off too."""
    root, participants = order.study.root, sorted({take.participant for take in takes})
    record = ExportRecord(
        destination=str(order.out.resolve()),
        kind=kind,
        purpose=order.study.purpose,
        created_utc=now_utc(),
        operator=order.operator,
        participants=participants,
        take_ids=[take.manifest.take_id for take in takes],
        left_out=order.study.left_out,
        has_audio=has_audio,
        fps=fps,
    )
    if not (root / STUDY_FILE).exists():  # A hand-over may be a bag, and may be passed on.
        Disk().write(own_register(), with_exports(own_register(), [record]))
        order.tell(f"This export is registered in {own_register()}.")
        return
    try:
        with derived_lock(root):
            if any((root / "erasures" / f"{participant}.json").exists() for participant in participants):
                raise RefusedError("A participant was erased just now. Run the export again.")
            register_exports(root, [record])
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):
            raise
        Disk().write(own_register(), with_exports(own_register(), [record]))
        order.tell(
            f"{root} is read-only, so this export is registered in {own_register()}. Send that line to its keeper."
        )
