"""The experiments of Li, Vlassis, Kawale and Fu (2016): `python -m benchmarks.paper --data FOLDER`.

The paper's campaign is private, so Hillstrom's and a simulated one of the same shape stand in for it.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from benchmarks import designs
from benchmarks.draws import print_table, workers
from rnnm_dagster import pseudo_treated
from rnnm_dagster.inputs.loading import customers_from_frame
from rnnm_dagster.matching import stages
from rnnm_dagster.matching.options import Options
from rnnm_dagster.matching.sample import prepare
from rnnm_dagster.simulation.campaign import simulate_wide_campaign

REDUCING = ("rnnm", "pca", "lpp")
FIXED = ("guided", "naive", "euclidean", "mahalanobis", "propensity")


def variants(dimensions: tuple[int, ...]) -> dict[tuple[str, int], dict]:
    """Options by method and dimension, which is 0 where the method has none."""
    reducing = {(method, k): {"method": method, "k": k} for method in REDUCING for k in dimensions}
    return reducing | {(method, 0): {"method": method} for method in FIXED}


def estimates(draw: designs.Draw, dimensions: tuple[int, ...]) -> pd.Series:
    """The stages of estimate(), sharing the encoding and skipping the diagnostics."""
    covariates = draw.columns["covariates"]
    sample = prepare(customers_from_frame(draw.frame, treatment="t", outcomes=["y"], covariates=covariates))
    plain, guided = (stages.fit_scores(sample, Options(method=method)) for method in ("naive", "guided"))
    found = {}
    for label, keywords in variants(dimensions).items():
        options, scores = Options(**keywords), guided if label[0] == "guided" else plain
        matches = stages.match(sample, scores, options, range(stages.projection_count(options)))
        found[label] = np.median([match.att["y"] for match in matches])
    return pd.Series(found)


def synthetic_errors(seed: int) -> pd.Series:
    return (estimates(designs.paper(seed), (2, 7, 15, 60)) - 1) ** 2


def campaign(name: str, rows: int, data: Path | None) -> designs.Draw:
    if name == "Hillstrom":
        return designs.hillstrom(0, data, rows=rows)
    return designs.simulated(0, simulate=simulate_wide_campaign, customers=rows)


def pseudo_errors(data: Path | None, draws: int, panel: tuple[str, int]) -> pd.Series:
    draw, methods = campaign(panel[0], 30_000, data), variants((3, 7, 20))
    labelled = {str(label): options for label, options in methods.items()}
    table = pseudo_treated(draw.frame, **draw.columns, size=panel[1], draws=draws, methods=labelled)
    return pd.Series(dict(zip(methods, table["mse"], strict=True)))


def show(panels: dict[str, pd.Series], what: str, path: Path, truths: dict[str, float] | None = None) -> None:
    """Print a table, and save a panel for each series of figures by method and dimension."""
    table = pd.DataFrame(panels).rename_axis(["method", "k"]).reset_index()
    print_table(table.astype({"k": object}).replace({"k": {0: ""}}))
    figure = Figure(figsize=(2 + 3.4 * len(panels), 3.4), layout="constrained")
    for axes, (title, series) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for number, method in enumerate(REDUCING + FIXED):
            style = {"color": f"C{number}", "label": method, "linewidth": 2.4 if method == "guided" else 1.3}
            if method in REDUCING:
                axes.plot(series[method], marker="o", markersize=3, **style)
            else:
                axes.axhline(series[method][0], linestyle="--", **style)
        if truths:
            axes.axhline(truths[title], color="black", linewidth=0.8, label="true effect")
        axes.set(
            title=title, xlabel="dimension k", ylabel=what, xscale="log", yscale="linear" if truths else "log"
        )
        axes.set_xticks(series["rnnm"].index)
        axes.set_xticks([], minor=True)
        axes.xaxis.set_major_formatter(ScalarFormatter())
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with hillstrom.csv")
    parser.add_argument("--draws", type=int, default=1000, help="of section 4.1")
    parser.add_argument("--pseudo-draws", type=int, default=200, help="of section 4.2")
    parser.add_argument("--rows", type=int, nargs="*", default=[20_000, 200_000])
    parser.add_argument("--plots", type=Path, default=Path("docs/images"))
    options = parser.parse_args()
    names = ["Simulated", *(["Hillstrom"] if options.data else [])]

    # First, while this process still has every core to itself.
    draws = {
        f"{name}, {rows:,}": campaign(name, rows, options.data) for name in names for rows in options.rows
    }
    if truths := {title: draw.truth for title, draw in draws.items()}:
        print("True effects:", ", ".join(f"{title}: {truth:.4f}" for title, truth in truths.items()), "\n")
        panels = {title: estimates(draw, (2, 5, 12, 16)) for title, draw in draws.items()}
        show(panels, "ATT", options.plots / "paper-att.png", truths)
    with workers() as each:
        if options.draws:
            errors = pd.DataFrame(each(synthetic_errors, range(options.draws)))
            show({"Section 4.1": errors.mean()}, "MSE", options.plots / "paper-synthetic.png")
        if options.pseudo_draws:
            titles = {f"{name}, N = {size:,}": (name, size) for name in names for size in (3000, 750)}
            errors = each(partial(pseudo_errors, options.data, options.pseudo_draws), titles.values())
            show(dict(zip(titles, errors, strict=True)), "MSE", options.plots / "paper-pseudo-treated.png")


if __name__ == "__main__":
    main()
