"""Whether two spellings name one unit."""

from somcli.errors import InputError


def check_unit(source: str, name: str, trained: str, given: str, other: str = "the map") -> None:
    if trained and given and trained != given and not _is_one_unit(trained, given):
        raise InputError(
            f"{source} has {name} in {given}, but {other} has it in {trained}. Convert it."
        )


def _is_one_unit(a: str, b: str) -> bool:
    """Such as hPa and millibars. Without the netcdf extra, only the spelling tells."""
    try:
        from cf_units import Unit

        return bool(Unit(a) == Unit(b))
    except (ImportError, ValueError):
        return False
