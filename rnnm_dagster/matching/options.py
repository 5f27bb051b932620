"""The estimator's settings and the list of methods. Light to import."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..errors import InputError

# A method's name, and where in `matching.methods` its `Method` is.
METHODS = {
    "guided": "guided:GUIDED",
    "rnnm": "published:RNNM",
    "euclidean": "classical:EUCLIDEAN",
    "mahalanobis": "classical:MAHALANOBIS",
    "propensity": "classical:PROPENSITY",
    "pca": "reduced:PCA",
    "lpp": "reduced:LPP",
    "aipw": "weighting:AIPW",
    "naive": "weighting:NAIVE",
}


class Options(BaseModel):
    """How the effect on the treated is estimated."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: str = Field(
        default="guided", description="The estimator.", json_schema_extra={"enum": [*METHODS]}
    )
    projections: int = Field(
        default=50, ge=1, le=1000, description="Random projections, for guided and rnnm."
    )
    seed: int = Field(default=0, ge=0, description="Seed of the projections, the folds and the sampler.")
    neighbours: int | None = Field(
        default=None,
        ge=1,
        le=256,
        description="Controls per treated customer: 1 unless set; guided picks its own.",
    )
    bias_adjust: bool = Field(
        default=False, description="Adjust matched differences by linear regression. Guided always adjusts."
    )
    caliper: float | None = Field(
        default=None,
        gt=0,
        description="Farthest allowed match, in standard deviations of the matching space.",
    )
    k: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        description="Dimension of rnnm, pca and lpp (ln N); random directions of guided.",
    )
    projection: Literal["gaussian", "sparse"] = Field(
        default="gaussian", description="How directions are drawn."
    )

    @field_validator("method")
    @classmethod
    def _known(cls, method: str) -> str:
        if method not in METHODS:
            raise ValueError(f'"{method}" is not a method. Choose from {", ".join(METHODS)}')
        return method

    @classmethod
    def checked(cls, keywords: Mapping[str, Any]) -> "Options":
        """From a function's keywords, with a plain message for a wrong one."""
        try:
            return cls(**keywords)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                cause = f"not an option. The options are {', '.join(cls.model_fields)}"
            raise InputError(f"{first['loc'][0]}={first['input']!r}: {cause}.") from None
