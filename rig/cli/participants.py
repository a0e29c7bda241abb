"""Commands on a study's people and sessions. None needs a daemon."""

from pathlib import Path
from typing import Annotated

import typer

from rig.cli.common import (
    JsonOption,
    OperatorOption,
    ParticipantArgument,
    ReasonOption,
    RunOption,
    StudyOption,
    TaskOption,
    client_for,
    comma_list,
    on_records,
    print_json,
    print_table,
    say,
)
from rig.errors import InputError, RigError
lazy from rig.daemon.offline import call_for_each
lazy from rig.study.enrolment_table import read_enrolments
lazy from rig.study.home import login_name
lazy from rig.study.protocol import Protocol, protocol_file
lazy from rig.study.records import Erasure, Withdrawal
lazy from rig.study.store import create_study


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    protocol: Annotated[
        str, typer.Option(metavar="NAME_OR_FILE", help="open-surgery, laparoscopy, or your own.")
    ] = "open-surgery",
    group_access: Annotated[bool, typer.Option("--group-access", help="Let the folder's Unix group in too.")] = False,
    operator: OperatorOption = None,
) -> None:
    """Make a new study."""
    create_study(folder, protocol_file(protocol), operator or login_name(), group_access)
    say(f"Made {folder}. Before the first participant, put your approved consent form into its protocol.toml.")


def overview(
    participant: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this participant's takes.")] = None,
    study: StudyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how far the study, or one participant, has come."""
    view = (
        on_records(study, None, "participant", participant=participant)
        if participant
        else on_records(study, None, "overview")
    )
    if as_json:
        print_json(view)
    elif participant:
        print(
            f"{view['participant']['id']}, {view['participant']['group']}. Consent: {view['consent']}. Allowed: "
            f"{', '.join(view['granted']) or 'no scope'}."
        )
        folder = "sub-{participant}/ses-{session:02}/task-{task}_run-{run:02}_take-{take:02}"
        print_table(
            ["take", "status", "reason"],
            ([folder.format(**take), take["status"], take["reason"] or ""] for take in view["takes"]),
        )
    else:
        print_table(
            ["group", "enrolled", "finished", "target"],
            ([one["id"], one["enrolled"], one["finished"], one["target"] or None] for one in view["groups"]),
        )
        print()
        rows = (
            [one["id"], one["group"], one["consent"], f"{one['trials_done']}/{one['trials']}", one["attention"]]
            for one in view["participants"]
        )
        print_table(["id", "group", "consent", "trials", "attention"], rows)
        for camera, takes in view["cards_owed"].items():
            print(f"The card of {camera} is still owed, for {takes} take{'s' * (takes > 1)}. Run `rig import` on it.")
        if view["takes_without_backup"]:
            print(f"Takes in no backup: {view['takes_without_backup']}. Run `rig backup`.")
        for path, participants in view["backups_owed"].items():
            print(f"The backup {path} still holds what {', '.join(participants)} withdrew or had erased. Update it.")
        for damage in view["damage"]:
            say(damage)


def enrol(
    group: Annotated[str | None, typer.Option(help="A group of the protocol.")] = None,
    covariate: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Repeat for each.")] = None,
    external_id: Annotated[str | None, typer.Option(help="Your own id for them. It finds them again.")] = None,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Enrol everyone in this CSV instead.")] = None,
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Enrol a participant, and print their pseudonym. Someone whose external id is known keeps theirs."""
    if table:
        if group or covariate or external_id:
            raise InputError("A table gives each person's id, group and covariates. Leave the other options out.")
        people = read_enrolments(table, Protocol.model_validate(on_records(study, operator, "protocol")))
        with client_for(study, operator) as client:
            enrolled = call_for_each(client, "enrol", people)
        print_table(["external id", "pseudonym"], ([person["external_id"], person["id"]] for person in enrolled))
        return
    if malformed := [pair for pair in covariate or [] if "=" not in pair]:
        raise InputError(f"The covariate {malformed[0]!r} has no value. Write NAME=VALUE.")
    covariates = dict(pair.split("=", 1) for pair in covariate or [])
    print(on_records(study, operator, "enrol", group=group, covariates=covariates, external_id=external_id)["id"])


def consent(
    participant: ParticipantArgument,
    grant: Annotated[
        list[str] | None, typer.Option(metavar="SCOPE[,SCOPE...]", help="Every other scope is a no.")
    ] = None,
    decline: Annotated[bool, typer.Option("--decline", help="A no to everything.")] = False,
    electronic: Annotated[bool, typer.Option("--electronic", help="It was not signed on paper.")] = False,
    language: Annotated[str | None, typer.Option(help="Of the form that they read. Default: the protocol's.")] = None,
    signed_on: Annotated[str | None, typer.Option(metavar="DATE", help="If that was before today.")] = None,
    form_number: Annotated[str | None, typer.Option(help="As printed on the paper form.")] = None,
    witness: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Record a participant's whole answer to the consent form."""
    if bool(scopes := comma_list(grant)) == decline:
        raise InputError("Give either --grant record[,SCOPE...] or --decline.")
    before = on_records(study, operator, "participant", participant=participant)["granted"]
    event = on_records(
        study,
        operator,
        "consent",
        participant=participant,
        grant=scopes,
        method="electronic" if electronic else "paper",
        signing={"language": language, "signed_on": signed_on, "form_number": form_number, "witness": witness},
    )
    granted = [scope for scope, is_granted in event["scopes"].items() if is_granted]
    say(f"Consent {event['id']} grants: {', '.join(granted) or 'nothing'}.")
    if dropped := [scope for scope in before if scope not in granted]:
        say(f"It no longer grants {', '.join(dropped)}. `rig withdraw` with those scopes lists the exports to recall.")


def withdraw(
    participant: ParticipantArgument,
    scope: Annotated[list[str] | None, typer.Option(metavar="SCOPE[,SCOPE...]", help="Withdraw only these.")] = None,
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Stop recording a participant, or drop some scopes. It deletes only withdrawn sound; see `erase`."""
    reply = on_records(study, operator, "withdraw", participant=participant, scopes=comma_list(scope))
    say(f"Withdrawn: {', '.join(comma_list(scope)) or 'further recording'}.")
    if reply:
        _report_withdrawal(Withdrawal.model_validate(reply), participant, study, operator)


def _report_withdrawal(withdrawal: Withdrawal, participant: str, study: Path | None, operator: str | None) -> None:
    if withdrawal.removes_sound:  # A daemon does that by itself, and this waits for it.
        takes = on_records(study, operator, "participant", participant=participant)["takes"]
        if left := sum(stream["audio"] for take in takes for stream in take["streams"]):
            raise RigError(f"The sound could not be removed from {left} videos. `rig verify` names them, and says why.")
    print(withdrawal.summary())


def erase(
    participant: ParticipantArgument,
    confirm: Annotated[
        str | None, typer.Option(metavar="ID", help="The pseudonym again. Without it, only a preview.")
    ] = None,
    study: StudyOption = None,
    operator: OperatorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete all of a participant's recordings, here and on the cards."""
    erasure = on_records(study, operator, "erase", participant=participant, confirm=confirm)
    if as_json:
        return print_json(erasure)
    is_done = on_records(study, operator, "participant", participant=participant)["erasure"] is not None
    print(Erasure.model_validate(erasure).summary(is_done))
    if not is_done:
        say(f"Nothing was deleted. To go ahead, add --confirm {erasure['participant']}.")
    return None


def start_session(participant: ParticipantArgument, study: StudyOption = None, operator: OperatorOption = None) -> None:
    """Open a session, or carry on with the participant's open one."""
    session = on_records(study, operator, "start-session", participant=participant)
    say(f"Session {session['number']} of {session['participant']} is open.")


def end_session(study: StudyOption = None, operator: OperatorOption = None) -> None:
    """End the open session. The participant can return another day."""
    on_records(study, operator, "end-session")
    say("The session has ended.")


def confirm(
    steps: Annotated[
        list[str], typer.Argument(metavar="STEP...", help="Briefing steps of the protocol, or `privacy`.")
    ],
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Tick checklist steps."""
    for step in comma_list(steps):
        on_records(study, operator, "confirm", step=step)


def override(
    device: Annotated[str, typer.Argument(help="A camera's name, endo, box or host.")],
    reason: ReasonOption = None,
    undo: Annotated[bool, typer.Option("--undo", help="Require the device again.")] = False,
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Record in this session although a device fails preflight."""
    on_records(study, operator, "override", device=device, reason=reason or "", undo=undo)


def skip(
    reason: ReasonOption = None,
    task: TaskOption = None,
    run: RunOption = None,
    study: StudyOption = None,
    operator: OperatorOption = None,
) -> None:
    """Skip the trial that is due, or a named one."""
    on_records(study, operator, "skip", reason=reason or "", task=task, run=run)
