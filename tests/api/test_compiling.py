import numba

from rnnm_dagster import compiling


def test_only_the_first_compilation_of_our_own_is_announced(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def double(value):
        return 2 * value

    def said(module, *values):
        double.__module__, told = module, []
        with compiling.announcing_compilation(told.append):
            for value in values:
                numba.njit(cache=True)(double)(value)
        return told

    assert said("rnnm_dagster.compiling", 1, 1.0) == [compiling.NOTICE]
    assert said("rnnm_dagster.compiling", 1, 1.0) == []
    assert said("numba", 1j) == []
