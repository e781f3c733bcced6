"""vLLM. Citations are relative to its package."""

from moe_inspector.engines.engine import Engine
from moe_inspector.engines.vllm import buffers, flags, fusion, method, models, parallel, readers

ENGINE = Engine(
    name="vllm",
    title="vLLM",
    version="0.33.0",
    launcher=("vllm", "serve"),
    flags=flags.FLAGS,
    variables=flags.VARIABLES,
    model_flags=("model", ""),
    tp_flag="tensor-parallel-size",
    ep_flag="enable-expert-parallel",
    dp_flag="data-parallel-size",
    pp_flag="pipeline-parallel-size",
    overrides_flag="hf-overrides",
    ep_is_switch=True,
    models=models.MODELS,
    readers=readers.READERS,
    adapt_reader=readers.adapt_reader,
    expert_loader="model_executor/layers/fused_moe/routed_experts.py::_load_w2",
    linear_loader="model_executor/layers/linear.py::weight_loader",
    split=parallel.split,
    loads_draft=flags.loads_draft,
    choose_method=method.choose_method,
    decide_fusion=fusion.decide_fusion,
    allocate=buffers.allocate,
    changes=flags.changes,
)
