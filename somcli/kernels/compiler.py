"""Compiles a kernel with Numba into object code that stands alone."""

import importlib
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from somcli.kernels import cpu

# Without Numba's runtime an allocation fails to compile, and arrays are not reference-counted.
# There is no fastmath: NaN marks a missing value, and sums must keep their order.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_WORD = ir.IntType(64)
kernel: Any = numba.njit(**_OPTIONS)
inline: Any = numba.njit(forceinline=True, **_OPTIONS)


def compile_kernel(name: str, arguments: tuple[Any, ...]) -> tuple[str, bytes]:
    """The symbol and object code of `module.function` for arguments of these types."""
    module, function_name = name.split(".")
    function = getattr(importlib.import_module(f"somcli.kernels.{module}"), function_name)
    bundle = types.Tuple([_type_of(argument) for argument in arguments])

    @intrinsic
    def unpack(_: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            places = (cgutils.gep(builder, values[0], index) for index in range(1 << 16))
            return _rebuild(context, builder, bundle, map(builder.load, places))

        return bundle(words), emit

    @kernel
    def entry(words: Any) -> Any:
        return function(*unpack(words))

    signature = (types.CPointer(types.int64),)
    entry.compile(types.int64(*signature))
    symbol = entry.overloads[signature].fndesc.mangled_name
    code = binding.parse_assembly(entry.inspect_llvm(signature))
    for defined in code.functions:
        if not defined.is_declaration and defined.name != symbol:
            defined.linkage = "internal"
    machine = cpu.target_machine()
    passes = binding.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_dead_arg_elimination_pass()  # Numba passes every field of every array
    passes.run(code, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    return symbol, machine.emit_object(code)


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(item) for item in value], type(value))
    return types.float64 if isinstance(value, float) else types.int64


def _rebuild(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """The reverse of `runtime._flatten`."""
    if isinstance(kind, types.BaseTuple):
        items = [_rebuild(context, builder, item, words) for item in kind]
        return context.make_tuple(builder, kind, items)
    if not isinstance(kind, types.Array):
        return builder.bitcast(next(words), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    # In NumPy's ABI an array object has, after Python's header: data, ndim, a pointer to the shape.
    header = builder.add(next(words), _WORD(object.__basicsize__))
    data = builder.inttoptr(_word_at(builder, header, 0), array.data.type)
    shape = [_word_at(builder, _word_at(builder, header, 2), axis) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def _word_at(builder: Any, address: Any, index: int) -> Any:
    return builder.load(cgutils.gep(builder, builder.inttoptr(address, _WORD.as_pointer()), index))
