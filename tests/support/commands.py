"""`rig` commands in this process, which is much quicker than starting one."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from rig.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def rig(*arguments, expect=0):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        patch("sys.argv", ["rig", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
        patch("gc.freeze"),
    ):
        try:
            main()
        except SystemExit as ending:
            status = ending.code or 0
    assert expect in (status, None), out.getvalue() + err.getvalue()
    return Result(status, out.getvalue(), err.getvalue())
