"""`python -m rnnm_dagster` is the `rnnm` command."""

from rnnm_dagster.cli import main

if __name__ == "__main__":
    main()
