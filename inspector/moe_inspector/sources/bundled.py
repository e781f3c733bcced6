"""The samples and notebooks that come with the package."""

import json
from pathlib import Path

from moe_inspector.model import SourceError

SAMPLE_PREFIX = "sample:"
DEFAULT_SAMPLE = f"{SAMPLE_PREFIX}minimax-m3-quark-fp8-shared"
_ORIGINALS = {f"{SAMPLE_PREFIX}tiny-moe-nonsense": f"{SAMPLE_PREFIX}tiny-moe"}

SAMPLES_WITH_WEIGHTS = {
    "tiny-moe": "A toy with real weights, trained for a few minutes on one book.",
    "tiny-moe-nonsense": "An MXFP4 export of sample:tiny-moe, with real weights and one planted fault.",
}
"""Each is a checkpoint's folder, with the note that describes it. The others are snapshots."""


def bundled(folder: str) -> Path:
    """The path of a bundled folder: inside the package when installed from a wheel, else at the top of the checkout."""
    package = Path(__file__).parents[1]
    installed = package / "bundled" / folder
    return installed if installed.is_dir() else package.parents[1] / folder


def sample_names() -> list[str]:
    return sorted(_sample_paths())


def sample_path(name: str) -> Path:
    """A snapshot's file, or the folder of a sample that has weights."""
    if path := _sample_paths().get(name):
        return path
    if name in SAMPLES_WITH_WEIGHTS:
        raise SourceError(f"{SAMPLE_PREFIX}{name} has weights, so it comes only with the full install.")
    raise SourceError(f"There is no sample named {name!r}. The samples are: {', '.join(sample_names())}.")


def sample_note(name: str) -> str:
    """What a sample shows, without opening it."""
    return SAMPLES_WITH_WEIGHTS.get(name) or str(json.loads(sample_path(name).read_bytes())["note"])


def is_sample(source: str) -> bool:
    return source.startswith(SAMPLE_PREFIX)


def original_of(source: str) -> str | None:
    """The source that a sample was exported from. None for a sample that has no original, and for any other source."""
    return _ORIGINALS.get(source)


def _sample_paths() -> dict[str, Path]:
    snapshots = {path.stem: path for path in bundled("sample_configs").glob("*.json")}
    folders = (bundled("sample_models") / name for name in SAMPLES_WITH_WEIGHTS)
    return snapshots | {folder.name: folder for folder in folders if folder.is_dir()}
