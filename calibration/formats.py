"""Calibrations as other programs read them, each in its own units."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import tomlkit

from calibration import CalibrationError
from calibration.cameras import Camera

ANIPOSE_FILE = "calibration.toml"
_NOT_FOR_POSE2SIM = """\
# There are no cameras here, because Pose2Sim would take these fisheye lenses for ordinary ones.
# Calibrate without --wide-angle for it, or use Anipose.
"""


def exports(cameras: Sequence[Camera], metadata: Mapping[str, object]) -> dict[str, str]:
    """Text by relative path. Pose2Sim takes the newest TOML in a folder, so each program gets a folder."""
    # Anipose sorts these names as text.
    anipose = {
        f"cam_{number:0{len(str(len(cameras) - 1))}}": _table(camera, 1) for number, camera in enumerate(cameras)
    }
    pose2sim = {f"cam_{camera.name}": _table(camera, 1e-3) for camera in cameras}
    caliscope = {
        str(number): {"cam_id": number, "rotation_count": 0} | _table(camera, 1e-3, is_named=False)
        for number, camera in enumerate(cameras)
    }
    fields = {camera.name: list(camera.field_px) for camera in cameras if camera.field_px}
    return {
        ANIPOSE_FILE: tomlkit.dumps(
            anipose | {"metadata": {"unit": "mm", **metadata, **({"fields_px": fields} if fields else {})}}
        ),
        "pose2sim/Calib.toml": _NOT_FOR_POSE2SIM
        if any(camera.is_wide for camera in cameras)
        else tomlkit.dumps(pose2sim | {"metadata": {"adjusted": False, "error": 0.0}}),
        "caliscope/camera_array.toml": tomlkit.dumps({"cameras": caliscope}),
        **{f"opencv/{camera.name}.yml": _opencv_yaml(camera) for camera in cameras},
        "colmap/cameras.txt": "".join(_colmap_camera(*pair) for pair in enumerate(cameras, start=1)),
        "colmap/images.txt": "".join(_colmap_image(*pair) for pair in enumerate(cameras, start=1)),
        "colmap/points3D.txt": "",
    }


def read_cameras(path: Path | str) -> list[Camera]:
    """From Anipose's format, in the file's own unit."""
    try:
        tables = tomllib.loads(Path(path).read_text("utf-8-sig"))
        fields = {name: tuple(field) for name, field in tables.pop("metadata", {}).get("fields_px", {}).items()}
        return [_camera(table, fields.get(table["name"])) for _, table in sorted(tables.items())]
    except (OSError, ValueError, KeyError, TypeError, cv2.error) as error:
        raise CalibrationError(f"{path} is no calibration in Anipose's format ({error}). Check the path.") from error


def _camera(table: Mapping[str, list[float]], field_px: tuple[float, float, float] | None) -> Camera:
    matrix, (width, height), terms = np.reshape(table["matrix"], (3, 3)), table["size"], table["distortions"]
    if is_wide := bool(table.get("fisheye")):
        if any(terms[3:]):
            raise ValueError("its fisheye lens has a fourth term")
        terms = [*terms[:2], 0, 0, terms[2]]
    lens = np.array([matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2], *[*terms, 0][:5]], float)
    rotation, translation = cv2.Rodrigues(np.array(table["rotation"], float))[0], np.array(table["translation"], float)
    return Camera(str(table["name"]), (int(width), int(height)), lens, rotation, translation, is_wide, field_px)


def _table(camera: Camera, units_per_mm: float, is_named: bool = True) -> dict[str, object]:
    return {
        **({"name": camera.name} if is_named else {}),
        "size": list(camera.size),
        "matrix": camera.matrix.tolist(),
        "distortions": camera.distortion.tolist(),
        "rotation": camera.rotation_vector.tolist(),
        "translation": (camera.translation_mm * units_per_mm).tolist(),
        "fisheye": camera.is_wide,
    }


def _opencv_yaml(camera: Camera) -> str:
    storage = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_width", camera.size[0])
    storage.write("image_height", camera.size[1])
    storage.write("camera_matrix", camera.matrix)
    storage.write("distortion_coefficients", camera.distortion.reshape(-1, 1))
    storage.write("fisheye_model", int(camera.is_wide))
    storage.write("R", np.ascontiguousarray(camera.rotation))
    storage.write("T", camera.translation_mm.reshape(-1, 1).copy())
    return storage.releaseAndGetString()


def _colmap_camera(number: int, camera: Camera) -> str:
    pinhole = camera.lens[:4] + np.array([0, 0, 0.5, 0.5])  # Its first pixel's centre is at 0.5.
    model, unused = ("OPENCV_FISHEYE", []) if camera.is_wide else ("FULL_OPENCV", [0, 0, 0])
    return (
        " ".join(map(str, [number, model, *camera.size, *pinhole.tolist(), *camera.distortion.tolist(), *unused]))
        + "\n"
    )


def _colmap_image(number: int, camera: Camera) -> str:
    half_angle = np.linalg.norm(camera.rotation_vector) / 2
    quaternion = [float(np.cos(half_angle)), *(camera.rotation_vector * np.sinc(half_angle / np.pi) / 2).tolist()]
    name = "_".join(camera.name.split())
    return " ".join(map(str, [number, *quaternion, *camera.translation_mm.tolist(), number, name])) + "\n\n"
