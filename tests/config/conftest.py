from tests.inputs.conftest import make_home, on_a_terminal, table  # noqa: F401
