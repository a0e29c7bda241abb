"""Commands that keep a study safe."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rig.cli.common import (
    JsonOption,
    OperatorOption,
    RigOption,
    RunOption,
    StudyOption,
    TaskOption,
    client_for,
    daemon_for,
    on_records,
    print_checks,
    print_json,
    print_table,
    say,
    show_progress,
)
from rig.errors import InputError, RefusedError
from rig.study.home import find_study
lazy from rig.daemon.offline import import_clips
lazy from rig.doctor import examine, write_bundle
lazy from rig.schemas import write_schemas
lazy from rig.study import verify as verification
lazy from rig.study.backup import back_up, forget_backup


def verify(
    path: Annotated[Path, typer.Argument(help="A take, a session, a study or an export.")],
    accept: Annotated[
        bool, typer.Option("--accept", help="First take the study's records as right, as after restoring some.")
    ] = False,
    operator: OperatorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check hashes, files, formats and frame counts."""
    if accept:
        say(f"Accepted as they are: {', '.join(on_records(path, operator, 'accept-records')) or 'no records'}.")
    report = verification.verify(path)
    if as_json:
        print_json({"ok": not report.problems, **asdict(report)})
    else:
        for line in [
            *(f"{folder}: incomplete, as its manifest says." for folder in report.incomplete),
            *report.problems,
        ]:
            print(line)
        print(f"Takes checked: {report.takes}. Incomplete: {len(report.incomplete)}. Problems: {len(report.problems)}.")
    raise typer.Exit(bool(report.problems))


def backup(
    destination: Annotated[Path, typer.Argument(metavar="DEST")],
    quick: Annotated[bool, typer.Option("--quick", help="Do not read the videos that were copied earlier.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Only record that this backup was destroyed.")] = False,
    study: StudyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make, update or mend a verified copy of the study. Erasures are carried over."""
    if forget:
        forget_backup(find_study(study), destination)
        return
    report = back_up(find_study(study), destination, None if as_json else say, quick)
    if as_json:
        print_json({"ok": not report.problems, **asdict(report)})
    else:
        for line in [
            *(f"{folder}: still being recorded, so not copied." for folder in report.skipped),
            *report.problems,
        ]:
            print(line)
        print(
            f"Files copied: {report.copied} ({report.copied_bytes / 1e6:.0f} MB). Up to date: "
            f"{report.unchanged}. Removed: {len(report.removed)}."
        )
    raise typer.Exit(bool(report.problems))


def clear_cards(
    without_backup: Annotated[bool, typer.Option("--without-backup", help="Also clips that no backup holds.")] = False,
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Delete this study's clips from the cards, once a backup holds them and a second read has matched our copy."""
    with daemon_for(study, operator) as client:
        before = client.call("overview")["clips_to_clear"]
        client.run_job("clear-cards", show_progress, without_backup=without_backup)
        left = client.call("overview")["clips_to_clear"]
    say(f"Clips deleted from the cards: {before - left}.")
    if left:
        raise RefusedError(f"Clips that stay, since no backup holds them: {left}. Run `rig backup`, and clear again.")


def forget_cards(
    camera: Annotated[str, typer.Argument()], study: StudyOption = None, operator: OperatorOption = None
) -> None:
    """Record that a camera's cards were formatted or destroyed, so that no erasure waits for them."""
    on_records(study, operator, "forget-cards", camera=camera)


def import_card(
    sources: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="A mounted card, a folder, or a recording's files in order.")
    ],
    camera: Annotated[str | None, typer.Option(metavar="NAME", help="The camera that filmed it.")] = None,
    participant: Annotated[
        str | None, typer.Option(metavar="ID", help="It is a recording of theirs, made without the rig.")
    ] = None,
    task: TaskOption = None,
    run: RunOption = None,
    study: StudyOption = None,
    operator: OperatorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give the clips on a card to their takes, by flash code; or make a take of an older recording."""
    if absent := [source for source in sources if not source.exists()]:
        raise InputError(f"{absent[0]} does not exist. Check that the card is mounted.")
    with client_for(study, operator) as client:
        results = import_clips(
            client,
            show_progress,
            source=str(sources[0].resolve()),
            further_parts=[str(source.resolve()) for source in sources[1:]],
            camera=camera,
            participant=participant,
            task=task,
            run=run,
        )
    if as_json:
        print_json(results)
    else:
        print_table(
            ["clip", "outcome", ""], ([Path(one["clip"]).name, one["outcome"], one["detail"]] for one in results)
        )
    outcomes = {one["outcome"] for one in results}
    raise typer.Exit("refused" in outcomes or outcomes == {"no match"})


def doctor(
    study: StudyOption = None,
    rig: RigOption = None,
    bundle: Annotated[
        bool, typer.Option("--bundle", help="Also write a support archive, with no participant data.")
    ] = False,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where that archive goes.")] = Path("rig-support.zip"),
    as_json: JsonOption = False,
) -> None:
    """Check this computer and the devices, and say how to mend what is wrong."""
    try:
        root = find_study(study)
    except InputError:
        if study:
            raise
        root = None
    checks = examine(root, rig)
    if as_json:
        print_json([check.model_dump() for check in checks])
    else:
        print_checks(check.model_dump() for check in checks)
    if bundle:
        write_bundle(out, root, rig, checks)
        say(f"Wrote {out}.")
    raise typer.Exit(not bundle and any(check.level == "failure" for check in checks))


def schemas(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write the JSON Schema of every stored format."""
    write_schemas(folder)
