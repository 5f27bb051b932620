"""However a home got to its present state, its results are those of a cold refresh."""

import shutil

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED

NAMES = st.sampled_from(["autumn", "spring", "winter"])
EDITS = st.one_of(
    st.tuples(st.just("write"), NAMES, st.integers(1, 3)),
    st.tuples(st.just("break"), NAMES, st.none()),
    st.tuples(st.just("retire"), NAMES, st.booleans()),
    st.tuples(st.just("set"), st.sampled_from(["seed", "projections", "cost"]), st.integers(1, 3)),
    st.tuples(st.just("set"), st.just("exclude"), st.sampled_from(["pre_age", "pre_spend"])),
    st.tuples(st.just("set"), st.just("randomised"), st.booleans()),
    st.tuples(st.just("lose"), st.integers(0, 99), st.none()),
)
# Refreshes are slow, so none is spent on a day whose edits are of only one or two kinds.
DAY = st.lists(EDITS, min_size=4, max_size=6, unique_by=lambda edit: edit[:2]).filter(
    lambda edits: len({edit[0] for edit in edits}) > 2
)


@settings(max_examples=2, database=None, phases=["generate"])
@given(days=st.lists(DAY, min_size=3, max_size=3, unique_by=tuple))
def test_any_sequence_of_edits_and_refreshes_equals_a_cold_refresh(plain_original, tmp_path_factory, days):
    site = plain_original.copy(tmp_path_factory.mktemp("edited") / "home")
    defaults, retired, sound = {}, set(), {}
    for edits in days:
        for edit, subject, value in edits:
            if edit == "write":
                sound.pop(subject, None)
                site.write(subject, value)
            elif edit == "break" and site.path(subject).exists():
                sound.setdefault(subject, site.path(subject).read_bytes())
                site.path(subject).write_text("half")
            elif edit == "retire":
                (retired.add if value else retired.discard)(subject)
            elif edit == "set":
                defaults[subject] = value
            elif edit == "lose" and (files := sorted(site.home.customers.iterdir())):
                files[subject % len(files)].unlink()
        site.configure(defaults=defaults, retired=sorted(retired))
        assert site.refresh().published
    for name, content in sound.items():
        site.path(name).write_bytes(content)
    cold = site.copy(site.root.parent / "cold")
    shutil.rmtree(cold.home.output)
    assert site.refresh().success and cold.refresh().success
    found, expected = site.results(), cold.results()
    for table in PUBLISHED:
        if table.scope != "kept":
            kept = [column.name for column in table.columns if column.type != "TIMESTAMP"]
            pd.testing.assert_frame_equal(
                found[table.name][kept], expected[table.name][kept], check_exact=True
            )
