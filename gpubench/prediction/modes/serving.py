"""A serving engine: vLLM, SGLang, TensorRT-LLM, or what is typical of them."""

from gpubench.prediction.cost import StepCost
from gpubench.prediction.curves import Unpredictable
from gpubench.prediction.deployment import MAX_BATCH, Deployment, Step
from gpubench.prediction.estimates import Breakdown, ServingEstimate
from gpubench.prediction.hardware import Hardware
from gpubench.prediction.modes.base import Mode
from gpubench.prediction.serving import load
from gpubench.prediction.serving.engines import Engine, constants
from gpubench.prediction.serving.kernels import kernels_of
from gpubench.prediction.serving.link import has_nvlink, link_of
from gpubench.prediction.serving.shard import Shard
from gpubench.prediction.serving.step import Parts, Server

# The published measurements are of these cards, and reach this far.
_CARDS, _MOST_GPUS, _LARGEST_BATCH, _LONGEST_CONTEXT = ("H100 SXM", "H200"), 8, 128, 10_000
# Outside them, and from a datasheet, a band is this many times as wide.
WIDENING = 1.5
# The most sequences that the engines run at once by default, on a large card: vLLM's `max_num_seqs`.
_MOST_SEQUENCES = 1024


def server_of(on: Deployment, engine: Engine | None = None) -> Server:
    """Raises Unpredictable."""
    on.require_runnable()
    if "fp32" in (on.weights_dtype, on.kv_dtype):
        raise Unpredictable("Serving engines are predicted in 16 bits or fewer, not in fp32.")
    kernels = on.target.derived(kernels_of)
    link = link_of(on.target, on.gpus, kernels.small_s)
    return Server(Shard.of(on), kernels, link, engine or on.engine or constants().typical)


def room(server: Server, on: Deployment, tokens: int) -> int | None:
    """The sequences of this many tokens that the cache holds; None where the memory is not known."""
    if not on.target.memory_bytes:
        return None
    held = load.concurrency(server, tokens, on.target.memory_bytes)
    return MAX_BATCH if held is None else min(held, MAX_BATCH)


def served(server: Server, on: Deployment, step: Step) -> load.Served:
    """Never faster than the floor of the requests that run."""
    if step.tokens > 1:
        found = load.Served(_prompt(server, step), step.batch)
    elif on.lengths:
        most = room(server, on, load.held_tokens(server.engine, on.lengths))
        found = load.serve(server, step.batch, on.lengths, most)
    else:
        found = load.Served(server.step(step.batch, step.context), step.batch)
    floor_s = on.floor(step._replace(batch=int(found.running))).total_s
    weights_s = found.parts.weights_s + max(0.0, floor_s - found.tpot_s)
    return found._replace(parts=found.parts._replace(weights_s=weights_s), floor_s=floor_s)


def _prompt(server: Server, step: Step) -> Parts:
    """On an idle engine."""
    chunks = max(1.0, step.batch * step.tokens / server.engine.chunk_tokens)
    return Parts(*(chunks * part for part in server.step(0, step.context, step.batch / chunks, step.tokens)))


class Serving(Mode):
    name, optimized = "serving", 4

    def cost(self, on: Deployment, step: Step) -> StepCost:
        found = self.estimate(on, step)
        return StepCost(found.step_s, found.low_s, found.high_s, **found.breakdown.model_dump())

    def max_batch(self, on: Deployment, context: int) -> int | None:
        return room(server_of(on), on, on.lengths.total if on.lengths else context)

    def curves_batch(self, target: Hardware) -> int:
        return _MOST_SEQUENCES

    def departures(self, on: Deployment, step: Step) -> list[str]:
        target, server = on.target, server_of(on)
        found = (
            (target.is_datasheet, "serving on a card that is known by its datasheet alone"),
            (
                not target.is_datasheet and not (target.card and target.card.name in _CARDS),
                f"serving on a device other than an {' or '.join(_CARDS)}",
            ),
            (
                not target.is_datasheet and server.kernels.lent,
                "serving from a run without the standard preset's curves, at the shipped runs' efficiencies",
            ),
            (on.gpus > 1 and not has_nvlink(target), "serving on GPUs without NVLink"),
            (on.gpus > _MOST_GPUS, f"serving on more than {_MOST_GPUS} GPUs, as if all shared one fast link"),
            (step.batch > _LARGEST_BATCH, f"serving a batch above {_LARGEST_BATCH}"),
            (step.context > _LONGEST_CONTEXT, f"serving a context above {_LONGEST_CONTEXT}"),
            (on.sizes.state_bytes > 0, "the model has recurrent layers"),
            (any(layer.stream_values for layer in on.sizes.cache), "the model has sparse attention"),
            (any(each.packed for each in server.shard.dense), "serving dense weights that must be unpacked"),
        )
        return [clause for applies, clause in found if applies]

    def estimate(self, on: Deployment, step: Step) -> ServingEstimate:
        server, notes, bands = server_of(on), self.departures(on, step), constants().bands
        own = served(server, on, step)
        # The band of the typical engine spans those of all.
        others = [] if on.engine else [on.served_by(each) for each in constants().engines.values()]
        spanned = [own, *(served(server_of(each), each, step) for each in others)]
        tpot_band, ttft_band = (
            1 + (band - 1) * (WIDENING if notes else 1) for band in (bands.tpot, bands.ttft)
        )
        low_s = min(max(found.tpot_s / tpot_band, found.floor_s) for found in spanned)
        low_s, high_s = min(low_s, own.tpot_s), max(found.tpot_s for found in spanned) * tpot_band
        ttfts_s = [found.ttft_s for found in spanned if found.ttft_s]
        tokens_per_s = step.batch * step.tokens / own.tpot_s
        if on.lengths and own.ttft_s:  # Little's law
            outputs = on.lengths.output_tokens
            tokens_per_s = step.batch * outputs / (own.ttft_s + (outputs - 1) * own.tpot_s)
        most = room(server, on, on.lengths.total if on.lengths else step.context)
        held = on.lengths.total if on.lengths and step.tokens == 1 else step.context
        return ServingEstimate(
            run=on.target.name,
            mode=self.name,
            batch=step.batch,
            context=step.context,
            step_s=own.tpot_s,
            low_s=low_s,
            high_s=high_s,
            tokens_per_s=tokens_per_s,
            low_tokens_per_s=tokens_per_s * own.tpot_s / high_s,
            high_tokens_per_s=tokens_per_s * own.tpot_s / low_s,
            fits=None if most is None else step.batch <= most,
            memory_bytes=round(load.memory_bytes(server, step.batch, held)),
            breakdown=Breakdown(**own.parts._asdict()),
            notes=notes,
            engine=server.engine.name,
            tpot_s=own.tpot_s if step.tokens == 1 else None,
            ttft_s=own.ttft_s,
            low_ttft_s=min(ttfts_s) / ttft_band if ttfts_s else None,
            high_ttft_s=max(ttfts_s) * ttft_band if ttfts_s else None,
            running=int(own.running),
            max_concurrency=most,
        )
