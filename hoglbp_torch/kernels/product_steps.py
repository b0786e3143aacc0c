"""What the convolutions' kernels share: a small matrix product whose sums stay in registers."""

from typing import Any

from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from hoglbp_torch.kernels.jit import at, inline
from hoglbp_torch.kernels.simd import REGISTER, load

ROWS = 6  # are worked out together, since they share the loads of the right matrix
MOST_LANES = 64 if REGISTER == 16 else 16  # the sums in each row that the registers can hold


def lanes_for(units: int) -> int:
    """The longest vector, in eights, into which so many units divide."""
    return max(lanes for lanes in range(8, MOST_LANES + 1, 8) if units % lanes == 0)


@intrinsic
def floats_at(_: Any, address: Any) -> Any:
    """In a kernel, a pointer to the float32 values at this address."""
    pointer = types.CPointer(types.float32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(address), emit


@inline
def add_product(
    sums: tuple,
    left: NDArray,
    left_layout: tuple,
    right: NDArray,
    right_layout: tuple,
    depth: int,
    lanes: int,
) -> tuple:
    """Add the product of a `ROWS` x `depth` matrix and a `depth` x `lanes` one to `ROWS` vectors.

    A layout is the offset of the first value and the step to the next row. The left one also has
    the step to the next column.
    """
    first, apart, along = at(left_layout[0]), at(left_layout[1]), at(left_layout[2])
    right_first, right_apart = at(right_layout[0]), at(right_layout[1])
    a, b, c, d, e, f = sums
    for i in range(at(depth)):
        values = load(right, right_first + i * right_apart, lanes)
        here = first + i * along
        a = a + values * left[here]
        b = b + values * left[here + apart]
        c = c + values * left[here + at(2) * apart]
        d = d + values * left[here + at(3) * apart]
        e = e + values * left[here + at(4) * apart]
        f = f + values * left[here + at(5) * apart]
    return a, b, c, d, e, f
