"""One participant's consent and takes, and the ways to put either right."""

from dataclasses import replace

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import DataTable, Static

from rig.daemon.views import ParticipantView, Snapshot
from rig.study.manifest import UNDECIDED, Manifest
from rig.tui import journeys, words
from rig.tui.dialogs import Form, reason_form
from rig.tui.screens.base import RigScreen, action
from rig.tui.widgets.questions import Question

_STANDINGS = {"declined": "Does not agree to be filmed", "stopped": "Has withdrawn from further recording"}


class ParticipantScreen(RigScreen):
    HELP = (
        "Accept makes the chosen take the one that counts for its trial. Move refiles it under another participant "
        "or trial. Again records a trial once more, or one that was skipped. All of it is logged, and only erasure, "
        "under Withdraw, deletes anything."
    )
    AUTO_FOCUS = "DataTable"
    BINDINGS = [
        Binding("a", "decide('accept')", "Accept"),
        Binding("r", "decide('reject')", "Reject"),
        Binding("m", "move", "Move"),
        Binding("g", "again", "Record again"),
        Binding("c", "consent", "Consent"),
        Binding("w", "withdraw", "Withdraw"),
        Binding("escape", "dismiss", show=False),
    ]

    def __init__(self, participant: str) -> None:
        super().__init__()
        self._pseudonym = participant
        self._view: ParticipantView | None = None

    def compose_body(self) -> ComposeResult:
        yield Static(id="title", classes="heading")
        yield Static(id="consent-state")
        yield DataTable(cursor_type="row", zebra_stripes=True)

    def show(self, snapshot: Snapshot) -> None:
        self.reload_on_change(snapshot.revision, self._load)
        self.offer("Back to the study", self.go_back)

    @property
    def _selected(self) -> Manifest | None:
        takes = self._view.takes if self._view else []
        return takes[min(self.query_one(DataTable).cursor_row, len(takes) - 1)] if takes else None

    @property
    def take_id(self) -> str | None:
        return self._selected.take_id if self._selected else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("decide", "move"):
            return self._selected is not None
        return bool(self._view and not self._view.erasure) if action in ("again", "consent", "withdraw") else True

    async def _load(self) -> None:
        view = self._view = ParticipantView.model_validate(
            await self.rig.ask("participant", participant=self._pseudonym)
        )
        labels = {covariate.id: covariate.label for covariate in self.rig.protocol.covariates}
        covariates = (f"{labels.get(name, name)}: {answer}" for name, answer in view.participant.covariates.items())
        self.put("title", words.text(" · ".join([view.participant.id, view.participant.group, *covariates])))
        history = [
            words.muted(
                f"{event.entered_utc.astimezone():%Y-%m-%d %H:%M}  {event.kind}"
                f"{f' signed on {event.signed_on}' if event.signed_on else ''}, "
                f"form version {event.form_version} ({event.form_sha256[:8]}), taken by {event.taken_by}"
            )
            for event in view.events[-3:]
        ]
        standing = words.signed(
            view.consent,
            _STANDINGS.get(view.consent, f"Consent {view.consent}")
            + f". Allowed: {', '.join(view.granted) or 'nothing'}",
        )
        skips = [words.muted(f"Skipped {skip.task} {skip.run}: {skip.reason}") for skip in view.participant.skips[-4:]]
        self.put(
            "consent-state",
            words.text(view.erasure.summary(True)) if view.erasure else words.lines([standing, *history, *skips]),
        )
        table, row = self.query_one(DataTable), self.query_one(DataTable).cursor_row
        table.display = bool(view.takes)
        rows = [[Text(cell) for cell in _cells(take)] for take in view.takes]
        table.clear(columns=True)
        # Left to itself, the table may draw a row before it widens the columns, and keep it cropped.
        for place, label in enumerate(("Task", "Repetition", "Take", "Status", "Sync", "Reason")):
            table.add_column(label, width=max([len(label), *(cells[place].cell_len for cells in rows)]))
        table.add_rows(rows)
        table.move_cursor(row=row)
        self.refresh_bindings()

    def _trial_question(self, answer: str = "") -> Question:
        trials = self._view.trials if self._view else []
        return Question(
            "trial",
            "Trial",
            {
                f"{trial.task} {trial.run}": f"{trial.task} {trial.run}" + " (skipped)" * (trial.state == "skipped")
                for trial in trials
            },
            answer,
        )

    @action
    async def action_decide(self, decision: str) -> None:
        if take := self._selected:
            text = "Any other accepted take of this trial is rejected." if decision == "accept" else "The take is kept."
            title = f"{decision.title()} take {take.take} of {take.task} {take.run}"
            if answers := await self.app.push_screen_wait(reason_form(title, text, decision.title())):
                await self.rig.command(decision, take=take.take_id, reason=answers["reason"])

    @action
    async def action_move(self) -> None:
        if take := self._selected:
            trial = self._trial_question(f"{take.task} {take.run}")
            if take.is_practice:
                trial = replace(trial, options=trial.options | {trial.answer: "practice"})
            questions = [
                Question("participant", "Participant", answer=take.participant),
                trial,
                Question("reason", "Reason"),
            ]
            text = "Say whose take it really is, and of which trial. They must have given consent."

            async def move(answers: dict[str, str]) -> None:
                task, run = answers.pop("trial").split()
                moved = await self.rig.command("move", take=take.take_id, task=task, run=int(run), **answers)
                state = "Accept or reject it there." if moved["status"] in UNDECIDED else f"It is {moved['status']}."
                self.rig.tell(f"It is now {moved['participant']}'s take {moved['take']} of {task} {run}. {state}")

            await self.rig.submit(Form("Move this take", text, questions, "Move"), move)

    @action
    async def action_again(self) -> None:
        form = Form("Record a trial again", "Earlier takes are kept.", [self._trial_question()], "Go on")
        if (answers := await self.app.push_screen_wait(form)) and self._view:
            trial = next(trial for trial in self._view.trials if f"{trial.task} {trial.run}" == answers["trial"])
            await journeys.open_session(self.rig, self._pseudonym, trial)

    @action
    async def action_consent(self) -> None:
        await journeys.take_consent(self.rig, self._pseudonym)

    @action
    async def action_withdraw(self) -> None:
        if self._view:
            await journeys.withdraw(self.rig, self._view)


def _cells(take: Manifest) -> list[str]:
    passed = sum(stream.sync.verdict in ("pass", "unchecked") for stream in take.streams)
    status = f"{'✓ ' * (take.status == 'accepted')}{take.status}{', flagged' * take.flagged}"
    reason = take.reason or next(iter(take.complaints), "")
    return [
        take.task,
        "practice" if take.is_practice else str(take.run),
        str(take.take),
        status,
        f"{passed}/{len(take.streams)}",
        reason,
    ]
