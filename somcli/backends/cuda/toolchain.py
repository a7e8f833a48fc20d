"""What Triton needs of the machine to build its kernels, which it would find out only late."""

import os
import shutil
import subprocess
import sysconfig
import tempfile

import triton

from somcli.errors import InputError, option


def check_toolchain() -> None:
    """Refuses a machine with no C compiler, no Python headers or no writable cache for Triton."""
    otherwise = f"or leave out {option('device')}."
    names = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not (compiler := next(filter(None, map(shutil.which, names)), None)):
        raise InputError(
            "Triton needs a C compiler to launch its kernels. Install gcc or clang, name one in "
            f"$CC, {otherwise}"
        )
    if not _finds_python_headers(compiler):
        raise InputError(
            f"Triton needs Python.h, which {compiler} cannot find. Install Python's headers, "
            f"such as the package python3-dev, {otherwise}"
        )
    folder = triton.knobs.cache.dir
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Triton cannot keep its kernels in {folder}: {error.strerror}. "
            f"Set TRITON_CACHE_DIR to a writable folder, {otherwise}"
        ) from None


def _finds_python_headers(compiler: str) -> bool:
    """Asks the compiler, which also looks where $CPATH says, with the folder that Triton adds."""
    folder = sysconfig.get_paths(scheme="posix_prefix")["include"]
    command = [compiler, "-E", f"-I{folder}", "-x", "c", "-"]
    done = subprocess.run(command, input=b"#include <Python.h>\n", capture_output=True)
    return done.returncode == 0
