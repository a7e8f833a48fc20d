"""The processes that train one map together. Alone, every exchange returns what it was given."""

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from somcli.core.arrays import Array
from somcli.errors import InputError, missing_extra

Item = TypeVar("Item")

_LAUNCHED_SIZE = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


class Share(NamedTuple):
    """Of a table's blocks, counted from 0, those whose number is `rank` modulo `size`."""

    rank: int = 0
    size: int = 1
    anyone: Callable[[bool], bool] = bool  # whether any process says so; all of them must ask

    def holds(self, block: int) -> bool:
        return block % self.size == self.rank

    def after(self, turns: int) -> "Share":
        """For a table that follows this many others, so that no process always comes first."""
        return self._replace(rank=(self.rank - turns) % self.size)


ALL = Share()


class Communicator:
    share = Share()
    local = Share()  # among the ranks on this machine

    def add(self, integers: Array) -> Array:
        return integers

    def gather(self, items: list[Item]) -> list[Item]:
        """Every process's items, in the order of the ranks."""
        return items


class MpiCommunicator(Communicator):
    """The ranks of the MPI job that this process is part of. It needs the `mpi` extra."""

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except ImportError:
            raise missing_extra("MPI", "mpi") from None
        except RuntimeError as error:
            raise InputError(f"MPI: {error}. Load an MPI module, or: pip install mpich") from None
        self.world: Any = MPI.COMM_WORLD
        self._mpi = MPI
        self.share = Share(self.world.rank, self.world.size, lambda says: any(self.gather([says])))
        machine = self.world.Split_type(MPI.COMM_TYPE_SHARED)
        self.local = Share(machine.rank, machine.size)
        launched = next((os.environ[name] for name in _LAUNCHED_SIZE if name in os.environ), "1")
        if self.share.size == 1 and launched != "1":
            vendor = MPI.get_vendor()[0]
            raise InputError(
                f"{launched} ranks were launched, but MPI sees only 1: the launcher is not "
                f"that of {vendor}, which mpi4py uses. Start the job with {vendor}'s own mpiexec."
            )

    def add(self, integers: Array) -> Array:
        self.world.Allreduce(self._mpi.IN_PLACE, integers)
        return integers

    def gather(self, items: list[Item]) -> list[Item]:
        return [item for some in self.world.allgather(items) for item in some]

    def end(self, code: int) -> NoReturn:
        """An ordinary exit: MPICH signs off in an exit handler, or its launcher kills the rest."""
        if code:
            self.world.Abort(code)
        sys.exit(code)
