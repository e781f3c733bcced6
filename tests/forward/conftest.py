import shutil

import pytest

from tests.tiny_models import saved


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A tiny GLM-MoE: a dense layer, then three with eight routed experts and a shared one."""
    return saved("glm4_moe", tmp_path_factory.mktemp("original"), with_tokenizer=True)


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")
