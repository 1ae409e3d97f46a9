from pathlib import Path
from typing import Annotated

import typer

from afield.cli.console import AsJson, Quiet, print_result, talking


def run(
    source: Annotated[Path, typer.Argument(help="A folder of photos or, with --text, a table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The Parquet file to write.")],
    text: Annotated[str | None, typer.Option(help="The table's column of text.")] = None,
    model: Annotated[str | None, typer.Option(help="A model on the Hugging Face hub, or a folder.")] = None,
    flat: Annotated[bool, typer.Option("--flat", help="Read no domain or label from the folders' names.")] = False,
    batch_size: Annotated[int, typer.Option(help="How many photos or texts the model takes at once.")] = 32,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or mps. By default, a GPU if there is one.")] = None,
    encoding: Annotated[str | None, typer.Option(help="A CSV file's encoding, such as cp1250.")] = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Turn photos or text into a table of features for fit and predict.

    Photos lie in the folder as domain/class/photo.jpg, class/photo.jpg or photo.jpg.

    Example: afield embed photos/ -o features.parquet

    Example: afield embed reviews.csv --text review -o features.parquet
    """
    with talking(quiet):
        from afield.embedding.embed import embed

        table = embed(
            source, output, text=text, model=model, flat=flat, batch_size=batch_size, device=device, encoding=encoding
        )
        first = ", ".join(table.columns[:4])
        result = {"output": output, "rows": len(table), "columns": list(table.columns)}
        print_result(f"Wrote {len(table):,} rows to {output}, with the columns {first}, ...", result, as_json)
