"""Says in a line how a model's clusters were found, and how stable they are."""

from collections.abc import Mapping
from typing import Any


def in_words(how: Mapping[str, Any]) -> str:
    """Gives such as "4 clusters by graph, stability 0.93. Also stable: 2 and 7"."""
    words = f"{how['k']} {'cluster' if how['k'] == 1 else 'clusters'} by {how['method']}"
    if "stability" in how:  # which models of format versions 1 and 2 lack
        words += f", stability {how['stability']:.2f}"
    if others := [str(count) for count in how.get("also_stable", [])]:
        words += ". Also stable: " + " and ".join(
            filter(None, (", ".join(others[:-1]), others[-1]))
        )
    return words
