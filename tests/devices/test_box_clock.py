import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.devices.box.clock import BoxClock
from rig.devices.box.lines import LineReader, encode_line


@pytest.mark.parametrize("seed", range(10))
def test_box_time_is_mapped_through_usb_jitter_stalls_and_a_wrap(seed):
    random, clock = np.random.default_rng(seed), BoxClock()
    rate, start_us = 1 + random.uniform(-0.005, 0.005), 2**32 - 5_000_000
    for sent_s in np.arange(0, 10, 0.05):
        out_s, back_s = 0.002 + random.uniform(0, 0.001, 2) + random.exponential(0.02, 2) * (random.random(2) < 0.2)
        clock.add_ping(
            500 + sent_s, round(start_us + (sent_s + out_s) * rate * 1e6) % 2**32, 500 + sent_s + out_s + back_s
        )
    edges_s = np.array([7.0, 10.0])
    box_s = np.array([clock.unwrap_s(round(start_us + at_s * rate * 1e6) % 2**32) for at_s in edges_s])
    times_s, error_s = clock.to_take_clock(box_s)
    assert times_s == pytest.approx(500 + edges_s, abs=min(2.5e-4, error_s))


@given(st.binary(max_size=400), st.lists(st.integers(0, 2**32), min_size=2, max_size=6), st.integers(1, 50))
def test_a_line_is_read_after_any_noise_in_pieces_of_any_size(noise, words, piece):
    reader, data = LineReader(), noise + b"\n" + encode_line(*words)
    heard = [line for start in range(0, len(data), piece) for line in reader.feed(data[start : start + piece])]
    assert heard[-1] == list(map(str, words))
    assert len(reader._partial) < 100


@given(st.integers(0, 19), st.integers(1, 255))
def test_no_damaged_byte_gets_through(place, damage):
    line = bytearray(encode_line("!", "EDGE", 3, 0, 123456))
    line[place] ^= damage
    assert LineReader().feed(bytes(line)) == []


def test_the_clock_starts_anew_after_the_computer_was_suspended():
    clock = BoxClock()
    for host_s in np.arange(0, 10, 0.1):
        clock.add_ping(host_s - 0.001, round((host_s + 30 * (host_s > 6)) * 1e6), host_s + 0.001)
    assert abs(clock.to_take_clock(np.array([39.0]))[0][0] - 9) < 1e-4
