"""An engine that always has the same number of requests in flight: a new one replaces each that ends."""

import math
from typing import NamedTuple

from gpubench.prediction.deployment import RESERVED_BYTES, Lengths
from gpubench.prediction.serving.engines import Engine
from gpubench.prediction.serving.step import Parts, Server


class Served(NamedTuple):
    parts: Parts  # of the mean time for a token
    running: float  # the requests that are not waiting their turn
    ttft_s: float | None = None
    floor_s: float = 0.0  # of a step of the requests that run

    @property
    def tpot_s(self) -> float:
        return sum(self.parts)


def memory_bytes(server: Server, batch: int, tokens: int) -> float:
    """On each GPU, for sequences of this many tokens, with the activations of the largest step."""
    shard = server.shard
    activations = shard.sizes.activation_bytes(shard.precision, 1, round(server.engine.chunk_tokens))
    sequence = shard.cache_bytes(tokens) + shard.state_bytes
    return RESERVED_BYTES + shard.held_bytes + activations + batch * sequence


def concurrency(server: Server, tokens: int, card_bytes: float) -> int | None:
    """How many sequences of this many tokens the cache holds. None if the model keeps nothing for one."""
    fixed = memory_bytes(server, 0, tokens)
    share, each = server.engine.memory_share, memory_bytes(server, 1, tokens) - fixed
    free = share * (card_bytes - fixed) if server.engine.of_free_memory else share * card_bytes - fixed
    return 0 if free < 0 else int(free / each) if each else None


def held_tokens(engine: Engine, lengths: Lengths) -> int:
    """What a running request takes of the cache, on average."""
    return lengths.total if engine.reserves_output else lengths.context


def serve(server: Server, batch: int, lengths: Lengths, room: int | None) -> Served:
    """`room` is the cache's, for requests of `held_tokens`. Those that find none wait."""
    engine, (prompt_tokens, output_tokens), context = server.engine, lengths, lengths.context
    steps, chunks = output_tokens - 1, max(1.0, prompt_tokens / engine.chunk_tokens)
    # A step takes in one chunk of prompts at most, so only so many requests get as far as decoding.
    running = min(batch, room or batch, 1 + steps * engine.chunk_tokens / prompt_tokens)
    decode = server.step(running, context)

    def with_prompts(prompts: float) -> Parts:
        """A token for each running request, and these prompts."""
        if engine.mixes_prompts:
            return server.step(running, context, prompts, prompt_tokens)
        alone = server.step(0, context, prompts, prompt_tokens)
        return Parts(*(own + other for own, other in zip(alone, decode, strict=True)))

    # While a request lives, each other one is replaced once. A few of their prompts are ahead of its own, and
    # the rest stall its tokens. They come at random, so that some share a step.
    ahead = engine.queue_share * (running - 1)
    arrivals = (running - 1 - ahead) / max(steps, 1)
    parts = decode
    if stalled := -math.expm1(-arrivals * chunks):
        mixed = zip(decode, with_prompts(arrivals / stalled), strict=True)
        parts = Parts(*(plain + stalled * (slow - plain) for plain, slow in mixed))
    # Its own prompt and those ahead fill as few steps as hold them.
    tpot_s, first_steps = sum(parts), max(1.0, (1 + ahead) * prompt_tokens / engine.chunk_tokens)
    first_s = first_steps * sum(with_prompts((1 + ahead) / first_steps))
    waiting_s = (batch / running - 1) * (first_s + steps * tpot_s)
    # It also waits for the step that is under way.
    return Served(parts, running, engine.request_ms * 1e-3 + tpot_s + first_s + waiting_s)
