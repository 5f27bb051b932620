"""For each earlier format, what turns it into the next. New tables and columns need no migration."""

from collections.abc import Callable

import duckdb

# Format 1's tables are named here, and not taken from today's declarations, which move on.
_BY_CAMPAIGN = """raw_campaigns campaign_columns encoded_covariates matching_scores projection_att
    median_att matching_checks balance overlap"""
_OF_PORTFOLIO = """lift_tests campaign_status corrected_lift campaign_money increments"""
_OTHERS = """segment_lift
    holdout_lift holdout_checks discrepancy bias_posterior bias_parameters bias_diagnostics
    model_checks leave_one_out correction_accuracy prior_predictive prior_sensitivity audience_overlap
    portfolio_totals holdout_plan campaign_stages listed_campaigns facts campaigns"""

# What the next reading is compared with. Format 1 knew only which columns varied, not in how many rows.
_SUMMARIES = """
WITH counts AS (
    SELECT campaign, any_value(COLUMNS('randomised|n_treated|n_control|n_holdout|left_out')),
        map_from_entries(list((outcome, {
            "binary": "binary", treated_mean: treated_mean, control_mean: control_mean,
            outcome_sd: outcome_sd, control_losses: least(control_mean, 0), negative_share: 0
        }))) AS outcomes
    FROM last_good.raw_campaigns GROUP BY campaign
), used AS (
    SELECT campaign, list(DISTINCT "column") AS names,
        map_from_entries(list(("column", {filled: n_treated + n_control + n_holdout - missing, varied: 20}))
            FILTER (role = 'covariate' AND (campaign, "column") IN (
                SELECT (campaign, covariate) FROM last_good.encoded_covariates
                WHERE kind IN ('number', 'level')
            ))) AS compared
    FROM last_good.campaign_columns JOIN counts USING (campaign) GROUP BY campaign
)
SELECT campaign, to_json(struct_pack(
    data_hash, reading_hash, randomised, n_treated, n_control, n_holdout, left_out, names, outcomes,
    "columns" := coalesce(compared, MAP {})
))::VARCHAR AS summary
FROM last_good.campaigns JOIN counts USING (campaign) JOIN used USING (campaign)"""

_FROM_1 = f"""
CREATE TABLE cache.campaigns AS
    SELECT c.*, origin, summary, md5(campaign) AS cache_key FROM last_good.campaigns c
    LEFT JOIN listed_campaigns USING (campaign) LEFT JOIN ({_SUMMARIES}) USING (campaign);
CREATE TABLE cache.experiments AS
    SELECT * EXCLUDE holdout_mismatch, md5(campaign) AS cache_key FROM last_good.holdout_lift
    WHERE design <> 'lift_test';
CREATE TABLE cache.experiment_checks AS
    SELECT *, md5(campaign) AS cache_key FROM last_good.holdout_checks WHERE name <> 'lift_test_used';
CREATE TABLE cache.segment_lift AS SELECT *, 'format1' AS cache_key FROM last_good.segment_lift;
CREATE TABLE cache.campaign_stages AS
    SELECT campaign, if(stage = 'holdout_lift', 'experiments', stage) AS stage, md5(campaign) AS input_hash,
        finished_at, 'format1' AS cache_key
    FROM last_good.campaign_stages
    UNION ALL
    SELECT campaign, 'segment_estimates', md5(campaign), finished_at, 'format1'
    FROM last_good.campaign_stages
    WHERE stage = 'median_att';
CREATE TABLE cache_entries AS
    SELECT input_hash AS cache_key, max(finished_at) AS finished_at FROM cache.campaign_stages GROUP BY ALL
    UNION ALL SELECT 'format1', now()::TIMESTAMP;
CREATE TABLE asset_keys AS
    SELECT unnest({[*_OF_PORTFOLIO.split(), "campaign_stages", "segment_lift"]})
        AS asset, '' AS campaign,
        'format1' AS cache_key, NULL::VARCHAR AS failure;
CREATE TABLE asset_states AS
    SELECT asset, '' AS basis, '{{}}' AS facts FROM asset_keys
    UNION ALL SELECT 'results', '', '{{"refresh_id": ' || value || '}}' FROM facts WHERE name = 'published';
"""


def _into_one_cache(connection: duckdb.DuckDBPyConnection) -> None:
    """The history stays where it is, and each campaign's last good rows become the set that it points to."""
    connection.execute("CREATE SCHEMA cache")
    if not connection.execute("FROM duckdb_tables WHERE table_name = 'facts'").fetchall():
        return  # Its first refresh was stopped before it made any table.
    connection.execute(_FROM_1)
    for schema, key, names in (
        ("last_good", "md5(campaign)", _BY_CAMPAIGN),
        ("main", "'format1'", _OF_PORTFOLIO),
    ):
        for name in names.split():
            connection.execute(
                f"CREATE TABLE cache.{name} AS SELECT *, {key} AS cache_key FROM {schema}.{name}"
            )
    connection.execute("DROP SCHEMA last_good CASCADE")
    for name in f"{_BY_CAMPAIGN} {_OF_PORTFOLIO} {_OTHERS}".split():
        connection.execute(f"DROP TABLE main.{name}")


MIGRATIONS: dict[int, Callable[[duckdb.DuckDBPyConnection], None]] = {1: _into_one_cache}
