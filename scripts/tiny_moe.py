"""Makes the two samples that have weights: it trains `tiny-moe`, and exports it with a fault as `tiny-moe-nonsense`.

    python scripts/tiny_moe.py train "$(rustup doc --book --path)"
    python scripts/tiny_moe.py export

Training takes about six minutes on one thread. It is seeded, but another CPU or another edition of the book gives
other weights. The export is written by compressed-tensors, and not by the code that judges it.
"""

import html
import json
import re
import shutil
from pathlib import Path

import torch
import typer
from compressed_tensors.compressors.mxfp4.base import MXFP4PackedCompressor
from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import Glm4MoeConfig, Glm4MoeForCausalLM, PreTrainedTokenizerFast, get_wsd_schedule

SAMPLES = Path(__file__).parents[1] / "sample_models"
ORIGINAL, EXPORT = SAMPLES / "tiny-moe", SAMPLES / "tiny-moe-nonsense"
WEIGHTS = "model.safetensors"
FAULTY = "model.layers.3.mlp."
END = "<|endoftext|>"
STEPS, BATCH, CONTEXT = 2200, 6, 256
BIAS_STEP = 0.002

CONFIG = Glm4MoeConfig(
    vocab_size=384,
    hidden_size=128,
    num_hidden_layers=4,
    first_k_dense_replace=1,
    intermediate_size=128,
    n_routed_experts=8,
    num_experts_per_tok=2,
    n_shared_experts=1,
    moe_intermediate_size=64,
    num_attention_heads=2,
    num_key_value_heads=1,
    head_dim=32,
    max_position_embeddings=CONTEXT,
    num_nextn_predict_layers=0,
    bos_token_id=None,
    eos_token_id=0,
)

app = typer.Typer(help=__doc__, add_completion=False)


@app.command()
def train(book: Path, steps: int = STEPS) -> None:
    """Train the original on the prose of The Rust Programming Language. BOOK is its index.html."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    text = prose_of(book.with_name("print.html"))
    tokenizer = tokenizer_for(text)
    ids = torch.tensor(tokenizer(text).input_ids)
    print(f"{len(text):,} characters, {len(ids):,} tokens")
    model = Glm4MoeForCausalLM(CONFIG)
    model.set_experts_implementation("grouped_mm")
    fit(model, ids, steps)
    biases = {name: bias.clone() for name, bias in model.named_buffers() if name.endswith("correction_bias")}
    model.bfloat16().save_pretrained(ORIGINAL)
    # The routers' biases stay in float32, as in the full-size models.
    save_file(load_file(ORIGINAL / WEIGHTS) | biases, ORIGINAL / WEIGHTS, metadata={"format": "pt"})
    (ORIGINAL / "generation_config.json").unlink()
    tokenizer.save_pretrained(ORIGINAL)
    tokenizer.backend_tokenizer.save(str(ORIGINAL / "tokenizer.json"), pretty=False)


def prose_of(page: Path) -> str:
    """The paragraphs, one to a line, without listings and with plain quotation marks."""
    paragraphs = re.findall(r"<p>(.*?)</p>", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    lines = [" ".join(html.unescape(re.sub(r"<.*?>", "", each, flags=re.DOTALL)).split()) for each in paragraphs]
    text = "\n".join(line for line in lines if len(line) > 60)
    return text.translate({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'})


def tokenizer_for(text: str) -> PreTrainedTokenizerFast:
    """A token for every byte, so that any text can be traced, and the commonest pairs."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=CONFIG.vocab_size,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END)


def fit(model: Glm4MoeForCausalLM, ids: torch.Tensor, steps: int) -> None:
    matrices = [each for each in model.parameters() if each.ndim > 1]
    norms = [each for each in model.parameters() if each.ndim == 1]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": norms, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, lr=3e-3, betas=(0.9, 0.95), fused=True)
    schedule = get_wsd_schedule(optimizer, steps // 20, steps // 3, num_training_steps=steps, decay_type="linear")
    for layer in model.model.layers[CONFIG.first_k_dense_replace :]:
        balance(layer.mlp)
    windows = ids.unfold(0, CONTEXT, 1)
    for step in range(1, steps + 1):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % (steps // 10) == 0:
            print(f"step {step}: perplexity {loss.exp().item():.1f}", flush=True)


def balance(moe: torch.nn.Module) -> None:
    """After each batch, lower the router's bias of the busy experts and raise that of the idle, as DeepSeek-V3 does."""

    def nudge(_experts: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
        loads = arguments[1].flatten().bincount(minlength=CONFIG.n_routed_experts).float()
        moe.gate.e_score_correction_bias += BIAS_STEP * (loads.mean() - loads).sign()

    moe.experts.register_forward_pre_hook(nudge)


@app.command()
def export() -> None:
    """Quantize the original's MLPs and experts to MXFP4, and swap the nibbles of one layer."""
    scheme = preset_name_to_scheme("MXFP4A16", ["Linear"])
    tensors = {}
    for name, tensor in load_file(ORIGINAL / WEIGHTS).items():
        if not re.search(r"\.mlp\..*_proj\.weight", name):
            tensors[name] = tensor
            continue
        blocks = tensor.float().unflatten(1, (-1, scheme.weights.group_size))
        scales, _ = calculate_qparams(blocks.amin(-1), blocks.amax(-1), scheme.weights)
        packed = MXFP4PackedCompressor.compress({"weight": tensor.float(), "weight_scale": scales}, scheme)
        if name.startswith(FAULTY):
            packed["weight_packed"] = packed["weight_packed"] << 4 | packed["weight_packed"] >> 4
        tensors |= {name.removesuffix("weight") + suffix: part for suffix, part in packed.items()}
    declared = QuantizationConfig(
        config_groups={"group_0": scheme},
        format="mxfp4-pack-quantized",
        quantization_status="compressed",
        ignore=["lm_head", "re:.*self_attn.*", r"re:.*mlp\.gate$"],
    )
    config = json.loads((ORIGINAL / "config.json").read_text()) | {"quantization_config": declared.to_dict()}
    shutil.copytree(ORIGINAL, EXPORT, dirs_exist_ok=True)
    (EXPORT / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    save_file(tensors, EXPORT / WEIGHTS, metadata={"format": "pt"})


if __name__ == "__main__":
    app()
