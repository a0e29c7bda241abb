"""What the screens of an open session share."""

from textual.binding import Binding
from textual.content import Content

from rig.daemon.views import SessionView
from rig.tui import words
from rig.tui.screens.base import RigScreen, action
from rig.tui.screens.calibration import CalibrationScreen


class SessionScreen(RigScreen):
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("e", "end_session", "End"),
        Binding("b", "refit", "Refit"),
        Binding("escape", "overview", "Study"),
    ]

    @property
    def _has_moved_camera(self) -> bool:
        snapshot = self.rig.snapshot
        review, current = snapshot.session and snapshot.session.review, snapshot.calibration.current
        if review and current and review.warnings and review.calibration_id == current.id:
            return True
        return any(check.subject in ("pose", "calibration") and check.level != "ok" for check in snapshot.checks)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "refit":
            return self.is_idle and self._has_moved_camera
        return self.is_idle if action in ("end_session", "overview") else True

    def action_refit(self) -> None:
        self.app.push_screen(CalibrationScreen(has_moved_camera=True))

    def action_overview(self) -> None:
        self.rig.leave_session()

    @action
    async def action_collect(self) -> None:
        await self.rig.command("collect")

    def action_end_session(self) -> None:
        self.rig.detour_to("close")


def trial_list(session: SessionView, most: int | None = None) -> Content:
    """If there are more than `most`, those around the one that is due."""
    due, trials = session.next_trial, session.trials
    if most and due:
        first = max(0, min(trials.index(due) - most // 2, len(trials) - most))
        trials = trials[first : first + most]
    return words.columns(
        [
            [
                words.signed(
                    "current" if trial == due else "warning" if trial.is_flagged else trial.state, trial.title
                ),
                words.muted("" if trial.state == "to do" else trial.state + ", flagged" * trial.is_flagged),
            ]
            for trial in trials
        ]
    )
