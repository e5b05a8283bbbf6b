"""Eight 64-bit words as one value, which fills a cache line and a wide register.

Numba would not keep so short an array in registers. LLVM splits the vector where the processor's
are narrower.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

WIDTH = 8
STRIDE = 65  # values for each word: 64 leaves, and a 0 for an empty word
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WIDTH)


class _LineType(types.Type):  # type: ignore[misc]
    pass


_LINE = _LineType("line")


@register_model(_LineType)
class _LineModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def aligned(n_lines: int) -> NDArray[np.uint64]:
    """Room for lines, none of which straddles two of the cache's."""
    spare = np.empty((n_lines + 1) * WIDTH, np.uint64)
    return spare[-spare.ctypes.data % 64 // 8 :][: n_lines * WIDTH]


def _address(context: Any, builder: Any, kind: Any, array: Any, line: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    first = builder.gep(data, [builder.mul(line, _WORD(WIDTH))])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def full(_context: Any) -> Any:
    """A line with every bit set."""
    return _LINE(), lambda *_: _VECTOR([-1] * WIDTH)


@intrinsic  # type: ignore[untyped-decorator]
def load(_context: Any, words: Any, _line: Any) -> Any:
    """The line of this number in a contiguous array of words."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, words, *arguments), align=8)

    return _LINE(words, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_context: Any, words: Any, _line: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, words, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return types.void(words, types.intp, _LINE), generate


@intrinsic  # type: ignore[untyped-decorator]
def both(_context: Any, _first: Any, _second: Any) -> Any:
    """The bits that two lines share."""
    return _LINE(_LINE, _LINE), lambda _, builder, __, arguments: builder.and_(*arguments)


@intrinsic  # type: ignore[untyped-decorator]
def leaf_sum(_context: Any, _line: Any, values: Any, _start: Any) -> Any:
    """The sum over words w of ``values[start + STRIDE * w + lowest set bit of w]``."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        line, array, start = arguments
        first = builder.gep(context.make_array(values)(context, builder, array).data, [start])
        terms = []
        for word in range(WIDTH):
            bit = builder.cttz(builder.extract_element(line, _WORD(word)), ir.IntType(1)(0))
            terms.append(builder.load(builder.gep(first, [builder.add(bit, _WORD(STRIDE * word))])))
        while len(terms) > 1:
            terms = [*map(builder.fadd, terms[::2], terms[1::2])]
        return terms[0]

    return types.float64(_LINE, values, types.intp), generate
