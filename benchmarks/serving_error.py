"""Sets the mode `serving` against published measurements of engines, and fits config/engines.yaml to them.

    python benchmarks/serving_error.py check|fit MEASURED.tsv [--run FOLDER ...] [--rows OUT.tsv]

MEASURED.tsv has the columns engine, card, gpus, expert_parallel, model, weights, batch, input_tokens,
output_tokens, tpot_ms and ttft_ms. A model is a config in ../models/ beside it. `fit` also reads
all_reduce_h100.tsv there (gpus, bf16_elements, us). config/engines.yaml credits the source of both.
A card is predicted from its run, or else from its datasheet. Exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.optimize import least_squares

from gpubench.analysis.datasheet import named_card
from gpubench.base import paths
from gpubench.config.settings import load_settings
from gpubench.models.catalog import resolve
from gpubench.models.steps import ModelSteps
from gpubench.prediction.deployment import Deployment, Step
from gpubench.prediction.hardware import Hardware
from gpubench.prediction.modes import serving
from gpubench.prediction.question import Question
from gpubench.prediction.serving import engines, load
from gpubench.prediction.serving.link import Link
from gpubench.prediction.serving.step import Server
from gpubench.report.targets import named_targets

MEDIAN, P90, DATASHEET_MEDIAN, INSIDE = 0.07, 0.20, 0.12, 0.85
BAND_HOLDS = 0.9
# What is expected of a constant before any row is seen; how far it may lie from that, and an engine from the
# others, as deviations of the logarithm. They decide only what the rows leave open.
PRIORS = {
    "compute_share": (0.9, 0.1, 0.05),
    "small_kernel_us": (1.5, 1.0, 0.5),
    "routing_kernels": (6, 0.5, 0.5),
    "step_us": (200, 0.7, 0.5),
    "sequence_us": (15, 1.0, 0.5),
    "eager_kernel_us": (25, 1.0, 0.5),
    "request_ms": (25, 0.2, 0.2),
    "expert_share": (0.8, 0.3, 0),
    "routing_correlation": (0.02, 0.5, 0),
    "expert_edge_columns": (48, 0.4, 0),
    "queue_share": (0.05, 1.0, 0),
}
# A row that is off by far more than these hardly pulls at the constants, since a few rows are mislabelled.
TPOT_SCALE, TTFT_SCALE = 0.05, 0.4
# The rows of one engine, model and card share their errors, so together they count as this many.
ROWS_OF_A_SERIES = 12
CAVEAT = """\
Each model's rows are predicted with constants and a band that were fitted without them. No row of a card
that has no run is ever fitted. But the formulas, the loss, the constants and their priors were chosen with
all rows in view, so a model that is new altogether may fare worse."""

Fit = dict[str, engines.Engine]


@dataclass(frozen=True)
class Case:
    on: Deployment
    step: Step
    server: Server
    room: int | None

    def seconds(self, fit: Fit) -> tuple[float, float | None]:
        """As the mode gives them, without its floor and its band, which would take most of a fit's time."""
        server = replace(self.server, engine=fit[self.server.engine.name])
        found = load.serve(server, self.step.batch, self.on.lengths, self.room)
        return found.tpot_s, found.ttft_s


@cache
def model_at(config: Path) -> ModelSteps:
    return ModelSteps(resolve(config), "bf16")


def read_rows(path: Path, runs: Sequence[Hardware]) -> pd.DataFrame:
    rows = pd.read_csv(path, sep="\t")
    measured = {target.card.name: target for target in runs if target.card}
    cards = {name: named_card({"h100": "H100 SXM"}.get(name, name)) for name in rows.card.unique()}
    targets = {name: measured.get(card.name) or Hardware.of_card(card) for name, card in cards.items()}

    def case(row: Any) -> Case:
        asked = ("engine", "gpus", "expert_parallel", "input_tokens", "output_tokens")
        weights = None if row.weights == "config" else row.weights
        question = Question.checked(weights_dtype=weights, **{key: getattr(row, key) for key in asked})
        on = question.deploy(model_at(path.parent.parent / "models" / f"{row.model}.json"), targets[row.card])
        server, step = serving.server_of(on), Step(row.batch, on.lengths.context)
        return Case(on, step, server, serving.room(server, on, load.held_tokens(server.engine, on.lengths)))

    cases = [case(row) for row in rows.itertuples()]
    return rows.assign(case=cases, datasheet=[each.on.target.is_datasheet for each in cases])


def fit_engines(rows: pd.DataFrame) -> Fit:
    """A robust fit of the logarithms. An engine's constant is a common one times its own factor."""
    rows, stated = rows[~rows.datasheet], engines.constants().engines
    centres, spreads, own = (np.array(column, float) for column in zip(*PRIORS.values(), strict=True))
    # x is in units of the priors' deviations. This gives an engine's logarithms from it.
    maps = {
        name: np.hstack([np.diag(spreads), *(np.diag(own) * (other == name) for other in stated)])
        for name in stated
    }
    measured = np.log(rows[["tpot_ms", "ttft_ms"]].to_numpy() / 1e3)
    sizes = rows.groupby(["engine", "model", "card"]).batch.transform("size").to_numpy()
    weights = np.sqrt(np.minimum(1, ROWS_OF_A_SERIES / sizes))[:, None]

    def fit_at(x: np.ndarray, shift: Any = 0.0) -> Fit:
        values = {name: centres * np.exp(maps[name] @ x + shift) for name in stated}
        return {
            name: engine.model_copy(update=dict(zip(PRIORS, values[name].tolist(), strict=True)))
            for name, engine in stated.items()
        }

    def errors(fit: Fit) -> np.ndarray:
        z = (np.log([case.seconds(fit) for case in rows.case]) - measured) / (TPOT_SCALE, TTFT_SCALE)
        return weights * np.sign(z) * np.sqrt(np.log1p(z * z))  # squared, this is Cauchy's loss

    def jacobian(x: np.ndarray, delta: float = 1e-5) -> np.ndarray:
        """A row depends on one engine, so one trial moves a constant of all."""
        here = errors(fit_at(x))
        slopes = np.stack(
            [(errors(fit_at(x, s)) - here) / delta for s in delta * np.eye(len(PRIORS))], axis=-1
        )
        by_x = slopes @ np.stack([maps[name] for name in rows.engine])
        return np.vstack([by_x.reshape(-1, len(x)), np.eye(len(x))])

    start = np.zeros(len(PRIORS) * (1 + len(stated)))
    found = least_squares(lambda x: np.append(errors(fit_at(x)), x), start, jacobian, ftol=1e-4)
    return fit_at(found.x)


def fit_all_reduce(path: Path) -> dict[int, dict[str, float]]:
    rows, link = pd.read_csv(path, sep="\t"), named_card("H100 SXM").nvlink_one_way_gbs * 1e9

    def fitted(gpus: int, own: pd.DataFrame) -> dict[str, float]:
        def errors(x: np.ndarray) -> np.ndarray:
            trial = Link(gpus, x[0] * 1e-6, x[1] * link)
            return np.log([trial.all_reduce_s(2 * n, 0) * 1e6 for n in own.bf16_elements] / own.us)

        latency_us, share = least_squares(errors, (5.0, 0.7), bounds=(0, np.inf)).x
        return {"latency_us": rounded(latency_us), "link_share": rounded(share)}

    return {int(gpus): fitted(int(gpus), own) for gpus, own in rows.groupby("gpus")}


def predicted(rows: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    """By the mode itself."""
    found = [
        serving.Serving().estimate(replace(case.on, engine=fit[case.server.engine.name]), case.step)
        for case in rows.case
    ]
    return rows.assign(
        tpot=np.array([each.tpot_s for each in found]) * 1e3 / rows.tpot_ms,
        ttft=np.array([each.ttft_s for each in found]) * 1e3 / rows.ttft_ms,
        widening=[serving.WIDENING if each.notes else 1 for each in found],
    )


def band(rows: pd.DataFrame, quantity: str) -> float:
    return float(np.exp(np.log(rows[~rows.datasheet][quantity]).abs().quantile(BAND_HOLDS)))


def fits_without_each(rows: pd.DataFrame) -> dict[str, Fit]:
    return {name: fit_engines(rows[rows.model != name]) for name in rows.model.unique()}


def held_out(rows: pd.DataFrame, fits_without: Mapping[str, Fit]) -> pd.DataFrame:
    found = pd.concat(predicted(own, fits_without[name]) for name, own in rows.groupby("model"))
    for quantity in ("tpot", "ttft"):
        bands = found.model.map(
            {name: band(found[found.model != name], quantity) for name in set(found.model)}
        )
        found[f"{quantity}_inside"] = np.log(found[quantity]).abs() <= np.log(
            1 + (bands - 1) * found.widening
        )
    return found.sort_index()


def summary(rows: pd.DataFrame) -> dict[str, float]:
    tpot, ttft = (rows.tpot - 1).abs(), (rows.ttft - 1).abs()
    shares = {"median": tpot.median(), "p90": tpot.quantile(0.9), "bias": rows.tpot.median() - 1}
    shares |= {
        "in band": rows.tpot_inside.mean(),
        "ttft median": ttft.median(),
        "ttft p90": ttft.quantile(0.9),
    }
    return shares | {"ttft in band": rows.ttft_inside.mean()}


def report(rows: pd.DataFrame) -> bool:
    groups = {"measured cards": rows[~rows.datasheet], "datasheet": rows[rows.datasheet], "all": rows}
    layouts = np.where(rows.expert_parallel > 1, "expert parallel", "")
    groups |= {" ".join(key).strip(): own for key, own in rows.groupby(["model", "engine", "card", layouts])}
    table = pd.DataFrame({f"{name} ({len(own)})": summary(own) for name, own in groups.items()}).T
    print(
        "Error of the time for a token, and to the first (rows)",
        table.to_string(float_format="{:.1%}".format),
        sep="\n",
    )
    ours, stated, whole = (summary(groups[name]) for name in ("measured cards", "datasheet", "all"))
    targets = {
        f"median on measured cards at most {MEDIAN:.0%}": ours["median"] <= MEDIAN,
        f"90th percentile there at most {P90:.0%}": ours["p90"] <= P90,
        f"median from a datasheet at most {DATASHEET_MEDIAN:.0%}": stated["median"] <= DATASHEET_MEDIAN,
        f"at least {INSIDE:.0%} inside the band": whole["in band"] >= INSIDE,
    }
    print(
        "", *(f"{'met' if met else 'MISSED'}: {name}" for name, met in targets.items()), "", CAVEAT, sep="\n"
    )
    return all(targets.values())


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def write(**parts: Mapping[Any, Any]) -> None:
    """Replaces these parts of what is fitted, and keeps the comments above it."""
    text = engines.FILE.read_text()
    fitted = yaml.safe_dump(
        {"fitted": yaml.safe_load(text)["fitted"] | parts},
        sort_keys=False,
        default_flow_style=None,
        width=100,
    )
    engines.FILE.write_text(text[: text.index("\nfitted:") + 1] + fitted)
    engines.constants.cache_clear()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("check", "fit"))
    parser.add_argument("measured", type=Path)
    parser.add_argument("--run", action="append", help="a run's name or folder; default: the shipped runs")
    parser.add_argument("--rows", type=Path, help="write each row here, with predicted over measured")
    options = parser.parse_args()
    if options.action == "fit":
        write(all_reduce=fit_all_reduce(options.measured.with_name("all_reduce_h100.tsv")))
    runs = options.run or [paths.SHIPPED / name for name in paths.SHIPPED_RUNS]
    rows = read_rows(options.measured, named_targets(runs, (), load_settings()))
    found = held_out(rows, fits_without_each(rows))
    if options.rows:
        found.drop(columns="case").to_csv(options.rows, sep="\t", index=False, float_format="%.4g")
    if options.action == "fit":
        fit = fit_engines(rows)

        def values(engine: engines.Engine, own: bool) -> dict[str, float]:
            return {
                key: rounded(getattr(engine, key)) for key, prior in PRIORS.items() if bool(prior[2]) == own
            }

        write(
            engines={name: values(engine, own=True) for name, engine in fit.items()},
            shared=values(next(iter(fit.values())), own=False),
            bands={quantity: rounded(band(found, quantity)) for quantity in ("tpot", "ttft")},
        )
    return 0 if report(found) else 1


if __name__ == "__main__":
    sys.exit(main())
