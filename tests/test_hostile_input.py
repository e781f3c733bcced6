"""Whatever the input, only mi.Error escapes. MOE_FUZZ_ROUNDS multiplies the seeded runs."""

import copy
import json
import os
import random
from contextlib import suppress
from functools import reduce
from operator import getitem

import pytest

import moe_inspector as mi
from moe_inspector.dialects.matching import BadPattern, Names, exact_or_regex, glob
from moe_inspector.model.scheme import MXFP4, MXFP8, NVFP4
from moe_inspector.sources.bundled import sample_names
from moe_inspector.sources.contents import Entry
from moe_inspector.sources.snapshot import dump_snapshot
from tests import packers
from tests.builders import INDEX, LINEARS, SHARED, moe, quark, scaled

ROUNDS = int(os.environ.get("MOE_FUZZ_ROUNDS", "1"))
MODEL = moe(layers=2, experts=2).store(LINEARS, MXFP4).store(SHARED, MXFP8).declare(quark(MXFP4, {SHARED: MXFP8}))
_OVERRIDES = {".*o_proj": {"bits": 8}}
_LISTED = {"model.layers.1.mlp.experts": {"quant_algo": "NVFP4", "group_size": 16}}
DIALECTS = {
    "gptq": (packers.gptq(dynamic=_OVERRIDES, lm_head=False), packers.integers(), packers.gptq_words),
    "awq": (packers.awq(modules_to_not_convert=["gate"]), packers.integers(), packers.awq_words),
    "auto-round": (
        packers.gptq(quant_method="auto-round", extra_config=_OVERRIDES, block_name_to_quantize="model.layers"),
        packers.integers(),
        packers.gptq_words,
    ),
    "compressed-tensors": (packers.compressed_tensors(), packers.integers(), packers.packed_words),
    "modelopt": (packers.modelopt(group_size=16, quantized_layers=_LISTED), NVFP4, packers.modelopt_nvfp4),
    "mxfp4": ({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}, MXFP4, scaled),
    "bitsandbytes": (
        {"quant_method": "bitsandbytes", "bnb_4bit_quant_type": "nf4", "llm_int8_skip_modules": ["lm_head"]},
        MXFP4,
        scaled,
    ),
}
JUNK = [
    *(None, True, 0, -1, 1, 3, 10**9, 2**63, 10**400, 0.5, float("nan"), float("inf")),
    *("", "7", "re:(", "*[", "\ud800", "a\0b", "{1..", [], [0], [0, 0], [-1, -1], [None], [[]], ["x"], {}, {"a": {}}),
]
SUFFIXES = """weight bias weight_scale weight_scale_inv weight_scale_2 input_scale weight_packed weight_zero_point
weight_global_scale qweight qzeros scales g_idx weight.absmax""".split()  # noqa: SIM905


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:3]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def mutated(document, rng):
    document = copy.deepcopy(document)
    for _ in range(rng.randint(1, 2)):
        *path, key = rng.choice(list(places(document)) or [("key",)])
        reduce(getitem, path, document)[key] = copy.deepcopy(rng.choice(JUNK))
    return document


@pytest.fixture
def survive():
    """Any one input may be refused. If all of them are, the test has not reached the code that it is about."""
    checked = []

    def attempt(open_it):
        with suppress(mi.Error):
            checkpoint = open_it()
            json.loads(mi.check(checkpoint).to_json())
            if len(checked) % 10 == 0:  # A repair takes several checks.
                json.loads(mi.repair(checkpoint, allow_lossy=True).to_json())
            assert checkpoint.parameters >= 0
            checked.append(checkpoint.has_headers)

    yield attempt
    assert any(checked), "no input with tensors was opened and checked"


def seeds(count):
    return map(random.Random, range(count * ROUNDS))


@pytest.mark.parametrize("name", sample_names())
def test_a_mutated_config_alone_or_beside_tensors(survive, tmp_path, name):
    config = mi.open(f"sample:{name}").config
    for scope in (config, config.get("text_config", {})):
        if "num_hidden_layers" in scope:
            scope["num_hidden_layers"] = 5
    snapshot, path = json.loads(dump_snapshot(MODEL.contents())), tmp_path / "input.json"
    for rng in seeds(25):
        changed = mutated(config, rng)
        for document in (changed, snapshot | {"configs": {"config.json": changed}}):
            path.write_text(json.dumps(document))
            survive(lambda: mi.open(path))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_mutated_declaration_beside_its_own_packing(survive, tmp_path, dialect):
    config, scheme, packing = DIALECTS[dialect]
    model = moe(layers=2, experts=2).store(LINEARS, scheme, packing=packing)
    snapshot, path = json.loads(dump_snapshot(model.contents())), tmp_path / "input.json"
    for rng in seeds(60):
        changed = model.declare(mutated(config, rng)).config
        path.write_text(json.dumps(snapshot | {"configs": {"config.json": changed}}))
        survive(lambda: mi.open(path))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_odd_shapes_in_each_packing(survive, dialect):
    config, scheme, packing = DIALECTS[dialect]
    model = moe(layers=2, experts=2).store(LINEARS, scheme, packing=packing).declare(config)
    for rng in seeds(40):
        contents = model.contents()
        for name in rng.sample(sorted(contents.tensors), 12):
            shape = tuple(rng.choices([0, 1, 3, 16, 128, 2**40], k=rng.randint(0, 3)))
            contents.tensors[name] = Entry(contents.tensors[name].dtype, shape)
        survive(lambda contents=contents: mi.Checkpoint(contents))


def test_a_mutated_snapshot(survive, tmp_path):
    snapshot, path = json.loads(dump_snapshot(MODEL.contents())), tmp_path / "input.json"
    snapshot["damage"] = [{"kind": "missing", "file": "a", "problem": "is missing", "tensors": ["a.{0..2}.weight"]}]
    snapshot["configs"]["config.json"] |= {"a": {"$names": ["a.{0..2}"]}, "b": {"$entries": [[["b"], {}]]}}
    for rng in seeds(200):
        path.write_text(json.dumps(mutated(snapshot, rng)))
        survive(lambda: mi.open(path))


def test_a_mutated_index(survive, tmp_path):
    index = json.loads((MODEL.write(tmp_path, shards=2) / INDEX).read_text())
    for rng in seeds(60):
        (tmp_path / INDEX).write_text(json.dumps(mutated(index, rng)))
        survive(lambda: mi.open(tmp_path))


@pytest.mark.parametrize("layout", ["per-expert", "stacked", "banked"])
def test_odd_tensor_names_and_shapes(survive, layout):
    model = moe(layout=layout, layers=2, experts=2).store(LINEARS, MXFP4).declare(quark(MXFP4))
    for rng in seeds(80):
        contents = model.contents()
        for name in rng.sample(sorted(contents.tensors), 6):
            parts = name.split(".")
            if rng.random() < 0.3:
                parts[rng.randrange(len(parts))] = rng.choice(["", "007", "-1", "\u00b2", "999999999", "9" * 5000])
            elif rng.random() < 0.5:
                del contents.tensors[name]
            for suffix in [parts[-1], *rng.sample(SUFFIXES, rng.choice([0, 0, 3]))]:
                shape = tuple(rng.choices([0, 1, 2, 3, 64, 128, 2**40], k=rng.randint(0, 4)))
                dtype = rng.choice(["U8", "I32", "F8_E4M3", "BF16", "F32", "F4"])
                contents.tensors[".".join([*parts[:-1], suffix])] = Entry(dtype, shape)
        survive(lambda contents=contents: mi.Checkpoint(contents))


def test_a_config_over_64_mb_is_refused(tmp_path):
    with (tmp_path / "config.json").open("wb") as file:
        file.truncate(64_000_001)
    with pytest.raises(mi.Error, match="limit is 64 MB"):
        mi.open(tmp_path)


def test_a_header_over_100_mb_is_refused(tmp_path):
    with (path := tmp_path / "model.safetensors").open("wb") as file:
        file.write((100_000_001).to_bytes(8, "little"))
        file.truncate(200_000_000)
    with pytest.raises(mi.Error, match="100 MB limit"):
        mi.open(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"damage": [{"kind": "index", "file": "a", "problem": "", "tensors": ["a.{1..999999}"]}] * 6}, "5,000,000"),
        ({"tensors": ["a" * 10_000 + ".{1..99999} U8 1"]}, "500 MB"),
    ],
    ids=["many lists", "long names"],
)
def test_a_small_snapshot_cannot_unfold_without_bound(tmp_path, change, message):
    (path := tmp_path / "input.json").write_text(json.dumps(json.loads(dump_snapshot(MODEL.contents())) | change))
    with pytest.raises(mi.Error, match=message):
        mi.open(path)


@pytest.mark.parametrize(
    "regex",
    [
        r"(.|..|.*)*(.*)*\1\2[!?]",
        "(a{9999}){9999}",
        "(a{000000000999}){999}",
        "(?x)(a{ 999}){ 999}",
        "a" * 200_000,
        "(",
    ],
    ids=lambda regex: regex[:24],
)
def test_a_hostile_regex_is_reported_and_the_rest_still_read(regex, monkeypatch):
    monkeypatch.setattr("moe_inspector.dialects.matching.REGEX_SECONDS", 0.05)
    checkpoint = MODEL.declare(quark(MXFP4, exclude=[f"re:{regex}"])).open()
    assert "regex" in checkpoint.declaration.problem
    assert checkpoint.expert(1, 0, "down").stored == MXFP4
    assert "regex" in mi.check(checkpoint).to_json()


def test_a_regex_that_is_only_a_little_slow_each_time_runs_out(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr("time.thread_time", lambda: next(clock) / 1000)
    names = Names(["re:a"], exact_or_regex)
    with pytest.raises(BadPattern, match="too long"):
        list(map(names.find, (f"b{n}." for n in range(2000))))


def test_too_many_patterns_are_reported_and_the_rest_still_read():
    checkpoint = MODEL.declare(quark(MXFP4, exclude=[f"*.{n}.x" for n in range(20_001)])).open()
    assert "more than 20,000" in checkpoint.declaration.problem
    assert checkpoint.expert(1, 0, "down").stored == MXFP4


def test_many_patterns_that_are_quick_one_by_one_run_out(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr("time.thread_time", lambda: next(clock) / 100)
    names = Names([f"*.{n}" for n in range(100)], glob)
    with pytest.raises(BadPattern, match="100 patterns take too long to match"):
        list(map(names.find, (f"b{n}." for n in range(2000))))


def test_an_oversized_glob_is_refused():
    with pytest.raises(BadPattern, match="too large"):
        Names(["[" * 100_000], glob).find("a")


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n", "is empty"), ("```json\n{}\n```", "code fence"), (r'{"a": "\ud800"}', "not a character")],
)
def test_text_that_is_not_quite_json_is_told_why(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(mi.Error, match=message):
        mi.open(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"), [("[TP0] Load weight begin", "is not a config, a snapshot"), ('{"a": 1,}', "not valid JSON")]
)
def test_a_text_file_is_blamed_for_its_syntax_only_if_it_starts_as_json(tmp_path, text, message):
    (tmp_path / "pasted.txt").write_text(text)
    with pytest.raises(mi.Error, match=message):
        mi.open(tmp_path / "pasted.txt")


def test_a_scaling_factor_beyond_any_float_leaves_the_routing_unknown():
    assert MODEL.configure(routed_scaling_factor=10**400).open().routing is None
    assert MODEL.configure(routed_scaling_factor=2).open().routing.scaling == 2
