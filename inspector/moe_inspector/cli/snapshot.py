from moe_inspector import api
from moe_inspector.cli.options import Output, Revision, Source
from moe_inspector.cli.output import emit
from moe_inspector.sources.snapshot import dump_snapshot
from moe_inspector.sources.writing import refuse_existing


def snapshot(source: Source, output: Output = None, revision: Revision = None) -> None:
    """Save the configs and tensor headers as one small file to share. It holds no weights and no local paths."""
    if output is not None:
        refuse_existing(output)
    emit(dump_snapshot(api.open(source, revision=revision).contents), output)
