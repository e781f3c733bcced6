"""SGLang. Citations are relative to its package."""

from moe_inspector.engines.engine import Engine
from moe_inspector.engines.sglang import buffers, flags, fusion, models, parallel, readers, startup

ENGINE = Engine(
    name="sglang",
    title="SGLang",
    version="0.5.23",
    launcher=("python", "-m", "sglang.launch_server", "--model-path"),
    flags=flags.FLAGS,
    variables=flags.VARIABLES,
    model_flags=("model-path", ""),
    tp_flag="tp-size",
    ep_flag="ep-size",
    dp_flag="dp-size",
    pp_flag="pp-size",
    overrides_flag="json-model-override-args",
    models=models.MODELS,
    readers=readers.READERS,
    expert_loader="srt/layers/moe/fused_moe_triton/layer.py::_load_w2",
    linear_loader="srt/layers/linear.py::weight_loader",
    split=parallel.split,
    loads_draft=flags.loads_draft,
    choose_method=startup.start,
    decide_fusion=fusion.decide_fusion,
    allocate=buffers.allocate,
    changes=flags.changes,
)
