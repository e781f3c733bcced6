"""What a record can say about how SGLang treats an architecture. The records are in models.py and architectures/."""

from dataclasses import dataclass
from typing import Literal

from moe_inspector.engines.plan.config_reading import Renames
from moe_inspector.engines.plan.records import Model
from moe_inspector.engines.sglang.gates import Gate


@dataclass(frozen=True, kw_only=True)
class SglangModel(Model):
    """The fields that only SGLang's tables ask about."""

    gate: Gate | None = None
    """None where the shared expert always stays a separate MLP."""
    trtllm_methods: tuple[str | None, ...] = ()
    """The methods for which runner auto becomes trtllm_runner on SM100."""
    trtllm_int4: bool = False
    """So it does for compressed-tensors int4 in groups of 32."""
    trtllm_runner: str = "flashinfer_trtllm"
    mxfp8_runner: str = "flashinfer_trtllm"
    runs_fp4_on_flashinfer: bool = False
    """Runner auto becomes flashinfer_mxfp4 for FP4 experts under the fp8 method."""
    hashes_tokens: bool = False
    """Its first layers route by token id."""
    joins_attention: bool = False
    """Its loader concatenates the tensors of q_a_proj and kv_a_proj_with_mqa."""
    silu_check: str | None = None
    """Where it refuses any other hidden_act."""
    output_groups: str | None = None
    """The config key for the groups of the attention's output, which the ranks share out."""
    mamba_keys: tuple[str, ...] = ()
    """The config's keys for the heads and the groups of its Mamba layers, which the ranks share out too."""
    replicates_shared: bool = False
    """An all-to-all backend or SGLANG_SHARED_EXPERT_TP1 keeps the unfused shared expert whole."""
    tp_only: str | None = None
    """Its error for expert or pipeline parallelism."""
    built_names: Renames | None = None
    """From a stored module's name to the one that it is built under. None where we have not seen those."""
    draft_name: str | None = None
    """What it calls the draft layer, if not by its number."""
    renames_draft_entries: Literal["never", "for layer 61", "under Quark"] = "never"
    """When it gives the config's entries about the draft that name too."""
    loses_model_entries: bool = False
    """It renames the ignore list's entries that start with "model." to names that none of its modules has."""
    copies_method: bool = False
    """On SM100 it takes the config's quant_method for the value of --quantization."""
    stacked_suffixes: tuple[str, ...] | None = None
    """What may follow gate_up_proj in the names of stacked experts' tensors. Empty if it reads no stacked experts."""
    splits_stacked: bool = False
    """It cuts any tensor of a stacked gate_up_proj in two, before it looks for a parameter."""
    expert_activation: str = "silu"
    shared_needs: tuple[str, ...] = ()
    """It looks at the unfused shared expert's weights as it builds them, and knows them only by these names."""
    permutes_queries: bool = False
    """It reorders the rows of q_proj and k_proj as it loads, by the config's hidden size."""
    resolves_modelopt: bool = False
    """It turns --quantization modelopt into the checkpoint's own method before it checks the runner."""
    maps_entries_under: tuple[str, ...] = ()
    """The methods under which it renames the config's entries as it does the modules."""
    renames_packed: bool = False
    """Its loader takes an expert's weight_packed for weight."""
    loads_whole_stacks: bool = False
    """Except in MXFP4, it copies a stack of experts into a rank's buffer without picking that rank's experts."""
    plain_nvfp4_qkv: bool = False
    """Under modelopt_fp4 it builds qkv_proj unquantized, whatever the config says."""
    tower_linears: tuple[str, ...] = ()
    """How the names end of the vision tower's linears that it builds as the quantization config says."""
    never_quantized: tuple[str, ...] = ()
    """How the names end of small linears that it builds unquantized. `module_facts.py` has the exceptions."""
    all_to_alls: tuple[str, ...] | None = None
    """Those of the all-to-all backends deepep_v2 and flashinfer_megamoe that take it. None where we do not know."""
    lacks_mega_fallback: bool = False
    """Under megamoe it has no other kernel for a batch that is too large."""
