"""How much work the default training does: about as much as two passes over all the rows."""

from typing import NamedTuple

from somcli.backends.cpu.local_search import epoch_work

LEAST_EPOCHS, _MOST_EPOCHS, _USUAL_EPOCHS = 9, 36, 18
_VISITS_A_ROW, _MOST_VISITS_A_NODE = 5, 3000  # of a row by a refining epoch
_LEAST_ROWS_A_NODE, _LEAST_ROWS = 40, 24_000  # the second so that a rare population has some
_HELD_OUT = 3000  # rows that large data can spare, which then set the anomaly threshold
_SMALL_WORK = 2.4e7  # a few milliseconds, which any job can spare
_SAMPLE_VALUES = 2**26  # or a third of the data, if that is more


class Effort(NamedTuple):
    rows: int  # in the sample
    refining_epochs: int

    @property
    def ordering_epochs(self) -> int:
        return 3 + self.refining_epochs // 3

    @property
    def ordered_radius(self) -> float:
        """Where the ordering ends. Its last epochs cost the most."""
        return self._between(1.4, 0.95)

    @property
    def rows_to_order(self) -> float:
        """For each neighborhood."""
        return self._between(12, 30)

    def _between(self, least: float, most: float) -> float:
        """For the least effort, and for the most."""
        share = (self.refining_epochs - LEAST_EPOCHS) / (_MOST_EPOCHS - LEAST_EPOCHS)
        return least + (most - least) * share


def effort_for(count: int, features: int, nodes: int, *, takes_all: bool) -> Effort:
    visits = min(_VISITS_A_ROW * count, _MOST_VISITS_A_NODE * nodes)
    rows = max(visits // _USUAL_EPOCHS, _LEAST_ROWS_A_NODE * nodes, _LEAST_ROWS)
    most = min(count, max(count - _HELD_OUT, _LEAST_ROWS))
    rows = count if takes_all else min(rows, most, max(_SAMPLE_VALUES // features, count // 3))
    epochs = max(visits // rows, int(_SMALL_WORK / epoch_work(rows, features)), LEAST_EPOCHS)
    return Effort(rows, min(epochs, _MOST_EPOCHS))
