"""What an export says about itself. It never names those who are left out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version

from rig.checks import UNKNOWN_READOUT
from rig.dataset import Study, Take, View
from rig.dataset.study import OWN_USE
from rig.dataset.summary import answer_rows, take_row
from rig.export.jobs import Job, document
from rig.study.derived import ExportContents
from rig.study.home import EXPORT_FILE
from rig.tables import as_text_cell, format_rows, format_table


def describing_documents(
    study: Study, kind: str, takes: Sequence[Take], about: str, fps: float | None, views: Mapping[Take, Sequence[View]]
) -> Iterator[Job]:
    """`views` has those that are exported, for each take that can be read."""
    people = {take.participant: study.people[take.participant] for take in takes}
    contents = ExportContents(
        kind=kind,
        study=study.identity,
        purpose=study.purpose,
        fps=fps,
        simulated=any(take.manifest.simulated for take in takes),
        people=people,
        takes=[str(take.manifest.folder) for take in takes],
    )
    covariates = [one.id for one in study.protocol.covariates if one.choices]
    rows = (
        [name, person.group, *(as_text_cell(person.covariates.get(one, "")) for one in covariates)]
        for name, person in people.items()
    )
    yield document(EXPORT_FILE, contents.to_json())
    yield document("participants.csv", format_table(["participant", "group", *covariates], rows))
    yield document(
        "takes.csv",
        format_rows([take_row(take) | own for take, own in zip(views, answer_rows(list(views)), strict=True)]),
    )
    yield document("README.md", _card(study, contents, views, about))


def _card(study: Study, contents: ExportContents, takes: Mapping[Take, Sequence[View]], about: str) -> str:
    scopes = {scope.id: scope.label for scope in study.protocol.consent.scopes} | {OWN_USE: "The study team's own use"}
    groups = Counter(person.group for person in contents.people.values())
    bounds_s = [
        one.stream.sync.error_bound_s or 0 for views in takes.values() for view in views for one in view.segments
    ]
    calibrations = sorted({take.manifest.calibration_id for take in takes if take.manifest.calibration_id})
    basis = "Everyone here has consented to that"
    if any(take.manifest.consent.kind == "waiver" for take in takes):
        basis = "An ethics committee's waiver, or their own consent, allows that for everyone here"
    purpose = "; ".join(scopes.get(scope, scope) for scope in study.purpose.split(","))
    facts = {
        "Purpose": f"{purpose}. {basis}. Ask before any other use.",
        "Participants": ", ".join(f"{count} {group}" for group, count in sorted(groups.items())) or "none",
        "Takes": f"{len(takes)}, lasting {sum(take.duration_s for take in takes) / 60:.1f} minutes; "
        f"{sum(take.is_labelled for take in takes)} labelled",
        "Labels": _labels_in_words(takes),
        "Sync": _sync_in_words(max(bounds_s, default=0), takes),
        "Calibration": f"{', '.join(calibrations)}, in Anipose's format and millimetres" if calibrations else "none",
        "Made with": f"multicam-rig {version('multicam-rig')}",
    }
    return "\n".join(
        [
            f"# {study.protocol.title}\n",
            *(["**Simulated footage. Nobody was recorded.**\n"] if contents.simulated else []),
            *(f"- **{name}:** {text}" for name, text in facts.items()),
            "\nThis is personal data under pseudonyms, and not anonymous. Delete it when the study team asks you to.",
            f"\n## Files\n\n{about.strip()}\n",
            "`participants.csv` and `takes.csv` list what is here. On arrival, run `sha256sum -c SHA256SUMS`.\n",
        ]
    )


def _labels_in_words(takes: Iterable[Take]) -> str:
    stored = [take.labels.stored for take in takes if take.labels]
    if not stored:
        return "none"
    raters = ", ".join(f"{count} by {rater}" for rater, count in sorted(Counter(one.rater for one in stored).items()))
    unfinished = sum(not one.is_finished for one in stored)
    verified = sum(one.is_verified for one in stored)
    return f"{raters}. Verified by a reviewer: {verified}." + f" Not yet finished: {unfinished}." * bool(unfinished)


def _sync_in_words(bound_s: float, takes: Mapping[Take, Sequence[View]]) -> str:
    if not bound_s:
        return "not measured"
    text = f"each frame's time is measured to within {bound_s * 1e3:.1f} ms"
    # Each view's nearest frame is within half its period of an instant, on either side.
    half_periods_s = (sorted(0.5 / view.fps for view in views)[-2:] for views in takes.values())
    if apart_s := max((sum(pair) for pair in half_periods_s if len(pair) == 2), default=0):
        text += (
            f". The cameras expose at different instants, so the views of one aligned frame are up to "
            f"{apart_s * 1e3:.0f} ms apart, and more where a frame was dropped. "
            "The `*_frames.csv` tables say when each frame was exposed"
        )
    streams = (segment.stream for views in takes.values() for view in views for segment in view.segments)
    if unknown := sorted({stream.view for stream in streams if stream.sync.readout_s is None}):
        text += f". The sensor's readout is unknown for {', '.join(unknown)}. {UNKNOWN_READOUT}"
    return text
