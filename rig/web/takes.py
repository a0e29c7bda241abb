"""What the pages ask about takes, and what they change."""

import hashlib
from pathlib import Path
from typing import Annotated

from pydantic import Field

from rig.dataset import Study, Take
from rig.dataset.labels import rater_named, read_labels, versions_by_rater
from rig.dataset.summary import worst_verdict
from rig.dataset.take import DEFAULT_FPS
from rig.export.masking import change_cuts, cover_part
from rig.export.report import problems_of
from rig.labels.agreement import agreement, disagreements
from rig.labels.editing import save_edit
from rig.labels.raters import opinions_on
from rig.labels.ratings import rating_agreement
from rig.player.description import Document, describe_labels, describe_take, quarter_turns, title_of
from rig.study.answers import read_answers, save_answers
from rig.study.base import Model, Text
from rig.study.derived import MAX_INTERVALS, Interval
from rig.study.masks import Span
from rig.web.library import Library
from rig.web.pictures import instant_bundle

Share = Annotated[float, Field(ge=0, le=1)]


class Nothing(Model):
    pass


class OfTake(Model):
    take: str


class TakeQuery(OfTake):
    fps: float = DEFAULT_FPS
    rater: str | None = None
    is_blind: bool = False


class InstantQuery(OfTake):
    frame: int
    fps: float
    widths_px: list[int]


class QueueQuery(Model):
    rater: str


class LabelsEdit(OfTake):
    rater: str
    is_review: bool
    is_finished: bool
    base_version: int
    intervals: list[Interval] = Field(max_length=MAX_INTERVALS)


class RatingEdit(OfTake):
    rater: str
    form: str
    answers: dict[Text, Text] = Field(max_length=50)


class CutEdit(OfTake):
    span_s: Span
    is_cut: bool


class MaskEdit(OfTake):
    view: str
    # Left, top, right and bottom, as shares of the picture that is shown.
    part: tuple[Share, Share, Share, Share]


def list_takes(library: Library, _: Nothing) -> Document:
    study = library.study
    return {"takes": [_row(study.root, take) for take in study.takes(status=None)], "damage": study.damage}


def show_take(library: Library, query: TakeQuery) -> Document:
    study, take = library.study, library.take(query.take)
    take_id, rater = take.manifest.take_id, query.rater and rater_named(query.rater)
    shared = describe_take(study.protocol, take, query.fps) | {
        "id": take_id,
        "rater": rater,
        "is_read_only": library.is_read_only,
        "own": describe_labels(read_labels(study.root, take_id, rater=rater)) if rater else None,
        "forms": _forms(study, take, rater) if rater else [],
    }
    if query.is_blind:
        return shared | {"title": take.task, "problems": [], "opinions": [], "disagreements": []}
    opinions, takes = list(opinions_on(study.root, take_id).values()), study.takes(status=None)
    ids = [None, *(other.manifest.take_id for other in takes), None]
    return shared | {
        "title": title_of(take),
        "subtitle": f"{take.group} · {take.status}",
        "problems": problems_of(take, None),
        "reference": describe_labels(take.labels),
        "opinions": list(map(describe_labels, opinions)),
        "disagreements": disagreements(opinions, take.duration_s),
        "previous": ids[ids.index(take_id) - 1],
        "next": ids[ids.index(take_id) + 1],
    }


def show_instant(library: Library, query: InstantQuery) -> bytes:
    return instant_bundle(library.take(query.take), query.frame, query.fps, query.widths_px)


def show_queue(library: Library, query: QueueQuery) -> Document:
    """Shuffled for each rater, so that the order gives no group away. A take that they have begun comes first."""
    study, rater, waiting = library.study, rater_named(query.rater), []
    takes = [take for take in study.takes() if take.views]
    for take_id in (take.manifest.take_id for take in takes):
        own = read_labels(study.root, take_id, rater=rater)
        if own is None or not own.stored.is_finished:
            waiting.append((own is None, hashlib.sha256(f"{rater}/{take_id}".encode()).digest(), take_id))
    return {"next": min(waiting)[2] if waiting else None, "waiting": len(waiting), "takes": len(takes)}


def show_agreement(library: Library, _: Nothing) -> Document:
    study = library.study
    names = {label.id: label.name for label in study.protocol.labels}
    return {"names": names, "ratings": rating_agreement(study.takes()), **agreement(study.takes(), list(names))}


def save_labels(library: Library, edit: LabelsEdit) -> Document:
    study, take, rater = library.study, library.take(edit.take), rater_named(edit.rater)
    saved = save_edit(study, take, edit.intervals, rater, edit.is_review, edit.is_finished, edit.base_version)
    return {"version": saved.version}


def save_rating(library: Library, edit: RatingEdit) -> Document:
    form, take = library.study.protocol.form(edit.form, "rater"), library.take(edit.take)
    saved = save_answers(
        take.root, take.manifest.take_id, take.folder, form, edit.answers, rater=rater_named(edit.rater)
    )
    return {"version": saved.version}


def save_cut(library: Library, edit: CutEdit) -> Document:
    change_cuts(library.take(edit.take), edit.span_s, edit.is_cut)
    return {"cuts": library.take(edit.take).cuts}


def save_mask(library: Library, edit: MaskEdit) -> Document:
    take, (left, top, right, bottom) = library.take(edit.take), edit.part
    for _ in range(quarter_turns(take.view(edit.view))):
        left, top, right, bottom = 1 - bottom, left, 1 - top, right
    cover_part(library.study, take, edit.view, (left, top, right, bottom))
    return {}


def _forms(study: Study, take: Take, rater: str) -> list[Document]:
    own = (answers for answers in read_answers(study.root, take.manifest.take_id) if answers.rater == rater)
    given = {answers.form: {**answers.values, **answers.free_text} for answers in own}
    return [
        {
            "id": form.id,
            "title": form.title,
            "questions": [question.model_dump() | {"options": question.options} for question in form.questions],
            "answers": given.get(form.id),
        }
        for form in study.protocol.forms
        if form.answered_by == "rater" and form.is_for(take.task)
    ]


def _row(root: Path, take: Take) -> Document:
    """Only what is known without reading a file."""
    versions = versions_by_rater(root, take.manifest.take_id)
    return {
        "id": take.manifest.take_id,
        "participant": take.participant,
        "group": take.group,
        "task": take.task,
        "trial": f"{take.task} {take.run}, take {take.manifest.take}",
        "status": take.status,
        "flagged": take.manifest.flagged,
        "seconds": max(0, (take.manifest.stop_s or 0) - (take.manifest.cue_s or 0)),
        "sync": worst_verdict(take),
        "labelled": None in versions,
        "raters": sorted(filter(None, versions)),
    }
