"""The exceptions for expected failures. Each message names the cause and can be shown to the user as it is."""

import reprlib
from contextlib import suppress
from typing import Any


class Error(Exception):
    """The base of every failure that moe-inspector expects."""


class SourceError(Error):
    """A checkpoint, a config or one of their tensors cannot be read."""


class NoWeights(Error):
    """Tensor values were asked of a snapshot or a lone config."""


class UsageError(Error, ValueError):
    """An argument is wrong, or contradicts another."""


class NotFound(Error, KeyError):
    """The checkpoint has no such module."""

    def __str__(self) -> str:
        # KeyError would put quotes around the message.
        return str(self.args[0])


class CannotApply(Error):
    """A step cannot be taken on this checkpoint. The message says why, in a whole sentence."""


class CannotTrace(Error):
    """transformers cannot run this model, or not as an engine would."""


class CannotWrite(Error):
    """The disk is full, or refuses what is written to it."""


class BackendUnavailable(Error):
    """The backend that was asked for cannot run here."""


class KernelUnavailable(BackendUnavailable):
    """A kernel cannot run on one backend. A caller that has its own name for that choice words these facts itself."""

    def __init__(self, backend: str, reason: str, instead: str) -> None:
        super().__init__(backend, reason, instead)
        self.backend, self.reason, self.instead = backend, reason, instead

    def __str__(self) -> str:
        return f"The {self.backend} backend cannot run: {self.reason}. Use the {self.instead} backend."


class FallbackWarning(RuntimeWarning):
    """Work that was meant for the GPU ran on the CPU. The message says why."""


class NotInstalled(Error):
    """A package is missing that only the full install brings."""


def require_type(name: str, value: object, kinds: Any, wanted: str) -> None:
    """Refuse an argument of the wrong type, before it fails somewhere deep. `wanted` is `kinds` in words."""
    if not isinstance(value, kinds):
        raise UsageError(f"{name} must be {wanted}, not {reprlib.repr(value)}.")


def whole_number(name: str, value: Any) -> int:
    """Return the value as an int, or raise UsageError. NumPy numbers and one-element tensors are accepted too."""
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        if int(value) == value:
            return int(value)
    raise UsageError(f"{name} must be a whole number, not {reprlib.repr(value)}.")


def no_weights(source: str) -> NoWeights:
    """Make the error to raise when weights are asked of a source that has none."""
    return NoWeights(f"{source} holds no weights. Open the checkpoint's folder or Hub id instead.")
