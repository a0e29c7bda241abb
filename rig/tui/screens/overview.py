"""The study: how far each group has come, who needs attention, and the way to anyone."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import DataTable, Input, Static

from rig.daemon.views import ParticipantRow, Snapshot, StudyView
from rig.tui import journeys, words
from rig.tui.dialogs import Form
from rig.tui.screens.base import RigScreen, action
from rig.tui.screens.calibration import CalibrationScreen
from rig.tui.screens.participant import ParticipantScreen
from rig.tui.widgets.questions import Question

_NEW = "new"


class OverviewScreen(RigScreen):
    HELP = (
        "Everyone in the study. Enter on the first row enrols a new participant; on any other row it carries on "
        "where that participant stopped. Details has their takes, consent and withdrawal."
    )
    AUTO_FOCUS = "DataTable"
    BINDINGS = [
        Binding("n", "enrol", "New"),
        Binding("slash", "search", "Search"),
        Binding("d", "details", "Details"),
        Binding("c", "cards", "Cards"),
        Binding("b", "calibrate", "Calibrate"),
        Binding("o", "operator", "Operator"),
        Binding("down", "leave_search", show=False),
        Binding("escape", "clear_search", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._study: StudyView | None = None
        self._rows: list[ParticipantRow] = []

    def compose_body(self) -> ComposeResult:
        yield Static(words.text(self.rig.protocol.title), classes="heading")
        yield Static(id="groups")
        yield Static(id="attention")
        yield Input(
            placeholder="/  Search by pseudonym, your own id, group, or what needs attention",
            compact=True,
            max_length=80,
        )
        table: DataTable[Text] = DataTable(cursor_type="row", zebra_stripes=True)
        for label, width in (
            ("Pseudonym", 9),
            ("Group", None),
            ("Consent", 9),
            ("Trials", None),
            ("Last take", 10),
            ("Attention", None),
        ):
            table.add_column(label, width=width)
        yield table

    def show(self, snapshot: Snapshot) -> None:
        self.reload_on_change((snapshot.step, snapshot.revision), self._load)
        row = self._selected
        if not self.is_idle:
            self.offer_to_wait()
        elif row is None and self.query_one(Input).value and not self._rows:
            self.offer("Nobody matches. Clear the search", self.action_clear_search)
        elif row is None:
            self.offer("Enrol a new participant", self.action_enrol)
        elif row.has_more_to_do:
            self.offer(f"Carry on with {row.id}", self.action_resume)
        else:
            self.offer(f"Open {row.id}", self.action_details)

    @property
    def _selected(self) -> ParticipantRow | None:
        place = self.query_one(DataTable).cursor_row - 1
        return self._rows[place] if 0 <= place < len(self._rows) else None

    async def _load(self) -> None:
        before, study = self._study, StudyView.model_validate(await self.rig.ask("overview"))
        self._study = study
        groups = [
            [
                words.text(group.label),
                *([words.bar(group.finished / group.target, 20)] if group.target else []),
                words.text(
                    f"{group.finished}{f' of {group.target}' * bool(group.target)} finished, {group.enrolled} enrolled"
                ),
            ]
            for group in study.groups
        ]
        self.put("groups", words.columns(groups))
        needs = {
            f"Participants who need attention: {sum(bool(row.attention) for row in study.participants)}": any(
                row.attention for row in study.participants
            ),
            f"Clips not collected yet: {study.clips_to_collect} (press c)": study.clips_to_collect,
            f"Cards still to import: {journeys.owed_cards(study)} (press c)": study.cards_owed,
            f"Takes in no backup: {study.takes_without_backup} (press c)": study.takes_without_backup,
            **{
                f"The backup {path} still has what {', '.join(participants)} withdrew (press c)": True
                for path, participants in study.backups_owed.items()
            },
            "The consent form is still the template, so nobody can be recorded": study.has_template_form
            and not self.rig.snapshot.simulated,
            **dict.fromkeys(study.damage[:2], True),
        }
        found = [words.signed("warning", need) for need, applies in needs.items() if applies]
        self.put("attention", words.lines(found) if found else words.signed("ok", "Nothing needs attention"))
        if before is None or before.participants != study.participants:
            self._fill_table(keep=self._selected.id if self._selected else self.rig.last_participant)

    def _fill_table(self, keep: str | None) -> None:
        table, terms = self.query_one(DataTable), self.query_one(Input).value.casefold().split()
        rows = self._study.participants[::-1] if self._study else []
        self._rows = [row for row in rows if all(term in _searched(row) for term in terms)]
        table.clear()
        table.add_row(Text("+ New", "bold"), key=_NEW)
        table.add_rows([Text(cell) for cell in _cells(row)] for row in self._rows)
        ids = [row.id for row in self._rows]
        table.move_cursor(row=ids.index(keep) + 1 if keep in ids else int(bool(terms and ids)))
        self.update_all()

    def on_input_changed(self) -> None:
        self._fill_table(keep=None)

    def on_data_table_row_highlighted(self) -> None:
        self.update_all()

    def action_search(self) -> None:
        self.query_one(Input).focus()

    def action_clear_search(self) -> None:
        self.query_one(Input).clear()
        self.action_leave_search()

    def action_leave_search(self) -> None:
        self.query_one(DataTable).focus()

    def action_calibrate(self) -> None:
        self.app.push_screen(CalibrationScreen())

    def action_details(self) -> None:
        if self._selected:
            self.app.push_screen(ParticipantScreen(self._selected.id))

    @action
    async def action_enrol(self) -> None:
        await journeys.enrol(self.rig)

    @action
    async def action_resume(self) -> None:
        if self._selected:
            await journeys.resume(self.rig, self._selected.id)

    @action
    async def action_cards(self) -> None:
        await journeys.tend_cards(self.rig)

    @action
    async def action_operator(self) -> None:
        question = Question("name", "Name or initials", answer=self.rig.link.operator)
        if answers := await self.app.push_screen_wait(
            Form("Who is operating?", "For the audit log and consent records.", [question], "Save")
        ):
            self.rig.link.operator = answers["name"]
            self.update_all()


def _cells(row: ParticipantRow) -> list[str]:
    trials = f"{row.trials_done}/{row.trials}{' ✓' * (row.trials_done == row.trials)}"
    trials += f" {row.trials_skipped} skipped" * bool(row.trials_skipped)
    return [row.id, row.group, row.consent, trials, row.last_visit, row.attention and f"! {row.attention}"]


def _searched(row: ParticipantRow) -> str:
    return " ".join([*_cells(row), row.external_id or ""]).casefold()
