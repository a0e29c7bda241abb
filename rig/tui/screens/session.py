"""What the screens of an open session share."""

from textual.binding import Binding
from textual.content import Content

from rig.capture.states import Phase
from rig.daemon.views import SessionView
from rig.tui import words
from rig.tui.screens.base import RigScreen


class SessionScreen(RigScreen):
    AUTO_FOCUS = ""
    BINDINGS = [Binding("e", "end_session", "End"), Binding("escape", "overview", "Study")]

    @property
    def is_idle(self) -> bool:
        return self.rig.snapshot.phase == Phase.IDLE

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.is_idle if action in ("end_session", "overview") else True

    def action_overview(self) -> None:
        self.rig.leave_session()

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
