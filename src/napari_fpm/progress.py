"""Run blocking work in a thread, as a generator of the events that it reports. Closing the generator cancels it."""

import itertools
import queue
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

HEARTBEAT_S = 0.1
PERCENT = 100
Outcome = TypeVar("Outcome")


class Cancelled(Exception):
    """Unwinds a run that was asked to stop."""


class Event:
    """What work reports on its way."""


@dataclass(frozen=True)
class Progress(Event):
    """How far a stage has come, in steps of its own, such as tiles."""

    stage: str
    done: int = 0
    total: int = 0  # 0 when unknown
    remaining_s: float | None = None


@dataclass(frozen=True)
class Percent(Progress):
    """Of a stage that has nothing to count."""

    total: int = PERCENT


@dataclass(frozen=True)
class Note(Event):
    """Something that the user should read."""

    text: str


class Channel:
    def __init__(self) -> None:
        # Previews are large, so a slow reader holds the work back.
        self.events: queue.Queue[Event | None] = queue.Queue(16)
        self.cancelled = threading.Event()


channel: ContextVar[Channel | None] = ContextVar("channel", default=None)


def check_cancelled() -> None:
    """Raise Cancelled if the generator that watches this work was closed."""
    listener = channel.get()
    if listener and listener.cancelled.is_set():
        raise Cancelled


def report(event: Event) -> None:
    """Hand an event to whoever is watching; on a cluster's worker, nobody is."""
    listener = channel.get()
    while listener:
        check_cancelled()
        with suppress(queue.Full):
            return listener.events.put(event, timeout=HEARTBEAT_S)
    return None


def counting(stage: str, total: int) -> Callable[[object], None]:
    """A callback that reports one more step of a stage each time."""
    done = itertools.count(1)
    return lambda _: report(Progress(stage, next(done), total))


def watch(work: Callable[[], Outcome]) -> Generator[Event | Outcome, None, None]:
    """Yield what `work` reports, then what it returns. The last Progress is repeated as a heartbeat."""
    listener = Channel()
    outcome: list[Any] = []

    def run() -> None:
        channel.set(listener)
        try:
            outcome.append(work())
        except BaseException as error:
            outcome.append(error)
        with suppress(queue.Full):
            listener.events.put_nowait(None)  # wakes the reader

    thread = threading.Thread(target=run, name="napari-fpm")
    thread.start()
    heartbeat = Progress("Starting")
    try:
        while not (outcome and listener.events.empty()):
            try:
                event = listener.events.get(timeout=HEARTBEAT_S) or heartbeat
            except queue.Empty:
                event = heartbeat
            heartbeat = event if isinstance(event, Progress) else heartbeat
            yield event
    finally:
        listener.cancelled.set()
        thread.join()
    if isinstance(outcome[0], BaseException):
        raise outcome.pop()
    yield outcome.pop()
