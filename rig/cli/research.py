"""Commands that read a study, or add labels, masks and splits to it. None needs a daemon."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from rig.cli.common import JsonOption, print_json, print_table, say
from rig.cli.selection import (
    DataOption,
    GroupsOption,
    ParticipantsOption,
    PurposeOption,
    RunsOption,
    StatusOption,
    TasksOption,
    chosen,
    opened,
    recorded,
)
from rig.errors import InputError, RefusedError
lazy from rig.dataset.labels import rater_named, read_labels
lazy from rig.dataset.summary import answer_rows, frame_rows, statistics, take_row
lazy from rig.export.masking import MaskChange, change_mask, preview_png, unchecked_takes
lazy from rig.export.preset import read_preset
lazy from rig.export.splits import split_of
lazy from rig.labels.agreement import agreement
lazy from rig.labels.files import read_sheets
lazy from rig.labels.importing import import_sheets
lazy from rig.labels.ratings import rating_agreement
lazy from rig.labels.times import Reading
lazy from rig.tables import format_rows

CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
PresetOption = Annotated[
    str, typer.Option(metavar="NAME_OR_FILE", help="default, shands, slam, surgbench, or your own.")
]
SplitOption = Annotated[str | None, typer.Option("--split", metavar="NAME", help="Default: the preset's name.")]
SeedOption = Annotated[int | None, typer.Option("--seed", help="For a split that is new. Default: 0.")]
FpsOption = Annotated[float, typer.Option("--fps", min=0.01, max=240, help="The rate of the aligned timeline.")]
_BOX = "LEFT,TOP,WIDTH,HEIGHT"


def _print_rows(rows: list[dict[str, object]], as_csv: bool = False, as_json: bool = False) -> None:
    if as_json:
        print_json(rows)
    elif as_csv:
        sys.stdout.write(format_rows(rows).decode())
    elif rows:
        cells = ([("no", "yes")[cell] if isinstance(cell, bool) else cell for cell in row.values()] for row in rows)
        print_table([name.replace("_", " ") for name in rows[0]], cells)
    else:
        say("There are none.")


def ls(
    study: DataOption = None,
    participant: ParticipantsOption = None,
    group: GroupsOption = None,
    task: TasksOption = None,
    run: RunsOption = None,
    status: StatusOption = "all",
    labelled: Annotated[bool | None, typer.Option("--labelled/--unlabelled")] = None,
    sync: Annotated[
        Literal["pass", "coarse", "fail", "unchecked"] | None, typer.Option(help="Of the worst view.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Recorded on this day or later.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Recorded on this day or earlier.")] = None,
    operator: Annotated[str | None, typer.Option(metavar="NAME", help="Recorded by this operator.")] = None,
    free_text: Annotated[bool, typer.Option("--free-text", help="Also the forms' free-text answers.")] = False,
    purpose: PurposeOption = None,
    as_csv: CsvOption = False,
    as_json: JsonOption = False,
) -> None:
    """List takes."""
    found = opened(study, purpose)
    takes = recorded(chosen(found, participant, group, task, run, status, labelled), since, until, operator)
    rows = [take_row(take) | own for take, own in zip(takes, answer_rows(takes, free_text), strict=True)]
    if not as_csv and not as_json:  # The take's folder says most of these.
        hidden = {"participant", "task", "run"}
        hidden |= {name for name in ("moved", "rater", "verified") if not any(row[name] for row in rows)}
        rows = [{name: cell for name, cell in row.items() if name not in hidden} for row in rows]
    _print_rows([row for row in rows if sync in (None, row["sync"])], as_csv, as_json)
    if found.left_out:
        say(f"Left out for lack of consent: {', '.join(found.left_out)}.")


def stats(
    study: DataOption = None,
    participant: ParticipantsOption = None,
    group: GroupsOption = None,
    task: TasksOption = None,
    run: RunsOption = None,
    status: StatusOption = "accepted",
    purpose: PurposeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count footage by group and participant, and time by label."""
    found = opened(study, purpose)
    tables = statistics(found.protocol, chosen(found, participant, group, task, run, status))
    if as_json:
        print_json(tables)
        return
    for rows in filter(None, tables.values()):
        _print_rows(rows)
        print()


def import_labels(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="ELAN projects, tables, workbooks, or folders of them.")
    ],
    take: Annotated[str | None, typer.Option(help="Unless the file's name or a column `take` says it.")] = None,
    unit: Annotated[Literal["seconds", "ms", "frames"] | None, typer.Option(help="Unless the header says it.")] = None,
    fps: Annotated[
        float | None, typer.Option(min=0.01, max=240, help="Of frames and timecodes, unless the file shows it.")
    ] = None,
    first_frame: Annotated[int, typer.Option(min=0, max=1, help="What the table calls the first frame.")] = 0,
    end_frame: Annotated[
        Literal["included", "excluded"] | None, typer.Option(help="In its label, unless the table shows it.")
    ] = None,
    view: Annotated[
        str | None, typer.Option(help="Times are in this view's stored video, not the aligned one.")
    ] = None,
    tier: Annotated[list[str] | None, typer.Option(help="Read only this ELAN tier. Repeat it for each.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let ELAN projects win over others' work.")] = False,
    rater: Annotated[str | None, typer.Option(metavar="NAME", help="Keep them as this rater's own labels.")] = None,
    study: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check labels and keep them as a new version. Nothing is kept unless all files are sound."""
    found, reading = opened(study), Reading(fps, unit, first_frame, view, take, end_frame, tuple(tier or ()))
    if not (sheets := read_sheets(files, found, reading, say)):
        raise RefusedError("No file holds a label. If they are ELAN projects, save them first.")
    results = import_sheets(found, sheets, replace, rater_named(rater) if rater else None)
    if overruled := sum(bool(result.replaced) for result in results):
        say(f"Takes whose earlier labels were replaced: {overruled}. `rig labels show --version` still gives those.")
    rows: list[dict[str, object]] = [
        {
            "take": result.take.name,
            "version": result.labelling.version,
            "new": result.is_new,
            "intervals": len(result.labelling.intervals),
            "replaced": result.replaced,
        }
        for result in results
    ]
    _print_rows(rows, as_json=as_json)


def show_labels(
    take: Annotated[str, typer.Argument(help="A take's folder or name.")],
    version: Annotated[int | None, typer.Option(help="Default: the newest.")] = None,
    view: Annotated[str | None, typer.Option(help="A row for each stored frame of this view instead.")] = None,
    rater: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the reference labels.")] = None,
    study: DataOption = None,
    as_csv: CsvOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print a take's labels, in seconds from the cue. The CSV can be edited and imported again."""
    found = opened(study).take(take)
    if (
        labels := read_labels(found.root, found.manifest.take_id, version, rater_named(rater) if rater else None)
    ) is None:
        whose = f" by {rater}" if rater else ""
        raise RefusedError(f"{found.name} has no labels{whose}. Make some in `rig web`, or use `rig labels import`.")
    rows = frame_rows(found.view(view), labels) if view else [one.model_dump() for one in labels.stored.intervals]
    _print_rows(rows, as_csv, as_json)


def show_agreement(
    study: DataOption = None,
    participant: ParticipantsOption = None,
    group: GroupsOption = None,
    task: TasksOption = None,
    run: RunsOption = None,
    status: StatusOption = "accepted",
    as_json: JsonOption = False,
) -> None:
    """Compare each pair of raters, and each label: frame-wise kappa, segmental F1, edit score and ICC."""
    found = opened(study)
    takes = chosen(found, participant, group, task, run, status)
    tables = agreement(takes, [label.id for label in found.protocol.labels]) | {"ratings": rating_agreement(takes)}
    if not any(tables.values()):
        raise RefusedError("No take has been finished by two raters. Label in `rig web`, or import with --rater NAME.")
    if as_json:
        print_json(tables)
        return
    for rows in filter(None, tables.values()):
        _print_rows(rows)
        print()


def split(
    preset: PresetOption = "default",
    name: SplitOption = None,
    seed: SeedOption = None,
    study: DataOption = None,
    as_csv: CsvOption = False,
    as_json: JsonOption = False,
) -> None:
    """Give each new participant a part, such as train or test, and show everyone's. Nobody ever moves."""
    found, recipe = opened(study), read_preset(preset)
    parts = split_of(found, name or recipe.name, recipe.shares, seed).parts
    people = (one for one in sorted(found.people) if one not in found.left_out)
    _print_rows(
        [{"participant": one, "group": found.people[one].group, "part": parts[one]} for one in people], as_csv, as_json
    )


def mask(
    view: Annotated[str, typer.Argument(help="C1, C2 and so on, or endo.")],
    crop: Annotated[str | None, typer.Option(metavar=_BOX, help="Keep only this part.")] = None,
    cover: Annotated[list[str] | None, typer.Option(metavar=_BOX, help="Black this out. Repeat it for more.")] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Pictures of this shape need nothing hidden.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Drop all the view's masks first.")] = False,
    take: Annotated[str | None, typer.Option(help="For pictures like this take's. Default: the newest.")] = None,
    size: Annotated[str | None, typer.Option(metavar="WIDTHxHEIGHT", help="For pictures of this size.")] = None,
    preview: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a PNG of the result.")] = None,
    study: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Hide part of a view, such as a tower's patient text, in every export, thumbnail and report."""
    change = MaskChange(
        crop=_numbers(crop, 4, _BOX) if crop else None,
        covers=[_numbers(box, 4, _BOX) for box in cover or []],
        is_whole=whole,
        clear=clear,
        size=_numbers(size, 2, "WIDTHxHEIGHT") if size else None,
        take=take,
    )
    name, stored = change_mask(opened(study), view, change)
    changed = opened(study)
    if preview:
        preview.write_bytes(preview_png(changed, name, change))
    if as_json:
        print_json(stored and stored.model_dump())
    elif stored and stored.is_empty:
        print(f"{name} is shown whole.")
    elif stored:
        covers = "; ".join(map(str, stored.covers)) or "none"
        print(f"{name}, in {stored.size[0]}x{stored.size[1]}: crop {stored.crop or 'none'}, covers {covers}.")
    for ((width, height), *_), takes in unchecked_takes(changed, name).items():
        say(
            f"Takes of {width}x{height} pixels in which {name} is left out, for lack of a mask: {len(takes)}. "
            f"Run `rig mask {name} --take {takes[0].manifest.folder}` with --cover, --crop or --whole."
        )


def _numbers(text: str, count: int, form: str) -> list[int]:
    parts = text.lower().replace("x", " ").replace(",", " ").replace(":", " ").split()
    if len(parts) != count or not all(part.isdecimal() for part in parts):
        raise InputError(f"{text!r} cannot be read. Write {form}, in whole pixels.")
    return list(map(int, parts))
