"""Which implementation of a kernel runs, and on which device."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Generic, TypeVar

import torch

from moe_inspector.kernels.gpu_failures import GpuFailure, gpu_failure
from moe_inspector.model import FallbackWarning, UsageError, missing_packages, require_packages
from moe_inspector.model.errors import KernelUnavailable

BACKENDS = ("auto", "reference", "cpu", "gpu")

Value = TypeVar("Value")

_lasting_reason: str | None = None
"""Why the GPU failed earlier in this process, if it would do so again."""


@dataclass(frozen=True)
class Ran(Generic[Value]):
    """What some work returned, and where it ran."""

    value: Value
    backend: str
    fallback: str | None = None
    """The warning, if the work was meant for the GPU and ran on the CPU."""


def run_on(backend: str, home: torch.device, work: Callable[[str, torch.device], Value]) -> Ran[Value]:
    """Call `work(backend, device)` with the backend and the device that suit an input on `home`.

    If the GPU is full or Triton cannot build a kernel, "gpu" raises BackendUnavailable, and "auto" gives a
    FallbackWarning and calls `work` again for the CPU. So `work` must be able to start over, and should hand the
    backend that it was given to the kernels that it calls. Any other error passes through.
    """
    global _lasting_reason
    name, device = choose(backend, home)
    if (backend, name) != ("auto", "gpu"):
        return Ran(_attempt(work, name, device), name)
    if (reason := _lasting_reason) is None:
        try:
            return Ran(_attempt(work, name, device), name)
        except GpuFailure as failure:
            # Only the words are kept, since the traceback holds on to the failed attempt's GPU memory.
            reason = failure.reason
            if failure.lasting:
                _lasting_reason = reason
    fallback = f"The CPU is used in place of the GPU, because {reason}."
    # From this one place, so that Python shows each reason once.
    warnings.warn(fallback, FallbackWarning, stacklevel=1)
    return Ran(_attempt(work, *choose("cpu", home)), "cpu", fallback)


def _attempt(work: Callable[[str, torch.device], Value], backend: str, device: torch.device) -> Value:
    try:
        return work(backend, device)
    except Exception as error:
        failure = gpu_failure(error) if backend == "gpu" else None
        if failure is None or failure is error:
            raise
        raise failure from error
    finally:
        failure = None  # Its traceback holds this frame, and that circle would keep the GPU's memory taken.


def load_kernel(package: str, backend: str) -> ModuleType:
    """Import a kernel's module for one backend, and with it that backend's compiler."""
    try:
        return import_module(f"{package}.{backend}")
    except ImportError as error:
        if backend == "gpu":
            raise  # For run_on, which can tell whether Triton is at fault.
        raise KernelUnavailable(backend, str(error), instead="reference") from error


def why_no_gpu() -> str | None:
    """The reason why the gpu backend cannot run here, or None if it can."""
    if torch.version.cuda is None and torch.version.hip is None:
        return f"torch {torch.__version__} was built without CUDA or ROCm"
    if not torch.cuda.is_available():
        return "torch sees no CUDA or ROCm device"
    return _why_no_triton()


def _why_no_triton() -> str | None:
    return "Triton is not installed (torch's GPU builds for Linux bring it)" if missing_packages("triton") else None


def choose(backend: str, home: torch.device) -> tuple[str, torch.device]:
    """The backend to run for an input that lives on `home`, and the device that it runs on."""
    if backend not in BACKENDS:
        raise UsageError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}.")
    if backend == "auto":
        backend = "cpu" if why_no_gpu() else "gpu"
    if backend == "reference":
        return backend, home
    if backend == "cpu":
        require_packages("The cpu backend", "numba")
        return backend, torch.device("cpu")
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if reason := _why_no_triton() if interpreted else why_no_gpu():
        raise GpuFailure(reason, lasting=True)
    if interpreted:
        return backend, torch.device("cpu")
    return backend, home if home.type == "cuda" else torch.device("cuda")
