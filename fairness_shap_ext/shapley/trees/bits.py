"""Processor instructions that Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def popcount(_context: Any, _word: Any) -> Any:
    """The number of set bits in a 64-bit word."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def masked_sum(_context: Any, _word: Any, values: Any, _start: Any) -> Any:
    """The sum of ``values[start + i]`` over the set bits i, for contiguous float64 values."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word, array, start = arguments
        double = ir.DoubleType()
        doubles = ir.VectorType(double, 64)
        first = builder.gep(context.make_array(values)(context, builder, array).data, [start])
        loaded = builder.load(builder.bitcast(first, doubles.as_pointer()), align=8)
        is_set = builder.bitcast(word, ir.VectorType(ir.IntType(1), 64))
        chosen = builder.select(is_set, loaded, ir.Constant(doubles, None))
        add = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(double, [double, doubles]),
            "llvm.vector.reduce.fadd.v64f64",
        )
        return builder.call(add, [double(0), chosen], fastmath=("reassoc", "nsz"))

    return types.float64(types.uint64, values, types.intp), generate
