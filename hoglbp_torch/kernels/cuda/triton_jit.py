"""Compile Triton kernels, and the steps that several of them share."""

from typing import Any

import triton
import triton.language as tl

THREADS = tl.constexpr(128)  # in one program: Triton's usual four warps

step: Any = triton.jit  # a part of a kernel


def kernel(function: Any) -> Any:
    """Compile a function at its first launch. Triton caches the result on disk.

    Arguments of type `int` are sizes. Triton would compile again for each that is 1 or a multiple
    of 16, so a folder of photos of many sizes would wait for dozens of variants.

    The time to compile grows with a kernel's loads times the square of its length, so a loop is
    unrolled by `static_range` only where it indexes registers.
    """
    sizes = [name for name, kind in function.__annotations__.items() if kind is int]
    return triton.jit(function, do_not_specialize=sizes)


def programs(items: int, each: int = THREADS.value) -> tuple[int]:
    """The grid that covers so many items, when a program takes `each` of them."""
    return (-(-items // each),)


@step
def own_items(count: tl.tensor, EACH: tl.constexpr) -> tl.tensor:
    """The numbers of this program's items. Spare threads repeat the last, and so need no mask."""
    return tl.minimum(tl.program_id(0) * EACH + tl.arange(0, EACH), count - 1)


@step
def unravelled(item: tl.tensor, rows: tl.tensor, columns: tl.tensor) -> tl.tuple:
    """An item's image, row and column. The first is wide enough to make addresses with."""
    line = item // columns
    return (line // rows).to(tl.int64), line % rows, item % columns


@step
def zeros(COUNT: tl.constexpr, TYPE: tl.constexpr = tl.float32) -> tl.tuple:
    """So many registers in each thread."""
    return (tl.zeros((THREADS,), TYPE),) * COUNT


@step
def as_table(columns: tl.tuple, WIDTH: tl.constexpr) -> tl.tensor:
    """Threads x WIDTH: each thread's registers as a row. WIDTH is a power of two, up to 64."""
    for _ in tl.static_range(WIDTH - len(columns)):
        columns += (columns[0],)
    for _ in tl.static_range(6):
        if len(columns) > 1:
            pairs = ()
            for index in tl.static_range(len(columns) // 2):
                pairs += (tl.join(columns[index], columns[index + len(columns) // 2]),)
            columns = pairs
    return columns[0].reshape(THREADS, WIDTH)


@step
def store_rows(out: tl.tensor, rows: tl.tensor, table: tl.tensor, LENGTH: tl.constexpr) -> None:
    """Store the start of each of a table's rows. Threads that stored their own would be slower."""
    column = tl.arange(0, table.shape[1])[None, :]
    tl.store(out + rows.to(tl.int64)[:, None] * LENGTH + column, table, column < LENGTH)
