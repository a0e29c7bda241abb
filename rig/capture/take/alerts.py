"""What the operator should know, while a take is rolling, about the trigger box and the time limit."""

from collections.abc import Iterator

from rig.checks import Check, finding
from rig.study.manifest import BOX, HOST

_NOTICE_S = 120.0


def box_alerts(problem: str | None, has_restarted: bool) -> Iterator[Check]:
    if problem:
        yield finding(BOX, "link", "failure", f"{problem} Without it, sync is only coarse.")
    elif has_restarted:
        yield finding(BOX, "reset", "warning", "It restarted, and works again. Check its cable.")


def time_alerts(filmed_s: float, left_s: float) -> Iterator[Check]:
    if left_s < min(_NOTICE_S, filmed_s):
        yield finding(HOST, "time", "warning", f"The take reaches the protocol's limit, and stops, in {left_s:.0f} s.")


def measuring_clocks_alert(left_s: float) -> Check:
    text = f"The trial is over. Keep the LED clear for {left_s:.0f} s more, while the cameras' clocks are measured."
    return finding(HOST, "clocks", "warning", text)
