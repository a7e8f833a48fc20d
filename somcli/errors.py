"""The errors that a user can mend, and the wording that they share."""

from collections.abc import Iterable


class InputError(ValueError):
    """A bad call, config or input. The message names the place, the cause and the fix."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The closest known word as a question, or else the choices."""
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"The choices are: {listing(by_lower.values())}."


def listing(names: Iterable[object], most: int = 20) -> str:
    """Names joined by commas, cut short where there are many."""
    words = [printable(str(name)) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def printable(text: str) -> str:
    """Escapes control characters, so that a user's text cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. Install it with: pip install 'somcli[{extra}]' "
        f"(in a checkout: pip install '.[{extra}]')"
    )
