"""The asset checks. Each is a query for what is wrong, and passes when it finds nothing."""

from dataclasses import dataclass

from rnnm_dagster.pipeline.session import Session


@dataclass(frozen=True)
class Audit:
    """`query` gives a subject, a verdict, and whether the failure keeps a number from being used.

    `examined` counts what there was to check, for a check that may have nothing.
    """

    asset: str
    name: str
    description: str
    query: str
    examined: str | None = None


def _stored(asset: str, subject: str, table: str, name: str, description: str, *others: str) -> Audit:
    names = ", ".join(f"'{each}'" for each in (name, *others))
    rows = f"FROM {table} WHERE name IN ({names})"
    failed = f"SELECT {subject}, verdict, blocking {rows} AND NOT passed"
    return Audit(asset, name, description, failed, f"SELECT count(*) {rows}")


def _matching(name: str, description: str) -> Audit:
    return _stored("median_att", "campaign || ': ' || outcome", "matching_checks", name, description)


def _holdout(name: str, description: str, *others: str) -> Audit:
    return _stored("holdout_lift", "campaign", "holdout_checks", name, description, *others)


def _model(name: str, description: str) -> Audit:
    return _stored("model_checks", "outcome", "model_checks", name, description)


_LIFT_TESTS = (
    "SELECT 'lift tests', value ->> '$', true FROM facts "
    "WHERE name = 'lift_tests_problem' AND value <> 'null'"
)
_FAILED = "SELECT campaign, reason, true FROM campaign_status WHERE status = 'failed'"
_UNCONVERGED = (
    "SELECT outcome, 'The bias model did not converge, so the lifts that need it are withheld.', true "
    "FROM bias_diagnostics WHERE NOT converged"
)

AUDITS = (
    Audit(
        "raw_campaigns",
        "inputs_valid",
        "Every campaign's data could be read and makes sense.",
        "SELECT campaign, reason, true FROM listed_campaigns WHERE stage = 'raw_campaigns'",
    ),
    Audit("lift_tests", "lift_tests_valid", "The lift tests could be read and make sense.", _LIFT_TESTS),
    _matching("balance", "The exposed and their matches are alike in every covariate."),
    _matching("overlap", "The exposed have comparable controls."),
    _matching("effective_sample", "The estimate does not rest on a few much-used controls."),
    _matching("events", "The outcome happens often enough to measure."),
    _matching("stability", "The projections agree."),
    _matching("placebo", "No effect is found on an outcome from before the campaign."),
    _matching("post_treatment", "No covariate looks as if it was measured after the treatment."),
    _matching("hidden_confounding", "A weak hidden confounder could not erase the effect."),
    _holdout("sample_ratio", "Each holdout is as large as it was meant to be.", "ghost_ratio"),
    _holdout("imbalance", "Each holdout is like the rest of its audience.", "ghost_imbalance"),
    _holdout("exposed_members", "No member of a holdout was exposed."),
    Audit("campaign_status", "campaigns_ok", "No campaign failed, at any stage.", _FAILED),
    Audit(
        "bias_posterior", "convergence", "R-hat, effective draws and divergences are in bounds.", _UNCONVERGED
    ),
    _model("leave_one_out", "The model predicts each holdout from the others."),
    _model("prior_predictive", "The priors allow for the bias that the holdouts show."),
    _model("prior_sensitivity", "The lifts do not lean on the priors."),
    Audit(
        "corrected_lift",
        "none_withheld",
        "The data supports every lift.",
        "SELECT campaign || ': ' || outcome, reason, false FROM corrected_lift WHERE evidence = 'withheld'",
    ),
)

# Run after everything is published. Its failure fails the run, which is what alerts are tied to.
CLEAN_REFRESH = Audit(
    "report",
    "refresh_clean",
    "Every campaign and the lift tests came through, and every fit converged.",
    f"{_FAILED} UNION ALL {_LIFT_TESTS} UNION ALL {_UNCONVERGED}",
)


def findings(session: Session, audit: Audit) -> list[tuple[str, str, bool]]:
    """The gravest first."""
    return sorted(session.store.rows(audit.query), key=lambda row: (not row[2], row[0]))
