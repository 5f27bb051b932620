"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

HomeFolder = Annotated[
    Path | None,
    typer.Option(
        "--home", metavar="DIR", help="The folder with campaigns.yaml: RNNM_HOME or ./data unless set."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on stdout.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite what is there.")]
