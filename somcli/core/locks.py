"""The lock that the writers of one file take in turn."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from somcli.core.files import PathLike

log = logging.getLogger("somcli")


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Waits for the file's lock, and holds it. A thread that has it may take it again."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    marker = target.with_name(f".{target.name[:50]}.lock")
    lock = FileLock(marker, mode=0o666, is_singleton=True)  # another user's job may wait for it
    with ExitStack() as held:
        # A file system that has no locks must not cost a job its result.
        with suppress(OSError):
            marker.parent.stat()  # filelock would make a folder that was only mistyped
            try:
                held.enter_context(lock.acquire(blocking=False))
            except Timeout:
                log.info(f"Waiting for another job that is writing {path}.")
                held.enter_context(lock.acquire())
            if lock.lock_counter == 1:
                held.callback(_remove, marker)
        yield


def _remove(marker: Path) -> None:
    """Deletes the lock's file while it is held. A waiter sees that, and makes a new one."""
    with suppress(OSError):  # Windows refuses, and there filelock deletes it on release
        marker.unlink()
