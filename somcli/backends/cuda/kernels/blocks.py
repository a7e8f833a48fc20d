"""How the kernels divide their work among programs. No result depends on it."""

import triton
import triton.language as tl

from somcli.backends.cuda.card import INTERPRETED


def block(items: int) -> tl.constexpr:
    """The interpreter runs one program at a time, so it gets fewer and larger ones."""
    return tl.constexpr(items * 8 if INTERPRETED else items)


@triton.jit
def mine(ITEMS: tl.constexpr) -> tl.tensor:
    """This program's items, in 64 bits so that no offset from them overflows."""
    return tl.program_id(0).to(tl.int64) * ITEMS + tl.arange(0, ITEMS)


@triton.jit
def my_columns(COLUMNS: tl.constexpr) -> tl.tensor:
    return (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
