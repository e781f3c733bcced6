import json
from pathlib import Path

import pytest
from safetensors import safe_open

import moe_inspector as mi
from moe_inspector.model.scheme import MXFP4, MXFP8
from moe_inspector.sources.bundled import sample_names
from moe_inspector.sources.snapshot import dump_snapshot
from tests.builders import INDEX, LINEARS, SHARED, moe, quark, shard_name, verdicts

MODEL = moe().store(LINEARS, MXFP4).store(SHARED, MXFP8).declare(quark(MXFP4, {SHARED: MXFP8}))
SAMPLES = {
    "bailing-v3-two-shared-experts": [],
    "deepseek-v3-fp8": [],
    "minimax-m3-quark-fp8-shared": [("shared-unlike-routed", "warning", list(range(3, 60)))],
    "mobius-healthy": [],
    "moe-gptq-3bit": [],
    "mobius-no-banks": [("no-expert-bank", "error", list(range(40)))],
    "quark-one-late-shared-layer": [("shared-unlike-routed", "warning", [4])],
    "tiny-moe": [],
    "tiny-moe-nonsense": [],
}


def table(checkpoint):
    return {name: (entry.dtype, entry.shape) for name, entry in checkpoint.contents.tensors.items()}


def through_snapshot(contents, path):
    path.write_text(dump_snapshot(contents))
    return mi.open(path)


@pytest.mark.parametrize("name", ["", "config.json", INDEX])
def test_a_config_or_an_index_stands_for_its_folder(tmp_path, name):
    checkpoint = mi.open(MODEL.write(tmp_path, shards=3) / name)
    assert table(checkpoint) == MODEL.tensors
    assert (checkpoint.has_headers, checkpoint.has_weights, checkpoint.config) == (True, True, MODEL.config)


def test_a_single_shard_opens_alone_and_as_safetensors_reads_it(tmp_path):
    path = MODEL.write(tmp_path, shards=3) / shard_name(2, 3)
    with safe_open(path, "numpy") as file:
        slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        assert table(mi.open(path)) == {name: (s.get_dtype(), tuple(s.get_shape())) for name, s in slices.items()}
    assert any("not all" in gap for gap in mi.check(path).not_checked)


def test_the_index_decides_which_files_count(tmp_path):
    moe(layers=6).write(tmp_path)
    assert table(mi.open(MODEL.write(tmp_path, shards=2))) == MODEL.tensors


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lone_config_gives_what_it_declares(tmp_path, encoding):
    (tmp_path / "Config.JSON").write_text(json.dumps(MODEL.config | {"limit": float("nan")}), encoding=encoding)
    checkpoint = mi.open(tmp_path)
    expert = checkpoint.expert(1, 3, "down")
    assert (checkpoint.has_headers, checkpoint.has_weights) == (False, False)
    assert (expert.declared, expert.stored, expert.shape) == (MXFP4, None, (128, 64))
    assert verdicts(checkpoint) == [("shared-unlike-routed", "warning", [1, 2, 3])]


def test_a_hub_cache_opens_by_revision_through_its_symlinks(tmp_path):
    root = tmp_path / "models--org--name"
    for commit, layers in (("aaa111", 2), ("bbb222", 3)):
        (snapshot := root / "snapshots" / commit).mkdir(parents=True)
        for blob in moe(layers=layers).write(root / "blobs" / commit, shards=2).iterdir():
            (snapshot / blob.name).symlink_to(blob)
    (root / "refs").mkdir()
    (root / "refs/main").write_text("bbb222")
    assert table(mi.open(root)) == moe(layers=3).tensors
    assert table(mi.open(root, revision="aaa")) == moe(layers=2).tensors
    assert table(mi.open(mi.open(root, revision="aaa").contents.address)) == moe(layers=2).tensors
    with pytest.raises(mi.Error, match="no revision v9"):
        mi.open(root, revision="v9")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("notes.txt", "", "holds no config.json"),
        ("model.gguf", "GGUF", "is GGUF"),
        ("pytorch_model.bin", "", "pickle"),
        ("config.json", '{\n"a": 1,\n}', "line [23]"),
        ("config.json", "[]", "must hold a JSON object"),
        ("config.json", '{"a":' * 200 + "1" + "}" * 200, "100 levels"),
        ("config.json", '{"num_hidden_layers": 1000000000}', "limits"),
    ],
    ids=lambda value: value[:20],
)
def test_a_folder_that_cannot_be_opened_says_why(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(mi.Error, match=message):
        mi.open(tmp_path)


@pytest.mark.parametrize("name", sample_names())
def test_each_sample_has_its_verdict_and_only_the_tiny_ones_have_weights(name):
    checkpoint = mi.open(f"sample:{name}")
    assert verdicts(checkpoint) == SAMPLES[name]
    assert (checkpoint.has_headers, checkpoint.has_weights) == (True, name.startswith("tiny-"))


def test_an_unknown_sample_lists_the_known():
    with pytest.raises(mi.Error, match="mobius-healthy"):
        mi.open("sample:nothing")


def test_a_snapshot_keeps_tensors_damage_and_verdict(tmp_path):
    folder = MODEL.add("odd name.{1..2}.%20", 3).write(tmp_path / "model", shards=3)
    (folder / shard_name(2, 3)).unlink()
    original = mi.open(folder)
    copy = through_snapshot(original.contents, tmp_path / "snapshot.json")
    assert (table(copy), copy.config) == (table(original), original.config)
    assert mi.check(copy).findings == mi.check(original).findings != []


def test_a_snapshot_holds_no_local_paths_or_tokens(tmp_path):
    model = MODEL.configure(_name_or_path="alice/run", base="/home/alice/model", hf_token="alice's")
    folder = model.write(tmp_path / "alice" / "model")
    homes = dict.fromkeys(model.tensors, "model.safetensors") | {"extra.weight": "/home/alice/extra.safetensors"}
    (folder / INDEX).write_text(json.dumps({"weight_map": homes}))
    snapshot = dump_snapshot(mi.open(folder).contents)
    assert "alice" not in snapshot
    assert "extra.safetensors" in snapshot


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "upgrade"),
        ({"tensors": ["lm_head.weight BF16"]}, "damaged snapshot"),
        ({"tensors": ["a.{0..99999}.b.{0..99999}.weight BF16 1"]}, "more than 5,000,000"),
    ],
)
def test_a_snapshot_that_cannot_be_opened_says_why(tmp_path, change, message):
    path = tmp_path / "snapshot.json"
    path.write_text(json.dumps(json.loads(dump_snapshot(MODEL.contents())) | change))
    with pytest.raises(mi.Error, match=message):
        mi.open(path)


def test_a_format_1_snapshot_keeps_opening_whole():
    """Users hold files like this one. Never write it again."""
    checkpoint = mi.open(Path(__file__).parents[1] / "fixtures/snapshot-format-1.json")
    shared = [f"model.layers.{n}.mlp.shared_experts.{p}_proj" for n in (1, 2, 3) for p in ("gate", "up", "down")]
    declared = checkpoint.config["quantization_config"]
    assert sorted(declared["layer_quant_config"]) == sorted(shared)
    assert sorted(declared["exclude"]) == [f"model.layers.{n}.self_attn.{p}_proj" for n in range(4) for p in "kq"]
    assert checkpoint.config["$schema"] == "kept"
    assert (len(checkpoint.contents.tensors), len(checkpoint.modules)) == (135, 79)
    assert table(checkpoint)["odd name.{1}.weight"] == ("BF16", ())
    assert (checkpoint.modules[shared[0]].stored, checkpoint.expert(1, 3, "down").stored) == (MXFP8, MXFP4)
    assert checkpoint.contents.note == "Frozen at format 1."
    assert [(damage.kind, damage.file) for damage in checkpoint.contents.damage] == [("missing", shard_name(3, 3))]
    assert table(checkpoint)["lm_head.weight"] == ("?", None)
