import json
from dataclasses import dataclass

import pytest

from rnnm_dagster.cli import main, terminal


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)

    def row(self, start):
        """The words of the first line that starts so."""
        return next(line for line in self.out.splitlines() if line.startswith(start)).split()


@pytest.fixture
def rnnm(capfd, monkeypatch, tmp_path):
    """Run a command at 80 columns, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(terminal.out, "_width", 80)

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Result(stopped.value.code, *capfd.readouterr())

    return run
