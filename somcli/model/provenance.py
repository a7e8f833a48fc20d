"""How a model came about."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Provenance:
    """Paths are absolute here, and relative to the model in its file."""

    left_out: Mapping[str, str] = field(default_factory=dict)  # columns, each with the reason
    format: str | None = None  # of the first file
    opening: int | None = None  # a checksum of its first line
    read_as: tuple[str, ...] = ()
    seed: int | None = None  # of the run that was kept
    init: str | None = None
    diverged: bool = False
    imported_from: str | None = None
    files: tuple[Path, ...] = ()
    config_file: Path | None = None
    overrides: tuple[str, ...] = ()

    @property
    def inputs(self) -> list[Path]:
        """The files that no command may write over."""
        return [*self.files, *filter(None, [self.config_file])]

    def as_json(self, folder: Path) -> dict[str, Any]:
        plain = {
            "left_out": dict(self.left_out),
            "format": self.format,
            "opening": self.opening,
            "read_as": list(self.read_as),
            "seed": self.seed,
            "init": self.init,
            "diverged": self.diverged or None,
            "imported_from": self.imported_from,
            "made_by": self.config_file
            and {"config": relative(self.config_file, folder), "set": list(self.overrides)},
            "files": [relative(path, folder) for path in self.files],
        }
        return {name: value for name, value in plain.items() if value is not None}

    @classmethod
    def from_json(cls, plain: Mapping[str, Any], folder: Path) -> "Provenance":
        given = dict(plain)
        made_by = given.pop("made_by", {})
        given["read_as"] = tuple(given.get("read_as", ()))
        given["files"] = tuple((folder / name).resolve() for name in given.get("files", ()))
        config = (folder / made_by["config"]).resolve() if made_by else None
        return cls(**given, config_file=config, overrides=tuple(made_by.get("set", ())))


def relative(path: str | Path, folder: Path) -> str:
    """A file on another drive has no relative path, and keeps only its name."""
    is_near = Path(path).drive == folder.drive
    return Path(os.path.relpath(path, folder) if is_near else Path(path).name).as_posix()


def portable(override: str) -> str:
    """A `--set` that names no absolute path."""
    key, _, value = override.partition("=")
    is_path = key in ("input.path", "training.init", "output") and os.path.isabs(value)
    return f"{key}={relative(value, Path.cwd())}" if is_path else override
