"""Architectures, configs and flags that vLLM refuses as it reads them, and the flags that we cannot follow."""

from moe_inspector.engines.common.rows import FOREIGN_DRAFT, config_refusals
from moe_inspector.engines.plan.effects import Problem, Unchecked
from moe_inspector.engines.plan.tables import FirstOf, Row, Table, fact, has, not_, when
from moe_inspector.engines.rules import config_key_required, flag_conflict, unsupported_bits, unsupported_method
from moe_inspector.engines.vllm.models import SCORING_FUNC, TOPK_METHOD
from moe_inspector.engines.vllm.sources import QUANTIZATION
from moe_inspector.findings import DropFlags, Fix, SetConfigKey

_CT = f"{QUANTIZATION}/compressed_tensors/compressed_tensors.py"
_GPTQ = f"{QUANTIZATION}/auto_gptq.py::__init__"
_AUTO_ROUND_PACKINGS = {f"auto_round:{name}" for name in ("auto_gptq", "auto_awq", "fp8", "llm_compressor")}


def _refused(message: str, expect: str, advice: str) -> Problem:
    return Problem(unsupported_method.RULE, message, expect, Fix.by_hand(advice))


def _wrong_bits(widths: str, expect: str) -> Problem:
    return Problem(
        unsupported_bits.RULE,
        f"The weights are {{dialect}} of {{config_bits}} bits, and vLLM takes {widths}.",
        expect,
        Fix.by_hand(f"Quantize the source model again at {widths} bits."),
        found=fact("config_bits"),
    )


def _sglang_flag(flag: str, note: str) -> Row:
    return Row(
        when(unknown_flags=has(f"--{flag}")),
        Problem(
            flag_conflict.RULE,
            f"vLLM has no flag --{flag}.",
            f"unrecognized arguments: --{flag}",
            Fix.of(DropFlags((flag,)), note=note),
        ),
        source="engine/arg_utils.py::add_cli_args",
    )


REFUSALS: Table = (
    Row(when(model_impl=not_({"auto", "vllm"})), Unchecked("the model code that --model-impl selects")),
    Row(when(flags=has("enable-lora")), Unchecked("the kernels that LoRA needs")),
    FOREIGN_DRAFT,
    Row(
        when(last_version=True, model_impl=not_("transformers")),
        _refused("vLLM has dropped {architecture}.", "is not supported anymore", "Use vLLM {last_version} or older."),
        source="model_executor/models/registry.py::_raise_for_unsupported",
    ),
    FirstOf(
        when(first_biased_layer=not_(None)),
        Row(
            when(missing_key=TOPK_METHOD),
            Problem(
                config_key_required.RULE,
                "The routers have a bias, but the config has no topk_method, so vLLM builds them without one.",
                "KeyError: 'model.layers.{first_biased_layer}.mlp.gate.e_score_correction_bias'",
                Fix.of(SetConfigKey("{missing_key_path}", fact("missing_key_value"))),
            ),
            source="{missing_key.citation}",
        ),
        Row(
            when(missing_key=SCORING_FUNC),
            Problem(
                config_key_required.RULE,
                "The config has no scoring_func, so vLLM scores experts with a softmax, and not with the sigmoid that "
                "this model was trained with.",
                fix=Fix.of(SetConfigKey("{missing_key_path}", fact("missing_key_value"))),
                outcome="silent",
            ),
            source="{missing_key.citation}",
        ),
    ),
    FirstOf(
        when(dialect={"gptq", "awq"}, config_bits=not_(None)),
        Row(
            when(dialect="gptq", config_bits=not_({4, 8})),
            _wrong_bits("4 or 8", "Unsupported quantization config: bits={config_bits}"),
            source=_GPTQ,
        ),
        Row(
            when(dialect="awq", config_bits=not_(4)),
            _wrong_bits("4", "Unsupported num_bits = {config_bits}"),
            source=f"{QUANTIZATION}/auto_awq.py::__init__",
        ),
        Row(
            when(dialect="gptq", says_asymmetric=True),
            _refused(
                "The GPTQ weights are asymmetric (sym is false), and vLLM takes only symmetric ones.",
                "Unsupported quantization config: bits={config_bits}",
                "Quantize again with sym true.",
            ),
            source=_GPTQ,
        ),
    ),
    Row(
        when(dialect="auto-round", packing_format=not_(_AUTO_ROUND_PACKINGS)),
        _refused(
            "The weights are packed as {packing_format}, which vLLM does not read.",
            "Unsupported packing_format",
            "Export again in the format auto_round:auto_gptq or auto_round:auto_awq.",
        ),
        source=f"{QUANTIZATION}/inc/inc.py::INCConfig.__init__",
    ),
    Row(
        when(dialect="gptq", ordered_groups=True),
        _refused(
            "{ordered_groups.place} has desc_act with groups of {ordered_groups.size}, which vLLM no longer takes.",
            "(desc_act=True) is no longer supported",
            "Quantize again with desc_act false, or serve it with SGLang.",
        ),
        source=f"{QUANTIZATION}/utils/gptq_utils.py::normalize_and_validate_gptq_desc_act",
    ),
    Row(
        when(dialect="compressed-tensors", activation_orders=has("group", "dynamic")),
        _refused(
            "The weights' groups follow activation order (actorder is group or dynamic), which vLLM no longer takes.",
            "group/dynamic activation ordering",
            'Quantize again with actorder "weight", or with none.',
        ),
        source=f"{_CT}::_quantization_scheme_map_from_config",
    ),
    Row(
        when(dialect="compressed-tensors", sparse_targets=True),
        _refused(
            "The config has a sparsity_config with targets, which vLLM no longer takes.",
            "Sparsity support has been removed",
            "Use a dense export.",
        ),
        source=f"{_CT}::_parse_sparsity_config",
    ),
    *config_refusals(QUANTIZATION),
    _sglang_flag("ep-size", "vLLM's own flag is --enable-expert-parallel, which spans all the ranks."),
    _sglang_flag("disable-shared-experts-fusion", "vLLM fuses the shared expert only when a variable asks for that."),
)
