from pathlib import Path
from typing import Annotated

import typer

from afield.cli.console import AsJson, Quiet, command_output, print_result


def run(
    source: Annotated[Path, typer.Argument(help="A folder of photos or, with --text, a table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The Parquet file to write.")],
    text: Annotated[str | None, typer.Option(help="The table's column of text.")] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="A model on the Hugging Face hub, or a folder. By default facebook/dinov2-small for photos, and "
            "sentence-transformers/all-MiniLM-L6-v2 for text."
        ),
    ] = None,
    flat: Annotated[bool, typer.Option("--flat", help="Read no domain or label from the folders' names.")] = False,
    batch_size: Annotated[
        int, typer.Option(help="How many photos or texts the model takes at once. Lower it if memory runs out.")
    ] = 32,
    device: Annotated[
        str | None, typer.Option(help="Where the model runs: cpu, cuda or mps. By default, a GPU if there is one.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="A CSV file's encoding, such as cp1250.")] = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Turn photos or text into a table of features for fit and predict.

    Photos lie in the folder as domain/class/photo.jpg, class/photo.jpg or photo.jpg.

    Example: afield embed photos/ -o features.parquet

    Example: afield embed reviews.csv --text review -o features.parquet
    """
    with command_output(quiet):
        from afield.embedding.embed import embed

        table = embed(
            source, output, text=text, model=model, flat=flat, batch_size=batch_size, device=device, encoding=encoding
        )
        first = ", ".join(table.columns[:4])
        result = {"output": output, "rows": len(table), "columns": list(table.columns)}
        print_result(f"Wrote {len(table):,} rows to {output}, with the columns {first}, ...", result, as_json)
