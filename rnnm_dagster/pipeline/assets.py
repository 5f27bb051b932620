"""The graph's steps as Dagster assets, with their schemas, lineage and checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

import dagster as dg

from rnnm_dagster.pipeline import metadata
from rnnm_dagster.pipeline.checks import AUDITS, CLEAN_REFRESH, Audit, findings
from rnnm_dagster.pipeline.graph import FILES, PARTITIONED, STEPS, Step
from rnnm_dagster.pipeline.plans import PARTITIONS
from rnnm_dagster.pipeline.session import Session
from rnnm_dagster.pipeline.stages.matching import IncompleteProjectionsError
from rnnm_dagster.pipeline.versions import code_version
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.tables.catalogue import TABLES

_TABLES = {table.name: table for table in TABLES}
_COMPLETE = "projections_complete"
_SHOWN_FINDINGS = 50


@dataclass(frozen=True)
class Naming:
    """Keeps our names apart from those of a project that includes us."""

    prefix: tuple[str, ...] = ()

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, asset])

    def name(self, name: str) -> str:
        return self.key(name).to_python_identifier().replace("__", "_")

    @property
    def resource(self) -> str:
        return self.name("rnnm_warehouse")


def build_assets(
    naming: Naming, upstream: Mapping[str, Sequence[dg.AssetKey]], freshness: dg.FreshnessPolicy
) -> list[dg.AssetsDefinition]:
    extras: dict[str, dict[str, Any]] = {
        "corrected_lift": {"freshness_policy": freshness},
        "results": {"freshness_policy": freshness},
        PARTITIONED: {"partitions_def": dg.StaticPartitionsDefinition(PARTITIONS)},
    }
    feeding = {campaign: [key.to_user_string() for key in keys] for campaign, keys in upstream.items()}
    sources = list(dict.fromkeys(key for keys in upstream.values() for key in keys))

    def spec(step: Step, name: str) -> dg.AssetSpec:
        table, is_source = _TABLES.get(name), name == "raw_campaigns"
        return dg.AssetSpec(
            naming.key(name),
            deps=[*map(naming.key, step.assets[name]), *(sources if is_source else ())],
            description=table.description if table else FILES[name],
            group_name=naming.name(step.group),
            code_version=code_version(step.code),
            kinds={"html"} if name == "report" else {"duckdb"},
            metadata=(_schema(table, naming) if table else {})
            | ({"upstream of each campaign": feeding} if is_source and feeding else {}),
            skippable=True,
            **extras.get(name, {}),
        )

    return [_define(step, [spec(step, name) for name in step.assets], naming) for step in STEPS]


def build_final_check(naming: Naming) -> dg.AssetChecksDefinition:
    @dg.multi_asset_check(
        name=naming.name(CLEAN_REFRESH.name),
        specs=[_check_spec(CLEAN_REFRESH, naming, blocking=True)],
        required_resource_keys={naming.resource},
    )
    def refresh_clean(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with getattr(context.resources, naming.resource).session(context.op_execution_context) as session:
            failed = session.store.rows(
                "SELECT campaign, reason FROM campaign_status WHERE reason IS NOT NULL"
            )
            session.journal.failed = dict(sorted(failed))
            session.journal.problems = [
                f"{subject}: {verdict}"
                for subject, verdict, _ in findings(session, CLEAN_REFRESH)
                if (subject, verdict) not in failed
            ]
            result = _evaluate(session, CLEAN_REFRESH, naming)
        yield result

    return refresh_clean


def _schema(table: Table, naming: Naming) -> dict[str, Any]:
    lineage = {
        column.name: [
            dg.TableColumnDep(naming.key(asset), name)
            for asset, name in (s.split(".") for s in column.sources)
        ]
        for column in table.columns
        if column.sources
    }
    columns = [dg.TableColumn(column.name, column.type, column.description) for column in table.columns]
    return {
        "dagster/table_name": table.name,
        "dagster/column_schema": dg.TableSchema(columns),
        **({"dagster/column_lineage": dg.TableColumnLineage(lineage)} if lineage else {}),
    }


def _check_spec(audit: Audit, naming: Naming, blocking: bool = False) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(
        audit.name, asset=naming.key(audit.asset), description=audit.description, blocking=blocking
    )


def _define(step: Step, specs: list[dg.AssetSpec], naming: Naming) -> dg.AssetsDefinition:
    audits = [audit for audit in AUDITS if audit.asset in step.assets]
    checks = [_check_spec(audit, naming) for audit in audits]
    complete = dg.AssetCheckKey(naming.key("median_att"), _COMPLETE)
    if "median_att" in step.assets:
        description = (
            "Every projection is there, and from today's data and settings. If not, there is no median."
        )
        checks.append(dg.AssetCheckSpec(_COMPLETE, asset=complete.asset_key, description=description))
    # Dagster wants a step's assets reported upstream first.
    order = [name for name in TopologicalSorter(step.assets).static_order() if name in step.assets]
    declared = {spec.key: spec.metadata for spec in specs}

    @dg.multi_asset(
        name=naming.name(step.name),
        specs=specs,
        check_specs=checks,
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={naming.resource},
    )
    def compute(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        selected, checked = context.selected_asset_keys, context.selected_asset_check_keys
        with getattr(context.resources, naming.resource).session(context.op_execution_context) as session:
            try:
                if step.name == PARTITIONED:
                    _run_partitions(step, session, context)
                elif selected or complete in checked:
                    step.run(session)
            except IncompleteProjectionsError as error:
                if complete in checked:
                    yield dg.AssetCheckResult(
                        passed=False,
                        asset_key=complete.asset_key,
                        check_name=_COMPLETE,
                        description=str(error),
                    )
                raise
            for name in order:
                if (key := naming.key(name)) in selected:
                    # The UI reads column lineage from the latest materialisation, not from the definition.
                    lineage = {
                        label: value for label, value in declared[key].items() if label.endswith("lineage")
                    }
                    yield dg.MaterializeResult(
                        asset_key=key, metadata=_observe(session, step, name) | lineage
                    )
            if complete in checked:
                yield dg.AssetCheckResult(passed=True, asset_key=complete.asset_key, check_name=_COMPLETE)
            for audit in audits:
                if dg.AssetCheckKey(naming.key(audit.asset), audit.name) in checked:
                    yield _evaluate(session, audit, naming)

    return compute


def _run_partitions(step: Step, session: Session, context: dg.AssetExecutionContext) -> None:
    if not (context.has_partition_key or context.has_partition_key_range):
        step.run(session, PARTITIONS)
        return
    step.run(session, context.partition_keys)
    found = metadata.by_partition(session.store)
    for partition in context.partition_keys:
        context.add_asset_metadata(
            found.get(partition, {"dagster/partition_row_count": 0}), partition_key=partition
        )


def _observe(session: Session, step: Step, name: str) -> dict[str, Any]:
    if name in FILES:
        path = getattr(session.home, name)
        return {"path": dg.MetadataValue.path(path), "bytes": path.stat().st_size}
    recomputed = session.journal.recomputed.get(step.name, [])
    observed = metadata.describe(session.store, _TABLES[name]) | {"campaigns recomputed": len(recomputed)}
    return observed | {
        label: dg.MetadataValue.md(text) for label, text in metadata.plots(session, name).items()
    }


def _evaluate(session: Session, audit: Audit, naming: Naming) -> dg.AssetCheckResult:
    found = findings(session, audit)
    idle = not found and audit.examined and session.store.rows(audit.examined) == [(0,)]
    shown = metadata.grid(["subject", "verdict"], [row[:2] for row in found[:_SHOWN_FINDINGS]])
    return dg.AssetCheckResult(
        passed=not found,
        description="There was nothing to check." if idle else None,
        asset_key=naming.key(audit.asset),
        check_name=audit.name,
        severity=dg.AssetCheckSeverity.ERROR if any(row[2] for row in found) else dg.AssetCheckSeverity.WARN,
        metadata={"failures": len(found)} | ({"findings": shown} if found else {}),
    )
