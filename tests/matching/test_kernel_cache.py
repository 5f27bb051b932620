"""Machine code on disk is reused, but never after a module that it holds has changed."""

import shutil
import subprocess
import sys

from rnnm_dagster.matching import threads

CALLER = """
from .callee import value
from .threads import kernel

@kernel
def call():
    return value()

print(call(), sum(call.stats.cache_hits.values()))
"""


def test_a_kernel_is_compiled_again_when_a_module_that_it_inlines_changes(tmp_path):
    package = tmp_path / "kernels"
    package.mkdir()
    shutil.copy(threads.__file__, package)
    (package / "caller.py").write_text(CALLER)

    def result_and_hits(value):
        (package / "callee.py").write_text(
            f"from .threads import inlined\nvalue = inlined(lambda: {value})\n"
        )
        command = [sys.executable, "-B", "-m", "kernels.caller"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert [result_and_hits(value) for value in (1, 1, 2)] == ["1 0", "1 1", "2 0"]
