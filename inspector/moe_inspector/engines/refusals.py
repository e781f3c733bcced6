"""Options in a config that both engines refuse while they read them."""

from collections.abc import Iterator

from moe_inspector.engines.launch import Launch, Remark


def common_refusals(launch: Launch, package: str) -> Iterator[Remark]:
    """`package` is the engine's folder of quantization methods."""
    method, raw, title = launch.declaration.method, launch.declaration.raw, launch.engine.title
    if method == "fp8" and "activation_scheme" not in raw:
        yield unsupported(
            f"The FP8 config has no activation_scheme, which {title} reads with no default.",
            'Add "activation_scheme": "dynamic", or "static" if there are input_scale tensors.',
            "Cannot find any of ['activation_scheme']",
            f"{package}/fp8.py::Fp8Config.from_config",
        )
    if method == "fp8" and raw.get("weight_block_size") and raw.get("activation_scheme") == "static":
        yield unsupported(
            f"The config has FP8 blocks with static activations, and {title}'s block kernels scale them as they run.",
            'Set activation_scheme to "dynamic", and remove any input_scale tensors.',
            "only supports dynamic activation scheme",
            f"{package}/fp8.py::Fp8Config.__init__",
        )
    if method == "quark" and raw.get("export") is None:
        yield unsupported(
            "The Quark config has no export key.",
            "Restore the key as Quark wrote it.",
            "The export key should be included",
            f"{package}/quark/quark.py::from_config",
        )


def unsupported(message: str, fix: str, expect: str, citation: str) -> Remark:
    return Remark("unsupported-method", message, fix, expect, citation)
