import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.report import export as exporting
from rnnm_dagster.report.export import export
from tests.report.published import HOSTILE

RISKY = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1"]


@pytest.fixture
def tables(hostile):
    """Without the draws, which are slow to write and hold no text of the user's."""
    notes = pd.DataFrame({"text": [*RISKY, "a=b", None], "number": -1.5})
    return hostile | {"bias_posterior": hostile["bias_posterior"].head(), "notes": notes}


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers(tables, tmp_path):
    (path,) = export(tables, tmp_path / "results.xlsx")
    assert CalamineWorkbook.from_path(path).sheet_names == ["lifts", *tables]
    # A formula would read back as its cached value, 0.
    sheets = pd.read_excel(path, ["lifts", "notes"], engine="calamine")
    assert set(sheets["lifts"]["campaign"]) == set(HOSTILE)
    assert sheets["notes"]["text"][:4].tolist() == RISKY[:4]
    assert sheets["lifts"]["lift"].tolist() == pytest.approx(tables["corrected_lift"]["lift"].tolist())


def test_csv_defuses_formulas_and_leaves_negative_numbers_alone(tables, tmp_path):
    written = export(tables, tmp_path / "new" / "folder")
    assert {path.stem for path in written} == {"lifts", *tables}
    notes = pd.read_csv(written[-1], keep_default_na=False)
    assert notes["text"].tolist() == [*(f"'{text}" for text in RISKY), "a=b", ""]
    assert (notes["number"] == -1.5).all()


def test_one_csv_file_holds_the_lifts(tables, tmp_path):
    (path,) = export(tables, tmp_path / "lifts.CSV")
    lifts = pd.read_csv(path)
    assert {"'=SUM(A1:A9)", "été/夏 'sale'"} <= set(lifts["campaign"])
    assert lifts["lift"].tolist() == pytest.approx(tables["corrected_lift"]["lift"].tolist())


@pytest.mark.parametrize(
    ("name", "message"), [("a.xls", "Name a .xlsx"), ("file/a.csv", "cannot be written")]
)
def test_a_path_that_will_not_do_gets_a_message(tables, tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(RnnmError, match=message):
        export(tables, tmp_path / name)


def test_a_table_too_long_for_a_sheet_is_refused_not_cut(tables, tmp_path):
    long = pd.DataFrame({"n": range(exporting.SHEET_ROWS + 1)})
    with pytest.raises(RnnmError, match="too many for a sheet"):
        export(tables | {"long": long}, tmp_path / "results.xlsx")
    assert not (tmp_path / "results.xlsx").exists()


def test_categories_are_defused_too(tmp_path):
    path = exporting.write_csv(
        pd.DataFrame({"id": pd.Categorical(["=1", None, "007"]), "n": 1}), tmp_path / "a.csv"
    )
    assert path.read_text(encoding="utf-8-sig").split() == ["id,n", "'=1,1", ",1", "007,1"]
