"""Files as people save them give the clean file's values, and broken ones are refused."""

import gzip
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.discovery import campaign_for_file
from rnnm_dagster.inputs.parsing.table import Request
from rnnm_dagster.inputs.reading import read_campaign
from rnnm_dagster.inputs.sources.files import open_file


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def spelt(frame, column, spell):
    return csv(frame.assign(**{column: frame[column].map(spell, na_action="ignore")}))


def continental(amount):
    return f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))


AS_SAVED = {
    "clean": csv,
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "tabs": lambda f: csv(f, sep="\t"),
    "bars": lambda f: csv(f, sep="|"),
    "all quoted": lambda f: csv(f, quoting=1),
    "byte-order mark": lambda f: csv(f).encode("utf-8-sig"),
    "utf-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "utf-16 without a mark": lambda f: csv(f).encode("utf-16-le"),
    "windows": lambda f: spelt(f, "y", continental).replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": lambda f: csv(f, lineterminator="\r"),
    "no last line break": lambda f: csv(f).rstrip(),
    "title": lambda f: "Spring sale, all regions\nExported 1 May\n\n" + csv(f),
    "padded title": lambda f: "Spring sale;;;;;;\n;;;;;;\n" + csv(f, sep=";"),
    "separator line": lambda f: "sep=;\n" + csv(f, sep=";"),
    "empty rows": lambda f: csv(f).replace("\n00010", "\n\n,,,,,,\n00010") + "\n\n",
    "rows of spaces": lambda f: csv(f).replace("\n00010", "\n  \n,,\n00010"),
    "trailing separators": lambda f: csv(f).replace("\n", ",\n"),
    "trailing separators in rows alone": lambda f: csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "padding": lambda f: csv(f).replace(",", " , "),
    "names in capitals": lambda f: csv(f.rename(columns=lambda name: f" {name.upper().replace('_', ' ')}")),
    "labels in two cases": lambda f: csv(f).replace("Zürich", "ZÜRICH", 5).replace("North", " north", 3),
    "yes and no": lambda f: spelt(f, "t", {0: "No", 1: "YES"}.get),
    "true and false": lambda f: spelt(f, "pre_member", {0: "false", 1: "TRUE"}.get),
    "dollars": lambda f: spelt(f, "y", "${:,.2f}".format),
    "brackets for minus": lambda f: spelt(
        f, "pre_spend", lambda v: f"(£{-v:,.2f})" if v < 0 else f"£{v:,.2f}"
    ),
    "spaces in thousands": lambda f: spelt(f, "y", lambda v: f"{v:,.2f}".replace(",", "\u202f")),
    "percent": lambda f: spelt(f, "y", lambda v: f"{v * 100:.0f}%"),
    "n/a": lambda f: csv(f, na_rep="N/A"),
    "line break in a value": lambda f: csv(f.assign(note="call back,\nplease")),
    **{
        f"dates like {form}": lambda f, form=form: csv(f, date_format=form)
        for form in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y %I:%M %p", "%Y/%m/%d"),
            *("%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d 02:00:00+02:00"),
        )
    },
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_text_files_as_saved(form, table, load, assert_is_table):
    assert_is_table(load(AS_SAVED[form](table), id="id").customers)


def workbook(sheets):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, [None if pd.isna(cell) else cell for cell in row])
    return saved.getvalue()


def grid(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


FORMATS = {
    "a.csv.gz": lambda f: gzip.compress(csv(f).encode()),
    "a.TSV": lambda f: csv(f, sep="\t").encode(),
    "a.parquet": lambda f: f.to_parquet(),
    "a.xlsx": lambda f: workbook({"Notes": [["About"]], "Data": [["Spring"], [], *grid(f), []]}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(name, table, load, assert_is_table):
    assert_is_table(load(FORMATS[name](table), name, id="id").customers)


@pytest.mark.parametrize("name", FORMATS)
def test_half_written_files_are_refused(name, table, load):
    whole = FORMATS[name](table)
    cut = whole.index(b"00030") + 7 if name == "a.TSV" else len(whole) // 2
    with pytest.raises(InputError, match="half written"):
        load(whole[:cut], name)


def test_a_file_cut_in_its_last_value_is_caught_by_its_earlier_size(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("t,x,y\n0,1,10\n1,2,20\n1,4,40\n0,3,30\n0,5,50")
    campaign = campaign_for_file(path, treatment="t", outcomes="y", covariates="x")
    whole = read_campaign(campaign)
    assert "no line break" in whole.loaded.notes[0]
    path.write_text(path.read_text()[:-8])
    with pytest.raises(InputError, match="half written"):
        read_campaign(campaign, whole.summary)


def test_a_file_that_changes_while_it_is_read_is_refused(tmp_path, table):
    path = tmp_path / "a.parquet"
    table.to_parquet(path)
    rows = open_file(path, Request("a.parquet")).read([1])
    path.write_bytes(path.read_bytes() + b"more")
    with pytest.raises(InputError, match="changed while"):
        rows.column(1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "no header"),
        ("t,y,pre_a\n", "a header and no rows"),
        (np.random.default_rng(0).bytes(999), "cannot be read as text"),
        ("t,y,pre_a\n0,1,2\n\n1,2,3,4\n0,1,2\n", "line 4: 4 values, where the header has 3"),
        ("t,y,pre_a\n0,1,2\n1,2\n0,1,2\n", "line 3: 2 values"),
        ("t,y,pre_a\n9,0,1,2\n8,1,2,3\n", "line 2: 4 values"),
        ('t,y,pre_a,note\n0,1,2,a\n1,2,3,"b\n0,1,2,c\n1,5,5,d\n', "line 3: a quote is opened"),
        ("t,y,pre_a,note\n0,1,2,a\n1,2,3,b\n,,,Total\n", 'line 4: "t" has no value'),
        (
            'Title\n\nt,y,pre_a,note\n0,1,2,"a\nb"\n\n1,n/a yet,3,c\n',
            'line 7: "y" is "n/a yet", not a number',
        ),
        ("t,y,pre_a,pre_a\n0,1,2,3\n1,2,3,4\n", '2 columns named "pre_a"'),
    ],
)
def test_broken_text_is_refused_with_its_line(content, message, load):
    with pytest.raises(InputError, match=message):
        load(content)


def test_a_missing_header_does_not_put_a_customer_in_the_message(load):
    with pytest.raises(InputError, match="check that it has a header") as caught:
        load("ann@example.com,0,12\nbob@example.com,1,15\n")
    assert "ann@" not in str(caught.value)


def test_missing_files_and_unknown_formats(load):
    with pytest.raises(InputError, match="not a format"):
        load("{}", "spring.json")
    with pytest.raises(InputError, match=r'does not exist\. Did you mean "spring\.json"'):
        load(None, "spring.csv")


def test_other_encodings_are_a_setting(load):
    loaded = load("t,y,pre_city\n0,1,Омск\n1,2,Тула\n".encode("cp1251"), encoding="cp1251")
    assert list(loaded.customers.covariates.pre_city) == ["Омск", "Тула"]


def test_two_sheets_with_the_table_need_a_choice(table, load):
    saved = workbook({"May": grid(table), "June": grid(table[:30])})
    with pytest.raises(InputError, match="Set `sheet`"):
        load(saved, "a.xlsx")
    assert len(load(saved, "a.xlsx", sheet="june").customers) == 30


def test_numbers_and_text_in_one_sheet_column(load):
    rows = [["t", "y", "pre_a"], [0, 1.234, 1], [1, "2,5", 2], [0, "1.000,5", 3]]
    assert list(load(workbook({"a": rows}), "a.xlsx").customers.outcomes.y) == [1.234, 2.5, 1000.5]


@pytest.mark.parametrize("stored", ["int8", "int64", "float64", "bool"])
def test_parquet_flags_take_a_byte_each(stored, table, load):
    frame = table.assign(pre_member=table.pre_member.astype(stored), unread=[[1, 2]] * len(table))
    assert load(frame.to_parquet(), "a.parquet").customers.covariates.pre_member.dtype == bool


def test_too_many_rows_are_refused_before_any_is_parsed(tmp_path, load):
    pq.write_table(pa.table({"t": np.zeros(limits.ROWS + 1, bool)}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="limit of 10,000,000 rows"):
        load(None, "a.parquet")
    with pytest.raises(InputError, match="limit of 10,000,000 rows"):
        load(gzip.compress(b"t\n" + b"0\n" * (limits.ROWS + 100), 1), "a.csv.gz")


def test_covariates_up_to_the_limit(load):
    def wide(count):
        header = ",".join(f"pre_{number}" for number in range(count))
        return f"t,y,{header}\n0,1{',3' * count}\n1,2{',4' * count}\n"

    assert load(wide(5_000)).customers.covariates.shape == (2, 5_000)
    with pytest.raises(InputError, match="limit of 5,000 covariates"):
        load(wide(5_001))


def test_levels_up_to_the_limit(load):
    def tall(count):
        return "t,y,pre_store\n" + "".join(f"{number % 2},1,s{number}\n" for number in range(count))

    assert len(load(tall(100_000)).customers.covariates.pre_store.cat.categories) == 100_000
    with pytest.raises(InputError, match="limit of 100,000 levels"):
        load(tall(100_001))
