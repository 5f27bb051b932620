import re
from pathlib import Path

import duckdb

PAGE = Path(__file__).parents[2] / "docs" / "results.md"


def test_the_documented_queries_find_rows(mixed):
    queries = re.findall(r"```sql\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)
    assert queries
    with duckdb.connect() as connection:
        for name, frame in mixed.items():
            connection.register(name, frame)
        assert all(connection.sql(query).fetchall() for query in queries)
