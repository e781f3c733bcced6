"""Tiny MoE checkpoints. Every method returns a new Model, so a fault is its healthy twin plus one call.

healthy = moe().store(LINEARS, MXFP4).declare(quark(MXFP4))
faulty = healthy.store("*.layers.2.*.shared_experts.*", MXFP8)
mi.check(faulty.open()), mi.open(faulty.write(tmp_path, shards=2))
"""

import json
import math
import zlib
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import ml_dtypes
import numpy as np

import moe_inspector as mi
from moe_inspector.model.scheme import BF16, WHOLE
from moe_inspector.sources.contents import Contents, Entry

LINEARS = "*_proj"
ROUTED = "*.experts.*"
SHARED = "*.shared_expert*_proj"
INDEX = "model.safetensors.index.json"

_DTYPES = {"fp32": "F32", "fp16": "F16", "bf16": "BF16", "fp8_e4m3": "F8_E4M3", "fp4_e2m1": "U8", "e8m0": "U8"}
_NUMPY = {
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E8M0": np.uint8,
    "U8": np.uint8,
    "I32": np.int32,
}


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    """Logical, after the axis of the experts if they are stacked."""
    scheme: mi.Scheme
    parts: dict[str, tuple[str, tuple[int, ...]]]
    """Each tensor's dtype and shape, by its suffix. Codes come first, then scales."""


def scaled(shape, scheme, *, scale_name="weight_scale", scale_dtype=None):
    """Codes beside a grid of scales. Another exporter's packing is another function like this one."""
    is_stacked = len(shape) == 3
    codes = (*shape[:-1], shape[-1] // 2 if scheme.bits == 4 else shape[-1])
    parts = {"" if is_stacked else ".weight": (_DTYPES[scheme.element], codes)}
    if scheme.block:
        sides = zip(shape[-2:], scheme.block, strict=True)
        grid = (1 if step == WHOLE else math.ceil(size / step) for size, step in sides)
        suffix = scale_name.removeprefix("weight") if is_stacked else f".{scale_name}"
        parts[suffix] = (scale_dtype or _DTYPES[scheme.scale], (*shape[:-2], *grid))
    return parts


@dataclass(frozen=True)
class Model:
    config: dict
    weights: dict[str, Weight] = field(default_factory=dict)

    def configure(self, **keys):
        return replace(self, config=self.config | keys)

    def declare(self, quantization_config):
        return self.configure(quantization_config=quantization_config)

    def add(self, name, *shape):
        return replace(self, weights=self.weights | {name: Weight(shape, BF16, scaled(shape, BF16))})

    def store(self, pattern, scheme, *, packing=scaled, **naming):
        """Store the modules that a glob matches in this scheme. The config stays as it is."""
        changed = {
            name: Weight(weight.shape, scheme, packing(weight.shape, scheme, **naming))
            for name, weight in self._matching(pattern).items()
        }
        return replace(self, weights=self.weights | changed)

    def without(self, pattern):
        gone = self._matching(pattern)
        return replace(self, weights={name: weight for name, weight in self.weights.items() if name not in gone})

    def _matching(self, pattern):
        found = {name: weight for name, weight in self.weights.items() if fnmatchcase(name, pattern)}
        assert found, f"{pattern} matches no module"
        return found

    @property
    def tensors(self):
        return {name + suffix: part for name, weight in self.weights.items() for suffix, part in weight.parts.items()}

    def contents(self):
        tensors = {name: Entry(*part) for name, part in self.tensors.items()}
        return Contents(label="tiny", configs={"config.json": self.config}, tensors=tensors)

    def open(self):
        """Headers only, with no files."""
        return mi.Checkpoint(self.contents())

    def write(self, folder, *, shards=1, index=None, seeded=False):
        """Sparse files of zeros unless `seeded`. By default, several shards get an index."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        tensors, homes = list(self.tensors.items()), {}
        per_shard = math.ceil(len(tensors) / shards)
        for shard in range(shards):
            held = dict(tensors[shard * per_shard : (shard + 1) * per_shard])
            _write_shard(folder / shard_name(shard + 1, shards), held, seeded)
            homes |= dict.fromkeys(held, shard_name(shard + 1, shards))
        if shards > 1 if index is None else index:
            (folder / INDEX).write_text(json.dumps({"weight_map": homes}))
        return folder

    def values(self, name):
        """What a seeded module in the `scaled` packing decodes to, worked out with ml_dtypes alone."""
        weight = self.weights[name]
        codes, *scales = (_seeded(name + suffix, *part) for suffix, part in weight.parts.items())
        if weight.scheme.bits == 4:
            codes = np.stack([codes & 15, codes >> 4], axis=-1).reshape(weight.shape).view(ml_dtypes.float4_e2m1fn)
        if not scales:
            return codes.astype(np.float32)
        grid = scales[0].view(ml_dtypes.float8_e8m0fnu) if weight.scheme.scale == "e8m0" else scales[0]
        rows, columns = (
            np.arange(size) // (size if step == WHOLE else step)
            for size, step in zip(weight.shape[-2:], weight.scheme.block, strict=True)
        )
        return codes.astype(np.float32) * grid.astype(np.float32)[..., rows[:, None], columns]


def shard_name(number, of):
    return f"model-{number:05}-of-{of:05}.safetensors" if of > 1 else "model.safetensors"


def _seeded(name, dtype, shape):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    is_scale = "scale" in name.rpartition(".")[2]
    if np.issubdtype(_NUMPY[dtype], np.integer):
        return random.integers(*((118, 130) if is_scale else (0, 256)), shape).astype(_NUMPY[dtype])
    return (random.uniform(0.5, 2, shape) if is_scale else random.normal(size=shape)).astype(_NUMPY[dtype])


def _write_shard(path, tensors, seeded):
    header, end = {}, 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + math.prod(shape) * np.dtype(_NUMPY[dtype]).itemsize
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    raw = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(raw).to_bytes(8, "little") + raw)
        if seeded:
            file.writelines(_seeded(name, *part).tobytes() for name, part in tensors.items())
        file.truncate(8 + len(raw) + end)


def moe(*, layout="per-expert", layers=4, dense=1, draft=0, experts=4, banks=2, hidden=128, width=64):
    """A BF16 model, named as GLM-4.5 is. `layout` is per-expert, stacked or banked; a banked one is a Mobius."""
    config = {
        "model_type": "glm4_moe",
        "num_hidden_layers": layers,
        "first_k_dense_replace": dense,
        "num_nextn_predict_layers": draft,
        "n_routed_experts": experts,
        "n_shared_experts": 1,
        "num_experts_per_tok": 2,
        "hidden_size": hidden,
        "moe_intermediate_size": width,
        "intermediate_size": 3 * width,
        "num_attention_heads": 4,
        "vocab_size": 32,
    }
    root, shared = "model", "shared_experts"
    if layout == "banked":
        root, shared, dense = "model.language_model", "shared_expert", 0
        config |= {"model_type": "interns2_mobius", "num_blocks": banks, "first_k_dense_replace": 0}

    def mlp(block, width):
        yield f"{block}.gate_proj", (width, hidden)
        yield f"{block}.up_proj", (width, hidden)
        yield f"{block}.down_proj", (hidden, width)

    def routed(block):
        yield f"{block}.gate", (experts, hidden)
        if layout == "per-expert":
            for expert in range(experts):
                yield from mlp(f"{block}.experts.{expert}", width)
        else:
            yield f"{block}.experts.gate_up_proj", (experts, 2 * width, hidden)
            yield f"{block}.experts.down_proj", (experts, hidden, width)

    shapes = {f"{root}.embed_tokens": (32, hidden)}
    for layer in range(layers + draft):
        prefix = f"{root}.layers.{layer}"
        shapes |= {f"{prefix}.{name}_layernorm": (hidden,) for name in ("input", "post_attention")}
        shapes |= {f"{prefix}.self_attn.{name}_proj": (hidden, hidden) for name in "qkvo"}
        shapes.update(mlp(f"{prefix}.mlp", 3 * width) if layer < dense else mlp(f"{prefix}.mlp.{shared}", width))
        if layer >= dense and layout != "banked":
            shapes.update(routed(f"{prefix}.mlp"))
    for bank in range(banks if layout == "banked" else 0):
        shapes.update(routed(f"{root}.meta_mlp.{bank}"))
    shapes |= {f"{root}.norm": (hidden,), "lm_head": (32, hidden)}
    return Model(config, {name: Weight(shape, BF16, scaled(shape, BF16)) for name, shape in shapes.items()})


def fp8(block=(128, 128), **keys):
    """A quantization_config as transformers writes it."""
    return {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": block and list(block)} | keys


def quark(default, entries=None, *, exclude=("lm_head",)):
    """A quantization_config as Quark writes it. `entries` maps globs to schemes, in the file's order."""
    return {
        "quant_method": "quark",
        "global_quant_config": _quark_entry(default),
        "layer_quant_config": {pattern: _quark_entry(scheme) for pattern, scheme in (entries or {}).items()},
        "exclude": list(exclude),
    }


def _quark_entry(scheme):
    rows, columns = scheme.block
    if columns == WHOLE:
        grain = {"qscheme": "per_tensor" if rows == WHOLE else "per_channel"}
    elif rows == 1:
        grain = {"qscheme": "per_group", "group_size": columns}
    else:
        grain = {"qscheme": "per_block", "block_size": [rows, columns]}
    element = scheme.element.removesuffix("_e2m1")
    return {"weight": {"dtype": element, "scale_format": "e8m0" if scheme.scale == "e8m0" else None} | grain}


def verdicts(source):
    """Each finding as (rule, severity, layers)."""
    report = mi.check(source.open() if isinstance(source, Model) else source)
    return [(finding.rule, finding.severity, finding.layers) for finding in report.findings]
