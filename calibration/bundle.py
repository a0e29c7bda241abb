"""One robust adjustment of lenses, poses, time offsets and a rigid board.

Levenberg-Marquardt with Cauchy weights. The board's poses are removed by a Schur complement, which leaves
sixteen unknowns per camera however long the recording is.
"""

from dataclasses import dataclass, replace

import numpy as np

from calibration import Array, seen
from calibration.cameras import pixel_derivatives, to_pixels
from calibration.views import Views

LENS, POSE, OFFSET, PER_CAMERA = slice(0, 9), slice(9, 15), 15, 16
TANGENTIAL = slice(6, 8)
# Uncertain timing blurs a corner by its speed times this.
_TIMING_S = 0.005
# A corner that misses by this many times its noise counts half.
_CAUCHY = 3.0


@dataclass(frozen=True)
class State:
    lenses: Array
    camera_poses: Array
    offsets_s: Array
    board_poses: Array


@dataclass(frozen=True)
class Problem:
    views: Views
    corners_mm: Array
    sizes: Array
    # Where each lens is expected to have its centre.
    centres_px: Array
    # Which of each camera's unknowns may change.
    is_free: Array
    is_wide: bool = False

    def of(self, which: Array) -> Problem:
        return replace(self, views=self.views[which])

    def local_points(self, state: State) -> Array:
        poses = state.camera_poses[self.views.camera] @ state.board_poses[self.views.instant]
        return np.asarray(self.corners_mm @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3])

    def residuals(self, state: State) -> Array:
        """In pixels."""
        pixels = to_pixels(state.lenses[self.views.camera, None], self.local_points(state), self.is_wide)
        return np.asarray(pixels - self.views.corners_at_instants(state.offsets_s))


def adjust(problem: Problem, state: State, steps: int = 60, boards_only: bool = False) -> State:
    damping = 1e-4
    for _ in range(steps):
        residuals = problem.residuals(state)
        noise_px = _noise_px(problem, state, residuals)
        cost, system = _cost(problem, state, noise_px), _NormalEquations(problem, state, residuals, noise_px)
        while not (new_cost := _cost(problem, trial := system.step(damping, boards_only), noise_px)) <= cost:
            if (damping := damping * 10) > 1e6:
                return state
        state, damping = trial, max(damping / 10, 1e-9)
        if cost - new_cost < 1e-4 * cost:
            break
    return state


def _noise_px(problem: Problem, state: State, residuals: Array) -> Array:
    views = problem.views
    typical_px = max(0.02, float(np.median(np.linalg.norm(residuals[seen(residuals)], axis=-1))))
    speeds = np.linalg.norm(views.velocities, axis=-1)
    lags_s = np.abs(views.early_s - state.offsets_s[views.camera])[:, None]
    blur_px = np.minimum(speeds * (_TIMING_S + 0.1 * lags_s), 5 * typical_px)
    # A lone glimpse has no speed by which to move it to its instant. Its corners miss together, so they count as one.
    drift_px = lags_s * np.nanmean(np.append(speeds, 0)) * np.sqrt(seen(views.corners).sum(axis=1, keepdims=True))
    return np.asarray(np.hypot(typical_px, np.where(np.isnan(speeds), drift_px, blur_px)))


def _priors(problem: Problem, state: State) -> tuple[Array, Array]:
    """What real lenses are like, which holds the terms that the views say little about. Rows and their misses."""
    count, width = len(state.lenses), problem.sizes.max(axis=1)
    rows = np.zeros((count, 8, PER_CAMERA))
    rows[:, 0, 0], rows[:, 0, 1] = 1 / (0.005 * width), -1 / (0.005 * width)
    rows[:, 1, 2] = rows[:, 2, 3] = 1 / (0.03 * width)
    for row, spread in enumerate((1.0, 0.5, 0.005, 0.005, 0.5), start=3):
        rows[:, row, row + 1] = 1 / spread
    usual = np.zeros((count, 9))
    usual[:, 2:4] = problem.centres_px
    return rows, np.einsum("crp,cp->cr", rows[..., LENS], state.lenses - usual)


def _cost(problem: Problem, state: State, noise_px: Array) -> float:
    squares = (problem.residuals(state) ** 2).sum(axis=-1) / noise_px**2
    return float(np.nansum(_CAUCHY**2 * np.log1p(squares / _CAUCHY**2)) + (_priors(problem, state)[1] ** 2).sum())


class _NormalEquations:
    def __init__(self, problem: Problem, state: State, residuals: Array, noise_px: Array) -> None:
        views, self._state = problem.views, state
        cameras, instants = len(state.lenses), len(state.board_poses)
        local = problem.local_points(state)
        by_lens, by_point = pixel_derivatives(state.lenses[views.camera, None], local, problem.is_wide)
        by_board_point = (
            by_point @ (state.camera_poses[views.camera] @ state.board_poses[views.instant])[:, None, :3, :3]
        )
        jacobian = np.concatenate(
            [
                by_lens,
                np.cross(local[:, :, None], by_point),
                by_point,
                np.nan_to_num(views.velocities)[..., None],
                np.cross(problem.corners_mm[None, :, None], by_board_point),
                by_board_point,
                np.nan_to_num(residuals)[..., None],
            ],
            axis=-1,
        )
        weights = np.nan_to_num(1 / (noise_px**2 + (residuals**2).sum(axis=-1) / _CAUCHY**2))
        rows = (jacobian * np.sqrt(weights)[..., None, None]).reshape(len(local), -1, jacobian.shape[-1])
        products = rows.transpose(0, 2, 1) @ rows
        own, board = slice(0, PER_CAMERA), slice(PER_CAMERA, -1)

        prior_rows, prior_misses = _priors(problem, state)
        blocks = prior_rows.transpose(0, 2, 1) @ prior_rows
        gradients = np.einsum("crp,cr->cp", prior_rows, prior_misses)
        np.add.at(blocks, views.camera, products[:, own, own])
        np.add.at(gradients, views.camera, products[:, own, -1])
        self._cameras = np.einsum("cd,cpq->cpdq", np.eye(cameras), blocks).reshape(cameras * PER_CAMERA, -1)
        self._camera_gradient = gradients.ravel()
        self._boards, self._board_gradients = np.zeros((instants, 6, 6)), np.zeros((instants, 6))
        np.add.at(self._boards, views.instant, products[:, board, board])
        np.add.at(self._board_gradients, views.instant, products[:, board, -1])
        coupling = np.zeros((instants, cameras, PER_CAMERA, 6))
        coupling[views.instant, views.camera] = products[:, own, board]
        self._coupling = coupling.reshape(instants, -1, 6)

        self._free = np.flatnonzero(problem.is_free)

    def step(self, damping: float, boards_only: bool) -> State:
        inverses = np.linalg.inv(self._boards * (1 + damping * np.eye(6)) + 1e-9 * np.eye(6))
        change = np.zeros(len(self._camera_gradient))
        if not boards_only:
            passed_on = self._coupling @ inverses
            reduced = self._cameras + np.diag(damping * self._cameras.diagonal() + 1e-6)
            reduced -= np.tensordot(passed_on, self._coupling, ((0, 2), (0, 2)))
            gradient = self._camera_gradient - np.einsum("ipq,iq->p", passed_on, self._board_gradients)
            change[self._free] = -np.linalg.solve(reduced[np.ix_(self._free, self._free)], gradient[self._free])
        board_change = -np.einsum("ipq,iq->ip", inverses, self._board_gradients + change @ self._coupling)
        state, by_camera = self._state, change.reshape(-1, PER_CAMERA)
        return State(
            lenses=state.lenses + by_camera[:, LENS],
            camera_poses=_motions(by_camera[:, POSE]) @ state.camera_poses,
            offsets_s=state.offsets_s + by_camera[:, OFFSET],
            board_poses=state.board_poses @ _motions(board_change),
        )


def _motions(steps: Array) -> Array:
    """From rows of a rotation vector and a shift to 4x4 matrices, by Cayley's formula."""
    half_skew, motions = np.cross(np.eye(3), steps[:, None, :3]) / 2, np.tile(np.eye(4), (len(steps), 1, 1))
    motions[:, :3, :3], motions[:, :3, 3] = np.linalg.solve(np.eye(3) - half_skew, np.eye(3) + half_skew), steps[:, 3:]
    return motions
