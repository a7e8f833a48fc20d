"""Compiles every Triton kernel for an H100, which needs no card. The interpreter is laxer."""

import triton
from triton.backends.compiler import GPUTarget

from somcli.backends.cuda import kernels


def build(kernel, types, *constants):
    kinds = types.split() + ["constexpr"] * len(constants)
    values = dict(zip(kernel.arg_names[-len(constants) :], constants, strict=True))
    source = triton.compiler.ASTSource(
        kernel, dict(zip(kernel.arg_names, kinds, strict=True)), values
    )
    return triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"]


for width in 16, 128:
    types = "*fp16 *fp32 *fp16 *fp32 *fp32 *fp32 *fp32 i32 i32"
    assert "mma" in build(kernels.screen, types, width, min(width, 64), 128, 64, True)
for metric in 0, 2, 4:
    types = "*fp32 *fp64 *i32 *i64 *i64 *fp64 *i32 i32 i32 i32 fp32"
    assert "f64" in build(kernels.recheck, types, metric, 32, 64, 2)
for flag in False, True:
    types = "*fp32 *i32 *fp64 *fp64 *i64 *i64 i32 i32"
    assert "add.u64" in build(kernels.add_rows, types, flag, flag, 32, 32)
