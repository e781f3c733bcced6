"""The two SGLang recipes, against frozen outputs of SGLang 0.5.23's quantize_block_fp8_weight_to_mxfp4."""

import pytest
import torch

from moe_inspector.kernels.requant import requantize
from tests.kernels.weights import gaussian

# A group's first eight values (the rest are zero); then its scale byte and first four bytes, on CUDA and on ROCm.
# With a peak of 0.09423828125, log2 in BF16 gives the exponent -6 where exact arithmetic gives -5.
FROZEN = [
    ([6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], (127, "07214365"), (127, "07224466")),
    ([-6, -0.25, -0.75, -1.25, -1.75, -2.5, -3.5, -5], (127, "8fa9cbed"), (127, "0faaccee")),
    ([6.5, 1, -1, 0.0, -0.0, 0.1, -0.1, 3.3], (128, "15890838"), (127, "270a0050")),
    ([7, 1, -1, 0.0, -0.0, 0.1, -0.1, 3.3], (128, "15890838"), (128, "16090030")),
    ([0.09423828125, 0.01, -0.02, 0.03, -0.04, 0.05, -0.06, 0.07], (121, "174b5d6e"), (121, "174b5d6e")),
    ([6.01, 0.2501, 0.7501, 1.251, 1.751, 2.501, 3.501, 5.01], (127, "07214365"), (127, "17325476")),
    ([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0], (0, "88888888"), (0, "00000000")),
    ([1e30, 1e-30, -1e-30, 3e29, -3e29, 1e29, 5e29, 7e29], (224, "87481c65"), (224, "07401c65")),
    ([3e-38, 1e-38, -1e-38, 2e-39, -2e-39, 1e-45, 2e-38, 6e-39], (0, "371b8925"), (0, "371b0925")),
]


@pytest.mark.parametrize(("recipe", "column"), [("sglang-cuda", 1), ("sglang-rocm", 2)])
@pytest.mark.parametrize("stats", [True, False])
def test_bytes_are_sglangs(recipe, column, stats, backend):
    values = torch.nn.functional.pad(torch.tensor([row[0] for row in FROZEN]), (0, 24))
    result = requantize(values, recipe=recipe, stats=stats, backend=backend).quantized
    groups = zip(result.scales.flatten().tolist(), result.codes[:, :4].tolist(), strict=True)
    assert [(scale, bytes(codes).hex()) for scale, codes in groups] == [row[column] for row in FROZEN]


def test_the_cuda_recipe_shrinks_mxfp8_weights_which_gain_shows_and_sqnr_hides():
    source = requantize(gaussian((256, 1024)), to="mxfp8", stats=False).quantized
    cuda, rocm = (requantize(source, recipe=recipe).stats for recipe in ("sglang-cuda", "sglang-rocm"))
    assert (cuda.gain, rocm.gain) == pytest.approx((0.946, 0.979), abs=0.002)
    assert cuda.sqnr_db == pytest.approx(rocm.sqnr_db, abs=0.3)
