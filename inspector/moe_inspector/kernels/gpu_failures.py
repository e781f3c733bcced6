"""Tells the failures of a machine's GPU or of its compilers from mistakes in our code.

Triton and torch raise plain RuntimeErrors for both, so an error is known by where it arose or by its text.
Whatever is not known here counts as our mistake.
"""

import re
import subprocess
import traceback

import torch

from moe_inspector.model import UsageError
from moe_inspector.model.errors import KernelUnavailable

_FULL = re.compile(r"(CUDA|HIP)\b.*out of memory|BLAS_STATUS_ALLOC_FAILED")
_BUSY = re.compile(r"(CUDA|HIP)\b.*busy or unavailable")
_UNSUPPORTED = re.compile(r"no kernel image is available|HIP error: invalid device function")
_TRITON_SET_UP = re.compile(r"triton\.(knobs|runtime\.(driver|cache))")
_TRITON_COMPILER = re.compile(r"triton\.(compiler\.\w+|backends\.\w+\.compiler)")


class GpuFailure(KernelUnavailable):
    """The GPU could not do some work that the CPU could."""

    def __init__(self, reason: str, lasting: bool) -> None:
        super().__init__("gpu", reason, instead="cpu")
        self.args = reason, lasting  # What pickle calls the class with.
        self.lasting = lasting
        """Whether every later attempt in this process would fail too."""


def gpu_failure(error: Exception) -> GpuFailure | None:
    """The failure of the GPU or its compilers that an error stands for, or None if it is another error."""
    if isinstance(error, GpuFailure):
        return error
    if isinstance(error, UsageError) and isinstance(error.__context__, RuntimeError):
        error = error.__context__  # A matrix's `to` words all of torch's errors as a wrong device.
    if isinstance(error, RuntimeError):
        if isinstance(error, torch.OutOfMemoryError) or _FULL.search(str(error)):
            return GpuFailure("the GPU's memory is full", lasting=False)
        if _BUSY.search(str(error)):
            return GpuFailure("another process holds the GPU", lasting=False)
        if _UNSUPPORTED.search(str(error)):
            return GpuFailure(f"torch {torch.__version__} was not built for this GPU", lasting=True)
    reason = _why_triton_failed(error)
    return None if reason is None else GpuFailure(reason, lasting=True)


def _why_triton_failed(error: Exception) -> str | None:
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    if "triton.runtime.build" in modules:
        if isinstance(error, subprocess.CalledProcessError):
            return f"{error.cmd[0]} could not build Triton's launcher (it needs Python's headers and the GPU's driver)"
        if "Failed to find C compiler" in str(error) or isinstance(error, FileNotFoundError):
            return "Triton finds no C compiler (install gcc or clang, or set CC)"
        return f"Triton cannot build its launcher ({_last_line(error)})"
    is_broken_install = "triton" in modules and isinstance(error, ImportError | OSError)
    if is_broken_install or any(map(_TRITON_SET_UP.fullmatch, modules)):
        return f"Triton cannot start ({_last_line(error)})"
    if any(map(_TRITON_COMPILER.fullmatch, modules)):
        return f"Triton cannot compile the kernel ({_last_line(error)})"
    return None


def _last_line(error: BaseException) -> str:
    """The point of a compiler's error, which comes after an excerpt of the source, and in the innermost error."""
    while error.__cause__ is not None:
        error = error.__cause__
    lines = [line.strip() for line in str(error).partition("Repro command:")[0].splitlines() if line.strip()]
    return lines[-1].rstrip(".") if lines else type(error).__name__
