from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.errors import InputError
from rig.sync.flashes import FlashLog


@pytest.mark.parametrize(
    "text",
    [
        "time_s,level\n1.25,1\n1.5,0\n",
        "\ufeffTime_S ; Level\r\n1,25;1\r\n;\r\n1,5;0\r\n\r\n",
        'Flashes, take 3\n\nlevel,note,"time (s)"\nON,a,1.25\noff,,1.5',
        "time_s\tlevel\n0\t0\n1.5\tFALSE\n1.25\t1.0\n1.25\t1\n",
        'sep=,\rtime_s,level\r"1,25",1\r15e-1,0\r',
        "millis,state\n1250,1\n1500,0\n",
        "n,Timestamp (µs),LED\n1,1250000,HIGH\n2,1500000,LOW\n",
        "ms_elapsed,led\n1250.0,1\n1500.0,0\n",
        "t,led_on\n1.25,1\n1.5,0\n",
    ],
)
def test_logs_as_people_save_them(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    log = FlashLog.read(tmp_path / "log.csv")
    assert (log.times_s.tolist(), log.rising.tolist()) == ([1.25, 1.5], [True, False])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1.25,1\n1.5,0\n", "no header"),
        (b"time_s,level\n1,25,1\n", "line 2: more cells"),
        (b"time_s;level\n1.234,5;1\n", "line 2: time_s is '1.234,5'"),
        (b"time_s,level\nnan,1\n", "plain number"),
        (b"time_s,level\n#DIV/0!,1\n", "plain number"),
        (b"time_s,level\n1,2\n", "level is '2'"),
        (b"time_s,level\n1,1\n1,0\n", "both on and off"),
        (b"time_s,level\n", "no flash"),
        (b"time,level\n1250,1\n1500,0\n", "does not give the unit of time"),
        (b"millis,micros,level\n1,1000,1\n2,2000,0\n", "has the columns millis and micros"),
        ("time_s,level\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_log_that_cannot_be_understood_says_why(tmp_path, content, message):
    (tmp_path / "log.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        FlashLog.read(tmp_path / "log.csv")


@given(st.text('0123456789.,;-e"\n\r\0 on', max_size=80))
def test_any_rows_give_alternating_edges_or_an_input_error(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(f"time_s,level\n{rows}")
    with suppress(InputError):
        log = FlashLog.read(path)
        assert log.rising.tolist() == [edge % 2 == 0 for edge in range(len(log))]
        assert (log.times_s[1:] > log.times_s[:-1]).all()
