import pytest

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.simulation.demo import is_untouched_demo, write_demo


def demo(home, campaigns=2, **options):
    return write_demo(home, campaigns=campaigns, holdouts=1, customers=100, **options)


def contents(home):
    return {path: path.read_bytes() for path in home.root.rglob("*") if path.is_file()}


def test_a_second_demo_replaces_the_first(tmp_path):
    home = Home(tmp_path)
    (tmp_path / "README.md").write_text("mine")
    demo(home, campaigns=3)
    demo(home, campaigns=1, seed=1)
    config = load_config(home)
    assert config.settings.simulated
    assert [tmp_path / entry.file for entry in config.campaigns] == list(tmp_path.rglob("*.parquet"))
    assert is_untouched_demo(home)
    assert (tmp_path / "README.md").read_text() == "mine"


@pytest.mark.parametrize("over_a_demo", [False, True])
@pytest.mark.parametrize(
    "name", ["campaigns.yaml", "simulated/sim_spring.parquet", "simulated/a.csv", "lift_tests.csv"]
)
def test_a_file_of_the_users_stops_it_with_nothing_changed(tmp_path, name, over_a_demo):
    home = Home(tmp_path)
    if over_a_demo:
        demo(home)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    with (tmp_path / name).open("a") as file:
        file.write("# mine\n")
    before = contents(home)
    with pytest.raises(RnnmError, match=name):
        demo(home, seed=1)
    assert contents(home) == before


def test_results_whose_campaigns_yaml_is_gone_are_not_taken_over(tmp_path):
    home = Home(tmp_path)
    home.output.mkdir()
    home.warehouse.write_text("history")
    with pytest.raises(RnnmError, match=r"warehouse\.duckdb"):
        demo(home)


def test_an_interrupted_demo_leaves_the_last_one(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    home = Home(tmp_path)
    demo(home)
    before = contents(home)
    with pytest.raises(KeyboardInterrupt):
        demo(home, seed=1, progress=interrupt)
    assert contents(home) == before
