"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yields a path beside `path` to write to, which takes its place on success."""
    target = Path(os.path.realpath(path))  # a link keeps pointing at the result
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a device or a pipe must not be renamed over
        return
    draft = target.with_name(f".{target.name[:200]}.{os.urandom(4).hex()}.part")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            draft.chmod(target.stat().st_mode | 0o600)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        if draft.exists():
            draft.unlink()
