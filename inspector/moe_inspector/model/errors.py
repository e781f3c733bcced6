"""Every expected failure. A message names the cause and can be shown as it is."""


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


class BackendUnavailable(Error):
    """The backend that was asked for cannot run here."""


def no_weights(source: str) -> NoWeights:
    return NoWeights(f"{source} holds no weights. Open the checkpoint's folder or Hub id instead.")
