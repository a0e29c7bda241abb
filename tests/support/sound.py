"""A room's sound, as cameras with different microphones and clocks record it."""

from fractions import Fraction

import av
import numpy as np

ROOM_RATE_HZ = 48_000


def room_sound(seed, seconds, events_per_s=1.5):
    """Knocks and hums of random pitch and length."""
    random = np.random.default_rng(seed)
    sound = np.zeros(seconds * ROOM_RATE_HZ, np.float32)
    for start in random.integers(len(sound) - ROOM_RATE_HZ, size=max(1, round(events_per_s * seconds))):
        at_s = np.arange(round(random.uniform(0.03, 0.4) * ROOM_RATE_HZ)) / ROOM_RATE_HZ
        tone = np.sin(2 * np.pi * random.uniform(120, 2500) * at_s) + random.normal(0, random.random(), len(at_s))
        sound[start : start + len(at_s)] += random.uniform(0.02, 0.2) * tone * np.exp(-4 * at_s / at_s[-1])
    return sound


def record(sound, video, target, start_s, rate_hz=48_000, drift=0.0, noise=0.003, seed=0):
    """The pictures of `video`, with the sound from `start_s` on, its echoes, and noise."""
    random = np.random.default_rng(seed)
    with av.open(str(video)) as source, av.open(str(target), "w") as file:
        at_s = start_s + np.arange(round(source.duration / 1e6 * rate_hz)) / rate_hz * (1 + drift)
        heard = random.normal(0, noise, len(at_s))
        for delay_s, gain in [(0, 1), *zip(random.uniform(0.005, 0.08, 4), random.uniform(-0.5, 0.5, 4), strict=True)]:
            heard += gain * sound.take(((at_s - delay_s) * ROOM_RATE_HZ).astype(int), mode="clip")
        pictures = file.add_stream_from_template(source.streams.video[0])
        audio = file.add_stream("aac", rate_hz, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.array([heard, heard], np.float32), "fltp", "stereo")
        frame.sample_rate, frame.pts, frame.time_base = rate_hz, 0, Fraction(1, rate_hz)
        packets = [*audio.encode(frame), *audio.encode()]
        for packet in source.demux():
            if packet.size:
                packet.stream = pictures
                packets.append(packet)
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return target
