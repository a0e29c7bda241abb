"""Pools of worker processes that never outlive their parent, or keep it waiting."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor


def end_with_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def stop_pool(pool: ProcessPoolExecutor) -> None:
    for process in list(pool._processes.values()):  # Python offers no public way before 3.14.
        process.kill()
    pool.shutdown(cancel_futures=True)
