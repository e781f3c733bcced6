"""A JupyterLab server whose page opens one notebook and runs it."""

import tempfile
from pathlib import Path
from urllib.parse import quote

from moe_inspector.cli.notebooks import Cells

_EXTENSIONS = Path(__file__).with_name("labextensions")


def serve(notebook: Path, cells: Cells, flags: list[str]) -> None:
    """Serve the notebook's folder until interrupted. The page runs the notebook only while it holds `cells`."""
    from ipykernel.kernelspec import write_kernel_spec
    from jupyterlab.labapp import LabApp

    server = LabApp.initialize_server(  # type: ignore[no-untyped-call]
        argv=[
            f"--ServerApp.root_dir={notebook.parent}",
            f"--LabApp.default_url=/lab/tree/{quote(notebook.name)}",
            f"--LabApp.extra_labextensions_path={_EXTENSIONS}",
            *flags,
        ]
    )
    server.allow_root = True  # The containers that serve these models have no other user.
    page_config = server.web_app.settings.setdefault("page_config_data", {})
    page_config["moeInspector"] = {"path": notebook.name, "cells": cells}
    with tempfile.TemporaryDirectory(prefix="moe-inspector-") as kernels:
        # The user's own "python3" kernel may belong to an environment that lacks this package.
        write_kernel_spec(Path(kernels, "python3"))
        server.kernel_spec_manager.kernel_dirs.insert(0, kernels)
        server.start()
