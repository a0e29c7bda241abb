"""The `rig` command. It holds no rule of its own, and each command imports only what it needs."""

import gc
import io
import os
import sys


def main() -> None:
    # Work is shared out by clip, so a pool of threads inside each array operation would only compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # Tables are UTF-8, whatever a Windows pipe would choose.
    from rig.cli.app import app
    from rig.errors import RigError

    try:
        app(prog_name="rig")
    except RigError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"{error.filename or 'A file'}: {error.strerror}. Check the disk and its permissions.", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # Collecting every library's objects on the way out takes longer than some commands.
