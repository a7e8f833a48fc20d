"""Prints pip constraints that pin each dependency to the lowest version that it declares."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = (
    project["optional-dependencies"][name]
    for name in ("netcdf", "plot", "sklearn", "mpi", "geotiff", "fits")
)
for requirement in (*project["dependencies"], *(item for extra in extras for item in extra)):
    print(re.sub(r">=([\d.]+).*", r"==\1", requirement))
