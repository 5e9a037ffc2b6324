"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

PRODUCT_WIDTH = 16  # the columns of a result of `add_product`
_PRODUCT_ROWS = 4  # that it works on at once; their sums fill half of the vector registers of AVX2

# Sums may be reordered so that they use vector instructions; infinities and NaNs keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk where that is possible."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # an executor may have nowhere to write
        return cast(Function, numba.njit(**_OPTIONS)(function))


@cast(Any, intrinsic)  # kernels call it without the first argument
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` starts to fetch that item into the cache, and does not wait."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, into the nearest cache, as data
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in (address, *flags)])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *flags]
        )

    return numba.void(array, index), generate


@cast(Any, intrinsic)
def add_product(typing_context: Any, total: Any, left: Any, right: Any) -> Any:
    """In a kernel, `add_product(total, left, right)` does `total += left @ right`.

    All have one type of float, and `total` and `right` have PRODUCT_WIDTH columns. Shapes are not checked.
    For matrices this narrow, BLAS spends more time on copying them than on arithmetic.
    """
    if not (total.layout == right.layout == "C" and total.dtype == left.dtype == right.dtype):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [
            (kind, context.make_array(kind)(context, builder, value))
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        rows, depth = cgutils.unpack_tuple(builder, arrays[1][1].shape)
        index, alignment = rows.type, total.dtype.bitwidth // 8
        vector = ir.VectorType(context.get_data_type(total.dtype), PRODUCT_WIDTH)

        def cell(array: int, row: Any, column: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, *arrays[array], [row, column])

        def whole_row(array: int, row: Any) -> Any:
            return builder.bitcast(cell(array, row, index(0)), vector.as_pointer())

        def repeated(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, PRODUCT_WIDTH)(None))

        sums = [cgutils.alloca_once(builder, vector) for _ in range(_PRODUCT_ROWS)]
        with cgutils.for_range_slice(builder, index(0), rows, index(_PRODUCT_ROWS)) as (start, _):
            # In place of a row past the end, the first is worked out again.
            wanted = [builder.add(start, index(step)) for step in range(_PRODUCT_ROWS)]
            chosen = [builder.select(builder.icmp_signed("<", row, rows), row, start) for row in wanted]
            for row, own in zip(chosen, sums, strict=True):
                builder.store(builder.load(whole_row(0, row), align=alignment), own)
            with cgutils.for_range(builder, depth) as loop:
                factors = builder.load(whole_row(2, loop.index), align=alignment)
                for row, own in zip(chosen, sums, strict=True):
                    weight = repeated(builder.load(cell(1, row, loop.index)))
                    term = builder.fmul(weight, factors, flags=["contract"])
                    builder.store(builder.fadd(builder.load(own), term, flags=["contract"]), own)
            for row, own in zip(chosen, sums, strict=True):
                builder.store(builder.load(own), whole_row(0, row), align=alignment)

    return numba.void(total, left, right), generate
