def lab() -> None:
    """Start JupyterLab with the inspector open."""
    raise NotImplementedError
