"""Opens a source, given as a path, a Hub id, a URL or a sample's name, and returns its Contents."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from moe_inspector.model import SourceError, UsageError, require_type
from moe_inspector.sources.bundled import SAMPLE_PREFIX, SAMPLES_WITH_WEIGHTS, is_sample, sample_path
from moe_inspector.sources.configs import MAX_BYTES, parse_json
from moe_inspector.sources.contents import Contents, Store
from moe_inspector.sources.files.reading import open_document, open_store
from moe_inspector.sources.folder import Folder, cached_revision, is_hub_cache

Source = str | os.PathLike[str]
"""A path, a Hub id or URL, or sample:NAME."""

_HUB_ID = re.compile(r"(?:hf://)?(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")
_HUB_PATH = re.compile(r"/([^/]+/[^/]+)(?:/(tree|blob|resolve|raw)/(refs/pr/\d+|[^/]+)(?:/(.*?))?)?/?")


def open_source(source: Source, revision: str | None = None) -> Contents:
    """Read the configs and tensor headers of a source. A path that exists wins over a Hub id of the same name."""
    require_type("revision", revision, str | None, "the name of a branch, tag or commit")
    text = _text_of(source, "A source is a path, a Hub id or URL, or sample:NAME")
    try:
        if is_sample(text):
            name = text.removeprefix(SAMPLE_PREFIX)
            return _open_path(sample_path(name), text, revision).with_note(SAMPLES_WITH_WEIGHTS.get(name))
        if os.path.lexists(path := Path(os.path.expanduser(text))):  # noqa: PTH111 - Path's raises on ~nobody
            return _open_path(path, text, revision)
    except OSError as error:
        raise SourceError(f"{text} cannot be read: {error.strerror}.") from error
    if text.startswith(("https://", "http://", "huggingface.co/", "hf.co/")):
        return _open_url(text, revision)
    if isinstance(source, str) and (found := _HUB_ID.fullmatch(text)) and not _is_file_name(text):
        return _open_hub(found[1], _one_revision(found[2], revision), text)
    raise SourceError(f"{text} does not exist. A source is a path, a Hub id or URL, or sample:NAME.")


def open_files(source: Source) -> Store:
    """The files of a folder, a file's folder, a sample or a Hub id. They need not be a checkpoint's."""
    text = _text_of(source, "A folder or a Hub id is needed")
    local = sample_path(text.removeprefix(SAMPLE_PREFIX)) if is_sample(text) else text
    if os.path.exists(path := Path(os.path.expanduser(local)).absolute()):  # noqa: PTH110, PTH111 - Path's raise
        return Folder(cached_revision(path, None) if is_hub_cache(path) else path if path.is_dir() else path.parent)
    if isinstance(source, str) and (found := _HUB_ID.fullmatch(text)) and not _is_file_name(text):
        from moe_inspector.sources.hub.opening import open_hub_files

        return open_hub_files(found[1], found[2] or "main")
    raise SourceError(f"{text} is neither a folder nor a Hub id.")


def open_pasted(data: bytes, label: str) -> Contents | None:
    """Open a pasted config or snapshot, with or without a Markdown fence. None for other text, such as a log."""
    text = data.decode(json.detect_encoding(data), errors="replace").strip()
    text = text.removeprefix("```json").strip("`").strip()
    if not text.startswith("{") or not re.search(
        r'"(architectures|model_type|moe-inspector snapshot)"', text[:100_000]
    ):
        return None
    if len(data) > MAX_BYTES:
        raise SourceError(f"{label} is over the limit of {MAX_BYTES // 10**6} MB.")
    return open_document(parse_json(text, label), label)


def _text_of(source: Source, expected: str) -> str:
    if not isinstance(source, str | os.PathLike) or not (text := os.fsdecode(source)).strip() or "\0" in text:
        raise UsageError(f"{expected}, not {source!r}.")
    return text


def _is_file_name(text: str) -> bool:
    return text.endswith((".json", ".safetensors"))


def _one_revision(inline: str | None, revision: str | None) -> str | None:
    if inline and revision and inline != revision:
        raise UsageError(f"The source names revision {inline}, but revision {revision} was asked for.")
    return inline or revision


def _open_path(path: Path, label: str, revision: str | None) -> Contents:
    address = label if is_sample(label) else str(path.absolute())
    if is_hub_cache(path):
        folder = cached_revision(path, revision)
        return open_store(Folder(folder), label).found_at(str(folder.absolute()) if revision else address)
    if revision is not None:
        raise UsageError(f"{label} is not on the Hub, so it has no revisions.")
    if path.is_dir():
        return open_store(Folder(path.absolute()), label).found_at(address)
    return open_store(Folder(path.absolute().parent), label, path.name).found_at(address)


def _open_url(url: str, revision: str | None) -> Contents:
    from huggingface_hub import constants

    hosts = ("huggingface.co", "www.huggingface.co", "hf.co", urlsplit(constants.ENDPOINT).netloc)
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
    except ValueError as error:
        raise SourceError(f"{url} is not a URL: {error}.") from None
    found = _HUB_PATH.fullmatch(parts.path)
    if parts.netloc not in hosts or found is None:
        raise SourceError(f"{url} is not the address of a model on the Hugging Face Hub.")
    repo, view, inline, inside = (unquote(piece or "") for piece in found.groups())
    folder, _, file = (inside, "", "") if view == "tree" else inside.rpartition("/")
    return _open_hub(repo, _one_revision(inline, revision), repo, folder and f"{folder}/", file or None)


def _open_hub(repo: str, revision: str | None, label: str, folder: str = "", file: str | None = None) -> Contents:
    from moe_inspector.sources.hub.opening import open_hub  # huggingface_hub is slow to import.

    address = f"{repo}@{revision}" if revision else repo
    if folder or file:
        view = f"{'blob' if file else 'tree'}/{quote(revision or 'main', safe='')}"
        address = f"https://huggingface.co/{repo}/{view}/{quote(folder + (file or ''))}"
    return open_hub(repo, revision, label, folder, file).found_at(address)
