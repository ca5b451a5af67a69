"""Runs each stage's dask graph: on local threads, or on a dask.distributed cluster."""

import ctypes
import os
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import psutil
import torch
from dask.delayed import Delayed

from napari_fpm import progress
from napari_fpm.core.errors import FpmError

BYTES_PER_THREAD = 2**29  # generous for one tile


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, psutil.virtual_memory().available // BYTES_PER_THREAD))


def release_memory() -> None:
    """glibc keeps what each thread frees, in scattered pieces, so memory would creep up with the number of tiles."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set how many threads torch gives each operation of this thread, and put it back."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class Engine:
    threads: int
    client: Any = None

    def map(self, function: Callable, items: Sequence, on_done: Callable[[Any], None] | None = None) -> list:
        """`function` of each item, started in order. `on_done` hears of each result as it arrives."""
        name, digits = f"{uuid4().hex}-", len(str(len(items)))
        tasks = [
            # Dask starts independent tasks in descending order of their keys.
            dask.delayed(partial(function, item))(dask_key_name=f"task-{name}{len(items) - n:0{digits}}")
            for n, item in enumerate(items)
        ]
        return self.compute(tasks, on_done)

    def compute(self, tasks: list[Delayed], on_done: Callable[[Any], None] | None = None) -> list:
        done = on_done or (lambda _: None)
        return self._on_cluster(tasks, done) if self.client else self._on_threads(tasks, done)

    def _on_threads(self, tasks: list[Delayed], on_done: Callable[[Any], None]) -> list:
        wanted, listener = {task.key for task in tasks}, progress.channel.get()

        def finished(key: Any, result: Any, *_: Any) -> None:
            progress.check_cancelled()
            if key in wanted:
                on_done(result)

        def start_thread() -> None:
            progress.channel.set(listener)
            torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
            torch.set_num_threads(1)  # on a busy machine, torch's own threads spin and slow a task many times over

        callbacks = [(None, None, None, finished, None)]
        with torch_threads(1), ThreadPoolExecutor(self.threads, "napari-fpm", start_thread) as pool:
            return list(dask.compute(*tasks, scheduler="threads", pool=pool, callbacks=callbacks, chunksize=1))

    def _on_cluster(self, tasks: list[Delayed], on_done: Callable[[Any], None]) -> list:
        futures = self.client.compute(tasks, retries=2)
        pending = list(futures)
        try:
            while pending:
                progress.check_cancelled()
                time.sleep(progress.HEARTBEAT_S / 4)
                for future in [future for future in pending if future.done()]:
                    pending.remove(future)
                    on_done(future.result())
            return self.client.gather(futures)
        finally:
            self.client.cancel(futures)


@contextmanager
def open_engine(threads: int, scheduler: str | None) -> Iterator[Engine]:
    with ExitStack() as stack:
        client = None
        if scheduler:
            from distributed import Client

            try:
                client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise FpmError(f"No dask scheduler answers at {scheduler}. Check the address. ({error})") from error
        yield Engine(threads, client)
