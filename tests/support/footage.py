"""Seeded footage with a known answer. It shares no code with the engine or the simulator."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from rig.media.writer import Encoding, VideoWriter
from rig.sync.code import burst_code
from rig.sync.flashes import FlashLog
from rig.tables import format_table

NTSC_24, NTSC_30, NTSC_60 = (Fraction(rate * 1000, 1001) for rate in (24, 30, 60))
COLOURS = [(1, 0.12, 0.08), (0.1, 1, 0.15), (0.08, 0.15, 1), (1, 1, 1), (1, 0.6, 0.05)]


@dataclass(frozen=True)
class Shot:
    """One camera's view of a log. Frame numbers and times of faults are shares of the way between the bursts."""

    seed: int
    size: tuple[int, int] = (320, 240)
    rate: Fraction = Fraction(25)
    source_rate: Fraction | None = None
    exposure_s: float = 1 / 60
    closing_exposure_s: float | None = None
    drift_ppm: float = 0.0
    lead_s: float = 0.8
    tail_s: float = 0.6
    readout_s: float = 0.0
    led_gain: float = 0.8
    led_colour: tuple[float, float, float] = COLOURS[0]
    led_radius_px: float = 4.0
    reflection: bool = False
    room_light: bool = False
    sway_px: float = 0.0
    shift_px: tuple[float, float] = (0, 0)
    covered_s: tuple[float, float] | None = None
    lamp: bool = False
    noise: float = 2.0
    codec: str = "baseline"
    crf: int = 22
    stamps: str = "exact"
    first_pts_s: float = 0.0
    lost: int = 0
    ends_at: float | None = None
    slip_at: float | None = None
    # A CCD's streak, in light where 1 is white, and the share of a frame that its readout lasts.
    smear: float = 0.0
    ccd_readout_share: float = 0.9
    # The share of the last picture that noise reduction keeps, and the change in grey levels at which it gives up.
    persistence: float = 0.0
    persistence_limit_levels: float = np.inf
    # A mirror image of the LED on the other side of the picture, as bright as this share of it and this much later.
    mirror_gain: float = 0.0
    mirror_delay_s: float = 0.0
    # Mains flicker as a share of the room's light, at twice this frequency.
    flicker: float = 0.0
    mains_hz: float = 50.0
    # Odd rows are exposed half a frame after even ones.
    is_interlaced: bool = False
    # The file states a rate that is this many times the true one.
    stated_rate_share: float = 1.0


@dataclass(frozen=True)
class Truth:
    """The middle of each stored frame's exposure at the LED's row, and how much later each further row's is."""

    time_s: np.ndarray
    led_row_px: float
    s_per_row: float

    def errors_s(self, clip):
        row_px = self.led_row_px if clip.row_px is None else clip.row_px
        return clip.time_s - self.time_s - (row_px - self.led_row_px) * self.s_per_row


def make_log(seed, gap_s=6.0, own_code=False, bursts=2, states_s=(0.05, 0.11)):
    random = np.random.default_rng([seed, 1])
    times_s, start_s = [], random.uniform(100, 90_000)
    for number in range(bursts):
        states = np.array(burst_code(str(seed), number)) / 1e6 if own_code else random.uniform(*states_s, 49)
        times_s += list(start_s + np.concatenate([[0], np.cumsum(states)]))
        start_s = times_s[-1] + gap_s
    return FlashLog(np.array(times_s).round(6), np.arange(len(times_s)) % 2 == 0)


def ordinary_shot(seed, size=(320, 240)):
    random = np.random.default_rng([seed, 2])
    rate = [Fraction(25), NTSC_30, Fraction(30), Fraction(24)][random.integers(4)]
    return Shot(
        seed=seed,
        size=size,
        rate=rate,
        exposure_s=min(float(1 / rate), 1 / random.choice([30, 40, 50, 60, 100, 125, 180, 250])),
        drift_ppm=random.uniform(-80, 80),
        lead_s=random.uniform(0.3, 2.0),
        tail_s=random.uniform(0.3, 1.5),
        led_gain=random.uniform(0.4, 1.6),
        led_radius_px=random.uniform(2.5, 6) * (size[0] / 320) ** 0.5,
        lamp=random.random() < 0.25,
        noise=random.uniform(0.5, 3),
        crf=int(random.integers(18, 26)),
    )


def _covering(log, random, burst, share):
    edges = log.bursts[burst]
    length_s = edges.end_s - edges.start_s
    start_s = edges.start_s + random.uniform(0, 1 - share) * length_s
    return start_s, start_s + share * length_s


def _log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _pick(random, options):
    return options[random.integers(len(options))]


# Each kind changes an ordinary shot.
HEALTHY = {
    "ordinary": lambda shot, log, random: {},
    "short exposure": lambda shot, log, random: {"exposure_s": 1 / random.choice([500, 1000])},
    "dim": lambda shot, log, random: {"led_gain": random.uniform(0.1, 0.25), "smear": 0.0},
    "blown out": lambda shot, log, random: {"led_gain": random.uniform(5, 30)},
    "colour": lambda shot, log, random: {"led_colour": _pick(random, COLOURS[1:])},
    "fast": lambda shot, log, random: {
        "rate": _pick(random, [Fraction(50), NTSC_60, Fraction(60)]),
        "exposure_s": 1 / random.choice([60, 125, 500]),
    },
    "b-frames": lambda shot, log, random: {"codec": "b-frames", "readout_s": random.uniform(0.005, 0.03)},
    "mjpeg": lambda shot, log, random: {"codec": "mjpeg", "stamps": "rounded", "readout_s": 0.016},
    "edit list": lambda shot, log, random: {"first_pts_s": -3 / float(shot.rate), "codec": "b-frames"},
    "late stamps": lambda shot, log, random: {"stamps": "rounded", "first_pts_s": random.uniform(1, 50_000)},
    "jittered": lambda shot, log, random: {"stamps": "jittered"},
    "gaps": lambda shot, log, random: {"stamps": "gaps"},
    "variable rate": lambda shot, log, random: {"stamps": "variable", "exposure_s": min(shot.exposure_s, 0.02)},
    "reflection": lambda shot, log, random: {"reflection": True, "led_gain": random.uniform(0.06, 0.3), "smear": 0.0},
    "half covered": lambda shot, log, random: {
        "covered_s": _covering(log, random, random.integers(2), random.uniform(0.2, 0.5))
    },
    "long lead": lambda shot, log, random: {"lead_s": random.uniform(4, 15)},
    "shutter change": lambda shot, log, random: {
        "exposure_s": 1 / 40, "closing_exposure_s": 1 / random.choice([60, 120])
    },
    "moved between": lambda shot, log, random: {"shift_px": tuple(random.uniform(-30, 30, 2))},
    "moving": lambda shot, log, random: {"sway_px": random.uniform(4, 25)},
    "repeats": lambda shot, log, random: dict(
        zip(
            ("source_rate", "rate"),
            map(Fraction, _pick(random, [(25, 30), (50, 60), (25, 60)])),
            strict=True,
        ),
        exposure_s=min(shot.exposure_s, 1 / 60),
        stamps="rounded",
        codec=_pick(random, ["mjpeg", "baseline"]),
    ),
    "smear": lambda shot, log, random: {
        "smear": _log_uniform(random, 0.005, 0.4),
        "led_gain": _log_uniform(random, 10, 1000),
        "exposure_s": 1 / random.choice([60, 125, 250, 500]),
        "ccd_readout_share": random.uniform(0.5, 0.97) * random.choice([-1, 1]),
    },
    "dazzling": lambda shot, log, random: {"led_gain": _log_uniform(random, 30, 1000)},
    "noise reduction": lambda shot, log, random: {
        "persistence": random.uniform(0.1, 0.55), "persistence_limit_levels": random.choice([np.inf, 200, 50, 20])
    },
    "mirrored": lambda shot, log, random: {
        "mirror_gain": _log_uniform(random, 0.1, 1.5), "readout_s": random.choice([0, 0.01, 0.02, 0.03])
    },
    "on a monitor": lambda shot, log, random: {
        "mirror_gain": random.uniform(0.3, 1.5), "mirror_delay_s": random.uniform(0.06, 0.25)
    },
    "flicker": lambda shot, log, random: {
        "flicker": random.uniform(0.1, 0.5), "mains_hz": random.choice([50, 60]),
        "exposure_s": 1 / random.choice([250, 500, 1000]),
    },
    "interlaced": lambda shot, log, random: {"is_interlaced": True, "exposure_s": 1 / random.choice([60, 120, 500])},
    "slightly wrong rate": lambda shot, log, random: {
        "drift_ppm": random.choice([-1, 1]) * random.uniform(2000, 5000), "exposure_s": max(shot.exposure_s, 0.008)
    },
    "slow motion": lambda shot, log, random: {
        "rate": Fraction(120), "exposure_s": 1 / 200, "stated_rate_share": _pick(random, [0.2, 0.25, 0.5])
    },
    "lone repeat": lambda shot, log, random: {
        "source_rate": NTSC_60, "rate": Fraction(60), "exposure_s": 1 / 100, "slip_at": random.random()
    },
    "lone skip": lambda shot, log, random: {
        "source_rate": Fraction(60), "rate": NTSC_60, "exposure_s": 1 / 100, "slip_at": random.uniform(0.35, 0.65)
    },
}  # fmt: skip

# The change, and words that the reason must hold.
FAULTY = {
    "no LED": (lambda shot, log, random: {"led_gain": 0.0}, "LED not seen"),
    "closing hidden": (
        lambda shot, log, random: {"covered_s": (log.bursts[-1].start_s - 1, log.end_s + 9)},
        "Closing burst hidden",
    ),
    "opening hidden": (
        lambda shot, log, random: {"covered_s": (0, log.bursts[0].end_s + 1)},
        "Opening burst hidden",
    ),
    "one lost": (lambda shot, log, random: {"lost": 1, "slip_at": random.uniform(0.35, 0.65)}, "1 frame lost"),
    "three lost": (lambda shot, log, random: {"lost": 3, "slip_at": random.uniform(0.35, 0.65)}, "3 frames lost"),
    "one added": (lambda shot, log, random: {"lost": -1, "slip_at": random.uniform(0.35, 0.65)}, "1 frame added"),
    "lost in a burst": (lambda shot, log, random: {"lost": 1, "slip_at": random.uniform(0.06, 0.18)}, ""),
    "died": (lambda shot, log, random: {"ends_at": random.uniform(0.35, 0.65)}, "ends early"),
    "another take": (lambda shot, log, random: {}, "another take"),
}  # fmt: skip


def _sensor(shot, random):
    """A CCD with its streak or a rolling shutter, often with noise reduction, and an LED of any brightness."""
    led_gain = _log_uniform(random, 0.3, 1000)
    ccd = {
        "smear": min(0.4, led_gain * _log_uniform(random, 1e-4, 3e-3)),
        "ccd_readout_share": random.uniform(0.5, 0.97) * random.choice([-1, 1]),
    }
    return {
        "led_gain": led_gain,
        "persistence": random.uniform(0, 0.4) * random.integers(2),
        "persistence_limit_levels": random.choice([np.inf, 200, 50, 20]),
        **(ccd if random.random() < 0.4 else {"readout_s": random.uniform(0.003, 0.016)}),
    }


def case(kind, seed, folder, size=(320, 240), has_sensor_effects=True):
    """The clip, the log to give the engine, and the true time of every stored frame."""
    random = np.random.default_rng([seed, 3])
    log = make_log(seed, gap_s=random.uniform(5, 9), own_code=seed % 2 == 0)
    shot = ordinary_shot(seed, size)
    change = HEALTHY[kind] if kind in HEALTHY else FAULTY[kind][0]
    shot = replace(shot, **_sensor(shot, np.random.default_rng([seed, 5]))) if has_sensor_effects else shot
    shot = replace(shot, **change(shot, log, random))
    if shot.readout_s and kind != "smear":  # No sensor has both a streak and a rolling shutter.
        shot = replace(shot, smear=0.0)
    shot = replace(shot, readout_s=0.0) if shot.smear else shot
    path, truth = _render(shot, log, folder / f"clip{seed}")
    return path, make_log(seed + 10**6, own_code=seed % 2 == 0) if kind == "another take" else log, truth


def render(shot, log, stem: Path):
    """The clip, and the middle of each stored frame's exposure at the LED's row."""
    path, truth = _render(shot, log, stem)
    return path, truth.time_s


def _render(shot, log, stem):
    random = np.random.default_rng([shot.seed, 4])
    ends_s, pts_s = _timing(shot, log, random)
    exposures_s = np.full(len(ends_s), shot.exposure_s)
    exposures_s[ends_s > (log.start_s + log.end_s) / 2] = shot.closing_exposure_s or shot.exposure_s
    scene = _Scene(shot, log, random)
    path, encoding = _encoding(shot, stem)
    with VideoWriter(
        path, *shot.size, shot.rate * Fraction(shot.stated_rate_share).limit_denominator(1000), encoding
    ) as writer:
        for number, (end_s, exposure_s) in enumerate(zip(ends_s, exposures_s, strict=True)):
            if number == 0 or end_s != ends_s[number - 1]:
                picture = scene.picture(end_s, exposure_s)
                if shot.is_interlaced:
                    first, second = (scene.picture(end_s + side / shot.rate, exposure_s) for side in (-0.25, 0.25))
                    picture = _woven(first, second)
            writer.write(picture, pts_s[number] / shot.stated_rate_share)
    truth_s = ends_s - (shot.exposure_s + (shot.closing_exposure_s or shot.exposure_s)) / 4
    return path, Truth(truth_s[pts_s > -1e-6], scene.led_px[1], shot.readout_s / shot.size[1])


def _woven(first, second):
    """Rows of both fields in turn, in each plane of an I420 picture."""
    height, width = first.shape[0] * 2 // 3, first.shape[1]
    woven = first.copy()
    woven[1:height:2] = second[1:height:2]
    woven[height:].reshape(-1, width // 2)[1::2] = second[height:].reshape(-1, width // 2)[1::2]
    return woven


def _timing(shot, log, random):
    period_s = float(1 / shot.rate)
    start_s = log.start_s - shot.lead_s
    length_s = log.end_s + shot.tail_s - start_s
    ticks = np.arange(int(length_s * (shot.ends_at or 1) / period_s), dtype=float)
    slip = int((shot.lead_s + (shot.slip_at or 0) * (log.end_s - log.start_s)) / period_s)
    if shot.stamps == "gaps":
        ticks = ticks[(random.random(len(ticks)) > 0.03) | (ticks < 1)]
    if shot.stamps == "variable":
        ticks = np.cumsum(random.uniform(0.7, 1.4, len(ticks)))
        ticks = ticks[ticks * period_s < length_s] - ticks[0]
    pts_s = shot.first_pts_s + ticks * period_s
    if shot.stamps == "jittered":
        pts_s = pts_s + 1 + random.normal(0, random.uniform(0.0005, 0.003), len(ticks))
    if shot.source_rate:
        ratio = float(shot.source_rate / shot.rate) * (1 + random.uniform(-40e-6, 40e-6))
        phase = random.random() if shot.slip_at is None else -slip * ratio % 1
        ticks, period_s = np.floor(ticks * ratio + phase), float(1 / shot.source_rate)
    elif shot.lost:
        ticks[slip:] += shot.lost
    return start_s + ticks * period_s * (1 + shot.drift_ppm * 1e-6), pts_s


def _encoding(shot, stem):
    options = {"crf": str(shot.crf), "preset": "superfast", "g": "15", "profile": "baseline"}
    if shot.codec == "b-frames":
        options = {"crf": str(shot.crf), "preset": "veryfast", "g": "120", "bf": "3"}
    if shot.is_interlaced:
        options = {"crf": str(shot.crf), "preset": "veryfast", "g": "25", "flags": "+ildct+ilme"}
    if shot.codec == "mjpeg":
        options = {"qmin": "3", "qmax": "4"}
        return stem.with_suffix(".mkv"), Encoding("mjpeg", "yuvj420p", options, time_base=Fraction(1, 1000))
    if shot.stamps in ("rounded", "gaps", "jittered"):
        return stem.with_suffix(".mkv"), Encoding(options=options, time_base=Fraction(1, 1000))
    time_base = Fraction(1, 90_000) if shot.stamps == "variable" else None
    return stem.with_suffix(".mov"), Encoding(options=options, time_base=time_base)


class _Scene:
    _MARGIN_PX = 64

    def __init__(self, shot, log, random):
        self.shot, self.log, self.random = shot, log, random
        self.size = width, height = np.array(shot.size)
        canvas = tuple(int(side) for side in self.size + 2 * self._MARGIN_PX)
        cubic = cv2.INTER_CUBIC
        texture = sum(
            weight * np.atleast_3d(cv2.resize(random.normal(size=(cells, cells, channels)), canvas, None, 0, 0, cubic))
            for cells, channels, weight in ((4, 3, 28), (16, 3, 12), (60, 1, 9), (150, 1, 4))
        )  # fmt: skip
        self.background = np.clip(random.uniform(50, 140) + texture, 5, 205).astype(np.uint8)
        self.led_px = self.size * [random.uniform(0.2, 0.8), _pick(random, [0.19, 0.81])]
        self.lamp_px = (int(width * (0.07 if self.led_px[0] > width / 2 else 0.93)), int(height / 2))
        self.gamma, self.contrast = random.uniform(1.8, 2.4), random.uniform(0, 0.35)
        self.flicker = random.uniform(0, 0.02)
        self.phases = random.uniform(0, 7, 8)
        self.previous = None
        self.lamp_period_s = random.uniform(0.2, 1.1)
        self.grain = random.normal(0, shot.noise, (height + 97, width)).round().astype(np.int16)
        levels = np.linspace(0, 1, 4096)
        self.tones = self._tone(levels)
        self.light_of = np.interp(np.arange(256), self.tones, levels).astype(np.float32)
        edges_s = np.concatenate([[-1e6], log.times_s, [1e6]])
        self.on_time = (edges_s, np.concatenate([[0], np.cumsum(np.diff(edges_s) * np.append(False, log.rising))]))

    def _tone(self, light):
        level = np.clip(light, 0, 1) ** (1 / self.gamma)
        return 255 * (level + self.contrast * (level * level * (3 - 2 * level) - level))

    def _lit(self, end_s, exposure_s):
        return (np.interp(end_s, *self.on_time) - np.interp(end_s - exposure_s, *self.on_time)) / exposure_s

    def picture(self, end_s, exposure_s):
        shot, (width, height), phases = self.shot, self.shot.size, self.phases
        age_s = end_s - self.log.start_s
        progress = np.clip((age_s / (self.log.end_s - self.log.start_s) - 0.45) * 10, 0, 1)
        shift = shot.sway_px * np.sin([1.3 * age_s + phases[0], 0.9 * age_s + phases[1]]) * [1, 0.5]
        shift = shift + np.multiply(shot.shift_px, progress)
        image = cv2.getRectSubPix(self.background, shot.size, tuple((self.size - 1) / 2 + self._MARGIN_PX - shift))
        for hand in range(2):
            angle = (1.1 + 0.5 * hand) * age_s + phases[2 + hand]
            centre = self.size * (0.5 + np.array([0.3 * np.cos(angle), 0.08 * np.sin(angle)]))
            axes = (width * 16 // 12, height * 16 // 16)
            cv2.ellipse(image, tuple(int(v * 16) for v in centre), axes, 0, 0, 360, (140, 170, 215), -1, cv2.LINE_AA, 4)
        if self.random.random() < 0.05:
            glint = self.size * self.random.uniform(0, 1, 2)
            cv2.circle(image, tuple(int(v) for v in glint), 2, (255, 255, 255), -1)
        if shot.lamp and age_s / self.lamp_period_s % 1 < 0.5:
            cv2.circle(image, self.lamp_px, width // 40, (255, 250, 200), -1)
        gain = 1 + 0.06 * np.sin(0.5 * age_s + phases[4]) + self.flicker * np.sin(2 * np.pi * 100.03 * age_s)
        hertz = 2 * shot.mains_hz + 0.03
        gain *= 1 + shot.flicker * np.sinc(hertz * exposure_s) * np.sin(2 * np.pi * hertz * age_s)
        room = 1 + 1.5 * self._lit(end_s, exposure_s) if shot.room_light else 1
        image = cv2.LUT(image, self._tone(self.light_of * gain * room).round().astype(np.uint8))
        if not shot.room_light:
            self._add_led(image, self.led_px + shift, end_s, exposure_s, gain)
        if shot.mirror_gain:
            mirror_px = np.array([self.led_px[0] + width * np.sin(phases[5]) / 10, height - self.led_px[1]])
            at_s = end_s - shot.mirror_delay_s + shot.readout_s * (mirror_px[1] - self.led_px[1]) / height
            self._add_led(image, mirror_px, at_s, exposure_s, gain * shot.mirror_gain)
        is_covered = shot.covered_s and shot.covered_s[0] < end_s < shot.covered_s[1]
        if shot.smear and not is_covered:
            self._add_smear(image, self.led_px + shift, end_s)
        if is_covered:
            cv2.circle(image, tuple(int(v) for v in self.led_px + shift), height // 7, (205, 160, 140), -1)
        if shot.persistence:
            image = self._with_noise_reduction(image)
        i420 = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
        top = self.random.integers(97)
        i420[:height] = cv2.add(i420[:height], self.grain[top : top + height], dtype=cv2.CV_8U)
        return i420

    def _with_noise_reduction(self, image):
        previous = image.astype(np.float32) if self.previous is None else self.previous
        change = image - previous
        kept = self.shot.persistence * np.exp(-((change / self.shot.persistence_limit_levels) ** 2))
        self.previous = (image - kept * change).astype(np.float32)
        return self.previous.round().astype(np.uint8)

    def _add_smear(self, image, centre_px, end_s):
        """Each row's charge passes under the LED at its own instant: in this frame's readout, or in the last one's."""
        shot, period_s = self.shot, float(1 / self.shot.rate)
        rows_away = (np.arange(shot.size[1]) - centre_px[1]) / shot.size[1] * np.sign(shot.ccd_readout_share)
        passing_s = end_s + rows_away % 1 * abs(shot.ccd_readout_share) * period_s - period_s * (rows_away < 0)
        left = max(0, int(centre_px[0] - 2 * shot.led_radius_px))
        region = image[:, left : left + int(4 * shot.led_radius_px) + 2]
        across = np.sqrt(
            np.maximum(0, 1 - ((left + np.arange(region.shape[1]) - centre_px[0]) / shot.led_radius_px) ** 2)
        )
        streak = bool(shot.led_gain) * shot.smear * self._lit(passing_s, 2e-4)[:, None] * across
        region[:] = self._tone(self.light_of[region] + streak[..., None]).round()

    def _add_led(self, image, centre_px, end_s, exposure_s, gain):
        shot = self.shot
        radius_px = shot.size[1] / 9 if shot.reflection else shot.led_radius_px
        reach = int(radius_px * (2.5 if shot.reflection else 5 + 2 * (shot.led_gain > 30)))
        left, top = np.maximum(centre_px.astype(int) - reach, 0)
        region = image[top : top + 2 * reach, left : left + 2 * reach]
        rows, columns = np.ogrid[top : top + region.shape[0], left : left + region.shape[1]]
        lit = self._lit(end_s + shot.readout_s * (rows - centre_px[1]) / shot.size[1], exposure_s)
        if not lit.any() or not shot.led_gain:
            return
        distance = np.hypot(columns - centre_px[0], rows - centre_px[1]) / radius_px
        glow = np.exp(-(distance**2)) if shot.reflection else np.exp(-(distance**4)) + 0.03 * np.exp(-(distance**2) / 4)
        light = self.light_of[region] + (gain * shot.led_gain * glow * lit)[..., None] * shot.led_colour
        region[:] = self._tone(light).round()


def csv_of(log):
    rows = zip(log.times_s, log.rising, strict=True)
    return format_table(["time_s", "level"], ((f"{time_s:.6f}", int(on)) for time_s, on in rows))
