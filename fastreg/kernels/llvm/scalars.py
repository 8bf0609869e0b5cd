"""Bits of doubles, unrolled polynomials, and addresses."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastreg.kernels.llvm.simd import DOUBLE, I64

_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@intrinsic
def polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """For a constant tuple, highest power first. Estrin's scheme pairs the terms, so few steps wait for another."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def step(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        terms, power = cgutils.unpack_tuple(builder, args[0])[::-1], args[1]
        while len(terms) > 1:
            pairs = [step(terms[k + 1], power, terms[k]) for k in range(0, len(terms) - 1, 2)]
            terms = pairs + terms[2 * len(pairs) :]
            power = builder.fmul(power, power)
        return terms[0]

    return types.float64(coefficients, types.float64), emit


@intrinsic
def power_of_two(_: Any, rounded: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exponent = builder.add(builder.bitcast(args[0], I64), I64(1023))
        return builder.bitcast(builder.shl(exponent, I64(52)), DOUBLE)

    return types.float64(types.float64), emit


@intrinsic
def split_exponent(_: Any, x: Any) -> Any:
    """m in [√½, √2) and n, with x = m·2ⁿ."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], I64)
        n = builder.ashr(builder.sub(bits, I64(_ROOT_HALF_BITS)), I64(52))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, I64(52))), DOUBLE)
        return context.make_tuple(builder, signature.return_type, [m, builder.sitofp(n, DOUBLE)])

    return types.UniTuple(types.float64, 2)(types.float64), emit


@intrinsic
def pointer(_: Any, address: Any, example: Any) -> Any:
    """To values of the type of `example`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(example)(types.int64, example), emit


@intrinsic
def call_loss(_: Any, address: Any, loss: Any, f: Any, count: Any, work: Any) -> Any:
    """Call the compiled kernel at `address`, which takes the other arguments and returns nothing."""
    vector, matrix = types.Array(types.float64, 1, "C", readonly=True), types.Array(types.float64, 2, "C")
    kinds = vector, matrix, types.int64, matrix

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        convention = context.call_conv
        function = builder.inttoptr(args[0], convention.get_function_type(types.void, kinds).as_pointer())
        status, _ = convention.call_function(builder, function, types.void, kinds, args[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, *kinds), emit
