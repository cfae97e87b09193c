# What `gpubench predict` knows of serving engines. No constant belongs to a model or to a card.
#
#   memory_share     of a card's memory, that the engine fills
#   of_free_memory   that share is of what the weights leave, and not of the whole
#   reserves_output  a request is let in only if the cache has room for all that it may generate
#   chunk_tokens     the most tokens of prompts in one step
#   mixes_prompts    prompts are read in the steps that decode, and not in steps of their own
#   one_shot_tokens  up to this many tokens, an all-reduce sends everything to every GPU
#   fp8_cache        fp8 weights come with an fp8 cache, unless the checkpoint or --kv-dtype says otherwise
#   fuses_casts      the kernel before an fp8 product also casts its input, where the scales are fixed

engines:
  # vllm/engine/arg_utils.py: gpu_memory_utilization, and max_num_batched_tokens for a server on a large card.
  vllm:
    {memory_share: 0.9, of_free_memory: false, chunk_tokens: 8192, mixes_prompts: true, one_shot_tokens: 0,
     reserves_output: false, fp8_cache: false, fuses_casts: false}
  # sglang/srt/server_args.py: mem_fraction_static (about), chunked_prefill_size, enable_mixed_chunk.
  sglang:
    {memory_share: 0.9, of_free_memory: false, chunk_tokens: 8192, mixes_prompts: false, one_shot_tokens: 0,
     reserves_output: false, fp8_cache: false, fuses_casts: false}
  # KvCacheConfig.free_gpu_memory_fraction, max_num_tokens, the scheduler's policy GUARANTEED_NO_EVICT, and
  # kOneShotMaxToken in allReduceFusionKernels.h.
  # NVIDIA's fp8 checkpoints for it state an fp8 cache, and fixed scales, which its norms and activations apply.
  trtllm:
    {memory_share: 0.9, of_free_memory: true, chunk_tokens: 8192, mixes_prompts: true, one_shot_tokens: 128,
     reserves_output: true, fp8_cache: true, fuses_casts: true}

# `python benchmarks/serving_error.py fit` writes all below. It fits published measurements of the three engines
# (silicon_sample.csv) and of vLLM's all-reduce on H100s (custom_allreduce_perf.parquet), both from
# github.com/ai-dynamo/aiconfigurator at 095f58a5, under Apache-2.0.
#
#   compute_share        the arithmetic rate of the engine's products, over what the run's sustain
#   small_kernel_us      what a norm, a cast or an activation takes beyond the card's least kernel
#   routing_kernels      choosing a layer's experts, sorting tokens and summing results, in small kernels
#   step_us              preparing a step and starting its graph
#   sequence_us          sampling and bookkeeping, for each sequence in a step
#   eager_kernel_us      the host's time to launch a kernel in a step with prompts, which no graph holds
#   request_ms           tokenizing and passing on a request, before its first token
#   expert_share         the arithmetic rate of experts' products, with uneven rows, over the run's even ones
#   routing_correlation  between two tokens' picking the same expert; 0 would be even routing
#   expert_edge_columns  a GPU's slice of an expert takes as long as if it were this much wider
#   queue_share          of the other requests' prompts, the share that a new request waits for
#   all_reduce           by the count of GPUs: the latency, and the share of the link's stated rate
#   bands                the factors, up and down, that hold 90% of the rows of models that were held out
fitted:
  engines:
    vllm: {compute_share: 0.929, small_kernel_us: 2.59, routing_kernels: 7.36, step_us: 175.0, sequence_us: 11.7,
      eager_kernel_us: 36.0, request_ms: 25.4}
    sglang: {compute_share: 0.897, small_kernel_us: 1.58, routing_kernels: 6.81, step_us: 180.0, sequence_us: 17.6,
      eager_kernel_us: 82.5, request_ms: 29.4}
    trtllm: {compute_share: 0.952, small_kernel_us: 2.37, routing_kernels: 17.6, step_us: 163.0, sequence_us: 9.37,
      eager_kernel_us: 63.4, request_ms: 32.1}
  shared: {expert_share: 0.765, routing_correlation: 0.0331, expert_edge_columns: 43.7, queue_share: 0.0673}
  all_reduce:
    2: {latency_us: 4.29, link_share: 0.582}
    4: {latency_us: 4.63, link_share: 0.702}
    8: {latency_us: 4.99, link_share: 0.871}
  bands: {tpot: 1.22, ttft: 3.3}
