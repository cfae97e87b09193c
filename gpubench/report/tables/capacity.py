"""Deployments by their cost, and an engine's results against the prediction."""

from collections.abc import Callable, Iterator, Sequence

from gpubench.base.numbers import figures
from gpubench.prediction.against import FROM_LATENCY
from gpubench.prediction.estimates import CostEstimate, LoadEstimate, Obstacle
from gpubench.prediction.ranking import cheapest_counts
from gpubench.report.capacity import CAPACITY, DEPLOYMENTS, Capacity
from gpubench.report.tables.model import Cell, Column, Entry, Table, number, numbers, percent, texts, time

# With these, the ranking is wider than a page.
NOT_PRINTED = numbers("Dearer on", "tokens/s", "$/h")
_OBSTACLES: dict[Obstacle, str] = {
    "limit": "Over the limit",
    "memory": "Too small (`--gpus` tries more)",
    "dtype": "Without that dtype",
    "data": "Too little is known (`--card` says what)",
}
_CAVEATS = {
    "median ITL": "A median ITL leaves out the stalls for prompts, which the estimate includes.",
    FROM_LATENCY: "That is a request's latency less its time to the first token, over its further tokens.",
}


def _band(cost: CostEstimate) -> Cell | None:
    low, high = cost.low_usd_per_million_tokens, cost.high_usd_per_million_tokens
    return Cell(f"{figures(low, 2)}-{figures(high, 2)}", order=low) if low != high else None


def ranking(
    costs: Sequence[CostEstimate], max_ms: float | None, prompts: bool, label: Callable[[str], str] = str
) -> Table:
    """Each card and dtype on its cheapest count of GPUs, at one context. `prompts`: their time is charged."""
    best = cheapest_counts(costs)
    rows: list[list[Entry]] = [
        [
            cost.card,
            (f"run {label(cost.run)}" if cost.source == "measured" else cost.source)
            + " *" * bool(cost.notes),
            *(cost.weights_dtype, cost.mode if cost.mode != "serving" else None),
            *(cost.gpus, ", ".join(str(count) for count in counts if count != cost.gpus)),
            *(cost.batch, number(cost.ms_per_token), time(cost.ttft_s)),
            number(cost.tokens_per_s),
            Cell(f"{cost.price.usd_per_hour * cost.gpus:.2f}", cost.price.usd_per_hour * cost.gpus)
            if cost.price
            else None,
            *(number(cost.usd_per_million_tokens), _band(cost)),
        ]
        for cost, counts in best
    ]
    columns = [*texts("Card", "From"), Column("Weights", grouping=True), *texts("Mode")]
    columns += numbers("GPUs", "Dearer on", "Batch", "ms/token", "First token", "tokens/s")
    columns += numbers("$/h", "$/M tokens", "Band")
    priced = dict.fromkeys(f"{cost.price.provider}, {cost.price.date}" for cost, _ in best if cost.price)
    ends = max((cost.batch or 0 for cost, _ in best if cost.batch == cost.batch_limit), default=0)
    contexts = " and ".join(dict.fromkeys(str(cost.context) for cost in costs))
    note = (
        f"{'Dollars' if priced else 'Rates'} are for output tokens on GPUs that never idle",
        ", prompts included." if prompts else f", at context {contexts}, with no prompt to read.",
        f" No batch above {ends} is tried." * bool(ends),
        f" Prices: {'; '.join(priced)}." * bool(priced),
    )
    limit = f"within {max_ms:g} ms a token" if max_ms else "that fits"
    return Table(f"Cost at the best batch {limit} (Est.)", columns, rows, "".join(note)).without_empty()


def left_out(
    costs: Sequence[CostEstimate], brief: bool = False, label: Callable[[str], str] = str
) -> Iterator[str]:
    """Why a card has no dollar figure, by its largest and narrowest deployment. `brief` gives no figures."""
    priced, timed = ({cost.run for cost in costs if getattr(cost, key)} for key in ("price", "batch"))
    telling = sorted(
        costs, key=lambda c: (bool(c.batch), c.obstacle == "limit", c.gpus, c.weights_dtype == "fp8")
    )
    last = {cost.run: cost for cost in telling}
    if brief:
        for obstacle, words in _OBSTACLES.items():
            cards = sorted(c.card for run, c in last.items() if run not in timed and c.obstacle == obstacle)
            yield from [f"{words}: {', '.join(cards)}."] * bool(cards)
        return
    for run, cost in last.items():
        if run not in priced:
            on = f" ({cost.gpus} in {cost.weights_dtype})" * (not cost.batch)
            yield f"{label(run)}{on}: {cost.reason}"


def against(loads: Sequence[LoadEstimate]) -> Table:
    rows: list[list[Entry]] = [
        [
            load.case.removeprefix("output_throughput").strip("_"),
            *map(number, (load.measured_ms_per_token, load.ms_per_token)),
            *map(number, (load.measured_tokens_per_s, load.tokens_per_s)),
            percent(load.tokens_per_s and load.measured_tokens_per_s / load.tokens_per_s),
        ]
        for load in loads
    ]
    columns = [*texts("Load"), *numbers("ms/token", "Est. ms/token", "tokens/s", "Est. tokens/s", "Reached")]
    title = "".join(f"{e.imported} against {e.gpus} x {e.run} in {e.weights_dtype}" for e in loads[:1])
    note = (
        "The time is estimated at the measured throughput, and the throughput within the measured time; a "
        "blank is a load beyond the estimated curve. At a light load, go by the times. "
        "Measured times are the "
        f"{' or '.join(dict.fromkeys(load.statistic for load in loads))}."
    )
    caveats = dict.fromkeys(_CAVEATS[load.statistic] for load in loads if load.statistic in _CAVEATS)
    return Table(title, columns, rows, " ".join([note, *caveats]))


def _stacked(parts: Sequence[tuple[str, Table]], first: str, title: str, note: str) -> Table:
    """One table of several, each under its name in the column `first`."""
    widest = max((table.columns for _, table in parts), key=len, default=[])
    columns = list(dict.fromkeys([*widest, *(column for _, table in parts for column in table.columns)]))
    rows = [
        [name, *map(dict(zip(table.columns, row, strict=True)).get, columns)]
        for name, table in parts
        for row in table.rows
    ]
    return Table(title, [Column(first, "name", grouping=True), *columns], rows, note)


def plans(capacity: Capacity, label: Callable[[str], str]) -> Table:
    limit, costs = (
        capacity.question.max_ms_per_token,
        [cost for plan in capacity.plans for cost in plan.costs],
    )
    whole = ranking(costs, limit, True, label)
    parts = [(plan.model, ranking(plan.costs, limit, True, label)) for plan in capacity.plans]
    starred = dict.fromkeys(note for plan in capacity.plans for cost, _ in plan.curves for note in cost.notes)
    notes = [
        *(capacity.setting, whole.note),
        *([f"* Outside the validated range: {'; '.join(starred)}."] if starred else []),
        *(f"{plan.model} on {gap}" for plan in capacity.plans for gap in left_out(plan.costs, label=label)),
    ]
    return _stacked(parts, "Model", whole.title, " ".join(notes))


def deployments(capacity: Capacity, label: Callable[[str], str]) -> Table:
    each = [(overlay, list(overlay.estimates())) for _, overlay in capacity.overlays]
    parts = [(label(overlay.run), against(loads)) for overlay, loads in each]
    settings = dict.fromkeys(
        f"{label(o.run)}: {model} in {o.on.weights_dtype} on {o.on.gpus} x {label(o.on.target.name)}."
        for model, o in capacity.overlays
    )
    note = " ".join([*settings, against([load for _, loads in each for load in loads]).note])
    return _stacked(parts, "Run", "Serving engines' results against the estimate", note)


TABLES = {CAPACITY: plans, DEPLOYMENTS: deployments}
