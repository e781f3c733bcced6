"""Logs as reporters paste them. They are made up, after the engines' formats."""

SIZE = "The size of tensor a (384) must match the size of tensor b (768) at non-singleton dimension 1"


def traceback(error, file="sglang/srt/layers/moe/fused_moe_triton/layer.py", function="_load_w2", line="x.copy_(y)"):
    return [
        "Traceback (most recent call last):",
        '  File "/sgl/python/sglang/srt/managers/scheduler.py", line 31, in run_scheduler_process',
        "    scheduler = Scheduler(",
        f'  File "/sgl/python/{file}", line 512, in {function}',
        f"    {line}",
        "    ^^^^^^^^^^",
        error,
    ]


def sglang_log(lines, tp=4):
    settings = (
        f"server_args=ServerArgs(model_path='org/model', quantization=None, tp_size={tp}, ep_size=1, api_key='hush')"
    )
    ranks = [f"\x1b[31m[2026-03-01 10:00:0{rank} TP{rank}] {line}\x1b[0m" for line in lines for rank in range(tp)]
    return "\n".join([f"[2026-03-01 09:59:00] {settings}", "Loading: 10%\rLoading: 20%", *ranks, ""])


def vllm_log(lines):
    settings = (
        "non-default args: {'model_tag': 'org/model', 'tensor_parallel_size': 32, 'enable_expert_parallel': True}"
    )
    prefix = "(Worker_TP0 pid=77) ERROR 03-01 10:00:00 [multiproc_executor.py:99] "
    return "\n".join(
        [f"(APIServer pid=1) INFO 03-01 09:59:00 [utils.py:9] {settings}", *(prefix + line for line in lines)]
    )
