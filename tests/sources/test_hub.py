import json
import os
import re
import signal
import subprocess
import sys
import threading
from itertools import repeat

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants

import moe_inspector as mi
from moe_inspector.model.patterns import expand
from moe_inspector.model.scheme import FP8_BLOCK, MXFP4
from moe_inspector.sources import budget, ranges
from moe_inspector.sources.hub.failures import Unreachable
from tests.builders import INDEX, LINEARS, fp8, moe, quark, shard_name
from tests.sources.hub_requests import write_sparse
from tests.sources.mock_hub import FIRST, REPO, SECOND, SIGNATURE, Hub, blob_of

MODEL = moe(layout="stacked").store(LINEARS, MXFP4).declare(quark(MXFP4))
STACK = "model.layers.2.mlp.experts.down_proj"
LOGIN_PAGE = b"<!DOCTYPE html><html><body>Sign in to use this network</body></html>"


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    for name in ("HF_ASSETS_CACHE", "HF_HUB_CACHE"):
        monkeypatch.setattr(constants, name, str(tmp_path / name))


@pytest.fixture
def hub(tmp_path, monkeypatch, fresh_cache):
    server = Hub(tmp_path / "hub")
    MODEL.write(server.root / FIRST, shards=3, seeded=True)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", "anyone")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    huggingface_hub.close_session()
    yield server
    server.stop()
    huggingface_hub.close_session()


@pytest.fixture
def cdn(hub):
    server = Hub(hub.root)
    hub.cdn = server.url
    yield server
    server.stop()


def download(tmp_path, model=MODEL, commit=FIRST):
    """Put a model where huggingface_hub would have downloaded it."""
    root = tmp_path / "HF_HUB_CACHE/models--org--tiny"
    folder = model.write(root / "snapshots" / commit, shards=3, seeded=True)
    (root / "refs").mkdir(exist_ok=True)
    (root / "refs/main").write_text(commit)
    return folder


def assert_reads_head(checkpoint):
    np.testing.assert_array_equal(mi.read(checkpoint, "lm_head").dequantize().numpy(), MODEL.values("lm_head"))


def test_opening_takes_one_request_a_file_and_little_beyond_the_headers(hub):
    checkpoint = mi.open(REPO)
    assert checkpoint.contents.tensors.keys() == MODEL.tensors.keys()
    sizes = {file: size for file, _, size in hub.sent}
    assert len(sizes) == len(hub.sent) == 5
    for shard in checkpoint.contents.shards:
        assert shard.data_start <= sizes[shard.file] < shard.data_start + 8192
    assert checkpoint.contents.store.fetched == sum(sizes.values())


def test_a_header_that_is_longer_than_expected_takes_a_second_request(hub):
    path = hub.root / FIRST / shard_name(2, 3)
    raw = path.read_bytes()
    end = 8 + int.from_bytes(raw[:8], "little")
    path.write_bytes((end - 8 + 50_000).to_bytes(8, "little") + raw[8:end] + b" " * 50_000 + raw[end:])
    checkpoint = mi.open(REPO)
    assert (checkpoint.contents.tensors.keys(), checkpoint.contents.damage) == (MODEL.tensors.keys(), [])
    assert [file for file, *_ in hub.sent].count(path.name) == 2


def test_headers_are_fetched_in_parallel(hub):
    # No shard gets an answer until all three have been asked for.
    meeting = threading.Barrier(3, timeout=20)
    hub.before_sending = lambda name, _: name.endswith(".safetensors") and meeting.wait()
    assert len(mi.open(REPO).contents.shards) == 3
    assert not meeting.broken


def test_headers_are_cached_until_the_revision_moves(hub):
    mi.open(REPO)
    hub.sent.clear()
    assert mi.open(REPO).architecture.layers == 4
    assert hub.sent == []
    moe(layers=2).write(hub.root / SECOND, shards=3)
    hub.refs["main"] = SECOND
    assert mi.open(REPO).contents.tensors.keys() == moe(layers=2).tensors.keys()


def test_reading_an_expert_fetches_only_its_bytes(hub):
    checkpoint = mi.open(REPO)
    hub.sent.clear()
    values = mi.read(checkpoint, checkpoint.expert(2, 3, "down")).dequantize()
    np.testing.assert_array_equal(values.numpy(), MODEL.values(STACK)[3])
    assert [size for *_, size in hub.sent] == [128 * 64 // 2, 128 * 64 // 32]


def test_tensors_that_touch_come_in_one_request(hub):
    checkpoint, name = mi.open(REPO), "model.layers.0.mlp.down_proj"
    hub.sent.clear()
    np.testing.assert_array_equal(mi.read(checkpoint, name).dequantize().numpy(), MODEL.values(name))
    assert [size for *_, size in hub.sent] == [checkpoint.modules[name].nbytes]


def test_a_gated_model_opens_only_with_its_token(hub, monkeypatch):
    hub.token = "friend"
    with pytest.raises(mi.Error, match=r"is gated.*HF_TOKEN"):
        mi.open(REPO)
    monkeypatch.setenv("HF_TOKEN", "friend")
    assert mi.open(REPO).has_weights


@pytest.mark.parametrize(
    ("source", "revision", "message"),
    [
        ("org/absent", None, "no such model"),
        (REPO, "v9", "no revision v9"),
        (f"{REPO}@main", "v9", "names revision main"),
        ("{url}/org", None, "not the address of a model"),
    ],
)
def test_what_is_missing_is_named(hub, source, revision, message):
    with pytest.raises(mi.Error, match=message):
        mi.open(source.format(url=hub.url), revision=revision)


@pytest.mark.parametrize("how", ["by choice", "by accident"])
def test_offline_only_what_was_seen_before_opens(hub, monkeypatch, how):
    mi.open(REPO)
    if how == "by choice":
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    else:
        hub.stop()
    checkpoint = mi.open(REPO)
    assert checkpoint.contents.tensors.keys() == MODEL.tensors.keys()
    with pytest.raises(mi.Error, match="offline"):
        mi.read(checkpoint, "lm_head")
    with pytest.raises(mi.Error, match="offline"):
        mi.open("org/other")


def test_a_downloaded_model_is_read_from_disk(hub, tmp_path):
    download(tmp_path)
    checkpoint = mi.open(REPO)
    assert_reads_head(checkpoint)
    assert mi.check(checkpoint, values=True).ok
    assert hub.sent == []


def test_only_what_has_not_been_downloaded_is_fetched(hub, tmp_path):
    (download(tmp_path) / shard_name(2, 3)).unlink()
    assert mi.open(REPO).contents.damage == []
    assert [file for file, *_ in hub.sent] == [shard_name(2, 3)]


def test_a_download_of_an_older_commit_serves_only_the_files_that_are_unchanged(hub, tmp_path):
    old = download(tmp_path)
    (blobs := old.parents[1] / "blobs").mkdir()
    for file in old.iterdir():
        (blobs / blob_of(file)).hardlink_to(file)
    MODEL.configure(rope_theta=5).write(hub.root / SECOND, shards=3, seeded=True)
    hub.refs["main"] = SECOND
    assert mi.open(REPO).config["rope_theta"] == 5
    assert [file for file, *_ in hub.sent] == ["config.json"]


def test_a_damaged_download_is_not_blamed_on_the_hub(hub, tmp_path):
    (download(tmp_path) / shard_name(2, 3)).write_bytes(b"")
    report = mi.check(REPO)
    assert [finding.rule for finding in report.findings] == ["shard-damaged"]
    assert report.notes == [f"{shard_name(2, 3)} came from the local cache, and may be sound on the Hub."]


@pytest.mark.parametrize("outage", [None, (401,), (429,), (503,), (200, LOGIN_PAGE)])
@pytest.mark.parametrize("seen_before", [False, True])
def test_a_downloaded_copy_serves_whatever_ails_the_hub(hub, tmp_path, outage, seen_before):
    if seen_before:
        mi.open(REPO)
    download(tmp_path)
    hub.outage = outage
    if outage is None:
        hub.stop()
    checkpoint = mi.open(REPO)
    assert_reads_head(checkpoint)
    assert "the copy in the local cache" in checkpoint.contents.note


def test_a_server_that_ignores_ranges_gives_headers_but_no_weights(hub):
    hub.ranges = False
    checkpoint = mi.open(REPO)
    assert checkpoint.contents.tensors.keys() == MODEL.tensors.keys()
    with pytest.raises(mi.Error, match="ignores range requests"):
        mi.read(checkpoint, "lm_head")


@pytest.mark.parametrize(
    ("source", "layers"),
    [
        ("{url}/org/tiny", 4),
        ("https://huggingface.co/org/tiny/?library=vllm", 4),
        ("hf://org/tiny@v2", 2),
        ("hf.co/org/tiny/tree/v2", 2),
        ("{url}/org/tiny/blob/refs%2Fpr%2F1/config.json", 2),
        ("{url}/org/tiny/tree/refs/pr/1/inner", 3),
        ("{url}/org/tiny/resolve/v2/inner/model.safetensors?download=true", 3),
    ],
)
def test_a_url_gives_repository_revision_and_folder(hub, source, layers):
    moe(layers=2).write(hub.root / SECOND)
    moe(layers=3).write(hub.root / SECOND / "inner")
    hub.refs |= {"v2": SECOND, "refs/pr/1": SECOND}
    checkpoint = mi.open(source.format(url=hub.url))
    assert (checkpoint.architecture.layers, checkpoint.has_weights) == (layers, True)
    assert "?" not in checkpoint.contents.address
    assert mi.open(checkpoint.contents.address).architecture.layers == layers


def short(status, body, headers):
    return status, body[:-1], headers


def cut_off(status, body, headers):
    return status, body[:-1], headers | {"Content-Length": len(body)}


def too_long(status, body, headers):
    return status, body + b" ", headers


def of_a_shorter_file(status, body, _):
    return status, body[:100], {"Content-Range": "bytes 0-99/100"}


def busy(*_):
    return 429, b"", {}


def login_page(*_):
    return 200, LOGIN_PAGE, {}


def login_page_as_a_range(*_):
    return 206, LOGIN_PAGE, {"Content-Range": f"bytes 0-{len(LOGIN_PAGE) - 1}/{len(LOGIN_PAGE)}"}


def garbled(status, body, headers):
    return status, body[:8] + b"?" * (len(body) - 8), headers


def assert_opens_whole():
    checkpoint = mi.open(REPO)
    assert (checkpoint.config, checkpoint.contents.damage) == (MODEL.config, [])


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (short, "broke off"),
        (cut_off, "broke off"),
        (too_long, "wrong length"),
        (of_a_shorter_file, "wrong length"),
        (busy, "limiting"),
    ],
)
def test_a_bad_reply_is_retried_and_never_taken_for_data(hub, monkeypatch, mishap, message):
    monkeypatch.setattr("time.sleep", lambda _: None)
    hub.mishaps = repeat(mishap)
    with pytest.raises(mi.Error, match=message):
        mi.open(REPO)
    hub.mishaps = repeat(mishap, 2)
    assert_opens_whole()


@pytest.mark.parametrize("file", ["config.json", INDEX, shard_name(2, 3)])
@pytest.mark.parametrize("mishap", [login_page, login_page_as_a_range])
@pytest.mark.parametrize("lists_sizes", [True, False])
def test_a_login_page_is_named_and_not_cached(hub, file, mishap, lists_sizes):
    hub.unlucky, hub.mishaps, hub.lists_sizes = file, repeat(mishap), lists_sizes
    with pytest.raises(mi.Error, match=f"{file} was answered with a web page"):
        mi.open(REPO)
    hub.mishaps = iter(())
    assert_opens_whole()


@pytest.mark.parametrize("file", [INDEX, shard_name(2, 3)])
@pytest.mark.parametrize("mishap", [garbled, of_a_shorter_file])
def test_what_passes_for_a_damaged_file_is_not_cached(hub, file, mishap):
    hub.unlucky, hub.mishaps, hub.lists_sizes = file, repeat(mishap), False
    assert [damage.file for damage in mi.open(REPO).contents.damage] == [file]
    hub.mishaps = iter(())
    assert_opens_whole()


@pytest.mark.parametrize("reply", [LOGIN_PAGE, b"{}", b'{"id": "org/tiny", "siblings": []}'])
def test_a_list_of_files_that_is_none_is_named(hub, reply):
    hub.outage = (200, reply)
    with pytest.raises(mi.Error, match="not a list of files"):
        mi.open(REPO)


def test_a_cache_that_was_damaged_on_disk_is_fetched_again(hub, tmp_path):
    mi.open(REPO)
    for entry in (tmp_path / "HF_ASSETS_CACHE/moe-inspector").iterdir():
        entry.write_bytes(entry.read_bytes()[:-5])
    assert_opens_whole()


@pytest.mark.parametrize("status", [429, 500, 503])
def test_cached_headers_serve_while_the_hub_fails_but_not_once_it_refuses(hub, status):
    hub.outage = (status,)
    with pytest.raises(mi.Error, match=f"HTTP {status}"):
        mi.open(REPO)
    hub.outage = None
    mi.open(REPO)
    hub.outage = (status,)
    assert mi.open(REPO).contents.tensors.keys() == MODEL.tensors.keys()
    hub.outage = (403,)
    with pytest.raises(mi.Error, match="HTTP 403"):
        mi.open(REPO)


def test_no_token_follows_a_redirect_to_another_server(hub, cdn):
    assert mi.open(REPO).contents.tensors.keys() == MODEL.tensors.keys()
    assert (hub.tokens, cdn.tokens) == ({"Bearer anyone"}, {None})


@pytest.mark.parametrize(
    ("outage", "symptom"), [(None, "cannot be reached"), ((403,), "HTTP 403"), ((200, LOGIN_PAGE), "web page")]
)
def test_a_blocked_cdn_is_named_without_its_signed_url(hub, cdn, outage, symptom):
    cdn.outage = outage
    if outage is None:
        cdn.stop()
    with pytest.raises(mi.Error, match=f"CDN .* 127.0.0.1:{cdn.server_port}, .*{symptom}.* blocked") as raised:
        mi.open(REPO)
    assert SIGNATURE not in str(raised.value)


def test_a_cached_config_does_not_hide_a_blocked_cdn(hub, cdn, tmp_path):
    for shard in list(download(tmp_path).glob("*.safetensors")):
        shard.unlink()
    cdn.outage = (403,)
    with pytest.raises(mi.Error, match="CDN"):
        mi.open(REPO)


def test_values_give_up_on_a_cdn_that_is_blocked_after_the_headers(hub, cdn):
    MODEL.write(hub.root / SECOND, shards=20, seeded=True)
    hub.refs["main"] = SECOND
    checkpoint = mi.open(REPO)
    checkpoint.contents.store.readers, cdn.outage, before = 1, (403,), len(cdn.requests)
    gaps = [gap for gap in mi.check(checkpoint, values=True).not_checked if "CDN" in gap]
    assert any(gap.startswith(f"values in all {len(checkpoint.contents.shards)} shards") for gap in gaps)
    assert len(cdn.requests) - before == 3


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize("options", [[], ["--values"]])
def test_ctrl_c_ends_the_command_while_requests_hang(hub, tmp_path, options):
    is_hanging, may_answer = threading.Event(), threading.Event()

    def hang(name, first):
        if name.endswith(".safetensors") and (first or not options):
            is_hanging.set()
            may_answer.wait()

    hub.before_sending = hang
    # A shell that starts the tests in the background makes them ignore SIGINT.
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from moe_inspector.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "check", REPO, *options]
    with subprocess.Popen(command, env=os.environ | hub.environment(tmp_path), stderr=subprocess.PIPE) as process:
        try:
            assert is_hanging.wait(60)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]  # Waiting for the threads would take 90 seconds.
        finally:
            may_answer.set()
    assert process.returncode == 130
    assert b"Traceback" not in errors


def names_in(gap):
    return {name for pattern in gap.rpartition("): ")[2].split(", ") for name in expand(pattern)}


def test_values_keep_to_their_requests_and_name_exactly_what_they_leave(hub, monkeypatch):
    model = moe(experts=16, hidden=256, width=256).store(LINEARS, FP8_BLOCK, scale_name="weight_scale_inv")
    folder = model.declare(fp8()).write(hub.root / SECOND, shards=3, seeded=True)
    hub.refs["main"] = SECOND
    monkeypatch.setattr(budget, "MAX_REQUESTS", 120)
    monkeypatch.setattr(budget, "KEPT_BYTES", 0)
    monkeypatch.setattr(ranges, "NETWORK_GAP", 0)
    checkpoint = mi.open(REPO)
    hub.sent.clear()
    [gap] = [gap for gap in mi.check(checkpoint, values=True).not_checked if "scale tensors, which were not" in gap]
    scales = {checkpoint.contents.locate(name)[:2]: name for name in model.tensors if "scale" in name}
    read = {scales[file, first] for file, first, _ in hub.sent[:48] if (file, first) in scales}  # They come first.
    assert 48 <= len(hub.sent) <= 120
    assert names_in(gap) == set(scales.values()) - read
    assert {re.search(r"layers\.(\d)", name)[1] for name in read if ".experts." in name} == {"1", "2", "3"}
    assert not any("rate limit" in gap for gap in mi.check(folder, values=True).not_checked)


def test_experts_that_may_be_zero_are_no_error_where_their_codes_were_not_read(hub, monkeypatch):
    model = moe(experts=16).store(LINEARS, FP8_BLOCK, scale_name="weight_scale_inv").declare(fp8())
    model.write(hub.root / SECOND)
    hub.refs["main"] = SECOND
    monkeypatch.setattr(budget, "MAX_REQUESTS", 16)
    monkeypatch.setattr(budget, "KEPT_BYTES", 0)
    monkeypatch.setattr(ranges, "MAX_READ", 1 << 18)
    report = mi.check(REPO, values=True)
    [gap] = [gap for gap in report.not_checked if "may be all zero" in gap]
    assert "model.layers.3.mlp.experts.1.up_proj.weight" in names_in(gap)
    assert report.ok


def test_deepseek_v3_opens_in_two_requests_a_shard_and_its_values_stay_under_the_limit(hub, cdn):
    """With 30 experts a layer, whose scales still take 6,000 reads. hub_requests.py counts with all 256."""
    contents = mi.open("sample:deepseek-v3-fp8").contents
    is_dropped = re.compile(r"experts\.([3-9]\d|\d{3})\.").search
    contents.tensors = {name: entry for name, entry in contents.tensors.items() if not is_dropped(name)}
    write_sparse(contents, hub.root / SECOND, interleaved=True)
    hub.refs["main"] = SECOND
    checkpoint = mi.open(REPO)
    shards = len(checkpoint.contents.shards)
    assert (shards > 150, checkpoint.contents.damage) == (True, [])
    # Beside the shards: the list of files, and a redirect and a read each for the config and the index.
    counted = [path for path in hub.requests if REPO in path or "resolve" in path]
    assert (len(counted), len(cdn.requests)) == (shards + 5, shards)
    report = json.loads(mi.check(checkpoint, values=True).to_json())
    assert len(hub.requests) + len(cdn.requests) < 3000
    assert any("rate limit" in gap for gap in report["not_checked"])


@pytest.mark.hub
def test_a_real_model_opens_under_a_megabyte_and_an_expert_costs_its_own_bytes(fresh_cache):
    try:
        checkpoint = mi.open("ibm-granite/granite-3.1-1b-a400m-instruct")
    except Unreachable as error:
        pytest.skip(str(error))
    store = checkpoint.contents.store
    opening = store.fetched
    assert 0 < opening < 1_000_000
    assert (checkpoint.architecture.layers, checkpoint.architecture.experts) == (24, 32)
    result = mi.requantize(mi.read(checkpoint, checkpoint.expert(3, 7, "down")), to="mxfp4", recipe="quark")
    assert store.fetched - opening == 1024 * 512 * 2
    assert result.stats.sqnr_db == pytest.approx(18.9, abs=0.2)
