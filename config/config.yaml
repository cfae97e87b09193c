# gpubench's defaults. To change some, put just those keys in a file of your own and pass it with
# --configfile. Paths are relative to the directory that you run in.

# smoke shows that all works; quick gives the roofline and the decode ridge; standard is the characterization;
# full adds counters and denser sweeps.
preset: standard

# auto (the first GPU; the CPU if there is none), cpu, cuda, cuda:N, rocm, rocm:N, mps, or all (each GPU as its own run).
device: auto

# The run's name. Without one it is named by the device, the preset and a fingerprint of card and stack.
run: null

# Start a new, dated run, although this machine has one.
fresh: false

# Measure only these: benchmarks, or benchmark:case patterns such as "gemv_decode:*_b1".
only: []

seed: 0

# Each pass is a fresh process; the intervals come from the spread between passes. null: the preset's.
passes: null

# The least number of timed repetitions of a case, over all its passes.
repetitions: 20

# A case that takes longer than this in one pass, set-up included, is recorded as timed out.
timeout_s: 300

# Torch's CPU threads. null: as many as the affinity mask and the container's quota allow.
threads: null

# Changes to the presets below, by benchmark. For example:
#   benchmarks:
#     model_decode:
#       models: [HuggingFaceTB/SmolLM2-135M, {model: Qwen/Qwen3-8B, weights: random}]
benchmarks: {}

# PyTorch scripts to time and profile as they are (docs/profiling.md). For example:
#   programs:
#     train:
#       script: train.py
#       args: --batch {batch}
#       axes: {batch: [8, 32]}
#       variants: {eager: {}, compiled: {compile: true}}
programs: {}

# Python files that declare benchmarks of your own (docs/experiments.md).
experiments: []

# Programs in any language, each with its build and the way that it reports its time (docs/commands.md):
#   commands:
#     saxpy:
#       build: make
#       implementations: {plain: "./saxpy {n}", tuned: "./saxpy_tuned {n}"}
#       axes: {n: [1000000, 4000000]}
#       read: {pattern: 'kernel took (\S+) ms', unit: ms}
#       bytes: 12 * n
commands: {}

# Other Python environments or settings to measure the same cases under (docs/experiments.md).
stacks: {}

# Slurm allocations to measure, each into the run of its name (docs/clusters.md). For example:
#   targets:
#     big: {partition: gpu, gpu: a100}
#     small: {partition: gpu, gpu: t4, memory_gb: 24}
targets: {}

# The runs to report, in this order; the first is the baseline of comparisons. Empty: every run in results/.
runs: []

# What reports call a run, by its name. Any text.
labels: {}

# Files in the format of config/datasheets.yaml, whose cards add to or replace those in it.
datasheets: []

# Claims tables that the report judges (docs/comparing.md).
claims: []

# Rerun noise, in percent: a smaller difference is never called one (docs/comparing.md).
noise: {device_percent: 2.2, host_percent: 15}

cost:
  # Files in the format of config/prices.yaml, whose prices come before those in it.
  prices: []
  shipped_prices: true
  # Cost is given at the best batch that keeps a token under this many ms. null: no limit.
  max_ms_per_token: null

# Latency against throughput, and the cost of serving, in the page and the paper kit (docs/predicting.md). The
# limit is cost.max_ms_per_token, or else 30.
capacity:
  # Up to six. Any but a built-in shape needs torch. Empty: none.
  models: [Llama-3.1-8B, Llama-3.1-70B]
  input_tokens: 1024
  output_tokens: 256
  # Datasheets to draw beside the runs, such as [B200].
  cards: []
  # null: the typical engine; the cheapest of 1, 2, 4 and 8 GPUs; the checkpoint's format, and fp8.
  engine: null
  gpus: null
  weights_dtype: null
  # What an engine's imported results do not say, by run: model, gpus, expert_parallel, weights_dtype, kv_dtype
  # and engine. For example: {sglang: {model: Llama-3.1-70B, gpus: 4}}
  deployments: {}

# Nsight Compute's counters (docs/method.md).
evidence:
  # Its program. null: look on PATH, then under /usr/local/cuda*/bin and /opt/nvidia/nsight-compute.
  ncu: null
  # What is left after this long is profiled by the next run.
  timeout_s: 120
  # Benchmarks or benchmark:case patterns to profile beside the representative ones.
  cases: []

# Figures, tables and macros for LaTeX (docs/publishing.md).
paper:
  # Up to six of the reported runs; the first is the baseline of speed-ups. Empty: the first six.
  runs: []
  # Benchmarks or benchmark:case patterns to show. Empty: all. Roofs and fits still come from all cases.
  cases: []
  # Text for runs (over `labels`), benchmarks, benchmark:case names, and an experiment's implementations, axes and
  # their values. Up to 200 characters.
  labels: {}
  # Of all figures: sans, serif (a Times), mono or an installed TrueType family, at 7 to 12 pt.
  font: sans
  font_pt: 7
  # The cases that `roofline` names, up to 12: benchmark:case patterns, each with its text if you like.
  # Null: a few workloads, or your own cases. For example ["attention:*_t8192", "gemm_peak:fp8_*": Best GEMM].
  points: null
  # The roofs that it draws beside the memory's, such as [bf16, fp8, bf16_sustained, L2, launch, graph_launch].
  roofs: null
  # The two widths of each figure, from 3 to 20.
  column_in: 3.33
  page_in: 7.0
  # Of a figure or table with its caption. A figure is lowered where it stays legible; a table comes in parts.
  max_height_in: 9.0
  # Up to 200 figures and tables to make. Empty: all but roofline_all. Each may have its own runs, cases, title,
  # unit, points, roofs, column_height_in and page_height_in. For example:
  #   contents:
  #     - rooflines: {title: Two cards, unit: GFLOP/s, roofs: [bf16, fp8]}
  #     - speedup-decode: {runs: [h100, h200], cases: ["model_decode:*_b1_*"], column_height_in: 3}
  contents: []

# `standard.gpu` sets every key. A GPU takes the chosen preset's `gpu` over it. A CPU takes `standard.cpu`
# over it, and then the chosen preset's `cpu`. The dtype `half` is bf16 where that is native, else fp16,
# else fp32.
presets:
  standard:
    passes: 4
    benchmarks:
      [bandwidth, working_set, gemm_peak, gemm_sweep, gemv_decode, layer_decode, h2d, d2h, launch_overhead,
       alloc, attention, operators, serving_curves, model_decode]
    gpu:
      # The buffers of a case total this share of the device's memory, and at most max_total_gb.
      bandwidth: {memory_fraction: 0.26, max_total_gb: null}
      # Reads of working sets from min_kib up to several times the last-level cache.
      working_set: {min_kib: 32, steps_per_octave: 2}
      gemm_peak:
        n: 8192
        dtypes: [fp64, fp32, tf32, fp16, bf16, fp8]
        sustained: [half]
        soak_s: 3
        # Also search wave-aligned shapes and layouts for the highest rate, and measure the winner afresh.
        # `burst`: not under sustained load.
        search: true
        # Further M, N, K to measure in the dtype `half`. These are mamf-finder's best on an H100, so that no
        # roof is lower than they reach.
        burst_shapes: [[4224, 3072, 12288]]
        sustained_shapes: [[9984, 5632, 8192]]
      gemm_sweep: {dtype: half, sizes: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]}
      gemv_decode:
        # Every GPU has fp16, so these cases are the same on all of them.
        dtype: fp16
        width: 4096
        batches: [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 160, 192, 224, 256, 288, 320, 384, 448, 512, 640, 768,
                  1024, 1536, 2048]
      # The same sweep over the products of a model's layers: a dense built-in shape, with random weights.
      layer_decode:
        model: Llama-3.1-8B
        layers: 2
        dtypes: [half, fp8]
        batches: [1, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048]
      h2d: &transfer {sizes_mb: [1, 4, 16, 64, 256, 1000]}
      d2h: *transfer
      launch_overhead: {launches: 10000}
      alloc: {sizes_mb: [1, 16, 256, 1000]}
      attention: {dtype: half, batch: 2, heads: 32, head_dim: 128, tokens: [128, 256, 512, 1024, 2048, 4096, 8192]}
      # The grid of the curves: smoke is too coarse to predict from, and full adds batches, contexts and head sizes.
      operators: {dtype: half, grid: standard}
      # The curves of a serving engine's kernels, on a GPU.
      serving_curves: {dtype: half}
      # The curves of a training step's operators, which `full` measures. Their sizes are divided by `shrink`.
      training_curves: {dtype: half, shrink: 1}
      model_decode:
        # Built-in shapes get random weights. A Hugging Face name or a folder gets its own.
        models: [SmolLM2-135M, Llama-3.2-1B, Llama-3.1-8B]
        dtype: half
        modes: [eager, graph, fused]
        batches: [1, 8, 64]
        contexts: [256]
        energy: true
      # Between the GPUs of one machine (docs/clusters.md). `processes` is how many take part; null: all that
      # torch sees, and none on a CPU. `timeout_s` is the longest that one waits for another.
      all_reduce: {processes: null, timeout_s: 120, sizes_kib: [4, 64, 1024, 4096, 16384, 65536, 262144, 1048576]}
      p2p: {processes: null, timeout_s: 120, size_mb: 1000}
      # The next three are in no preset's list. Name them in `only`, or give them a key under `benchmarks`.
      model_prefill: {models: [Llama-3.2-1B], dtype: half, batches: [1], contexts: [256, 2048]}
      workload_sweep:
        dtype: half
        shapes: [[16, 8192, 8192], [64, 8192, 8192], [128, 8192, 8192], [256, 8192, 8192], [512, 8192, 8192],
                 [2048, 8192, 8192], [16384, 16384, 32], [16384, 16384, 128], [16384, 16384, 1024]]
      input_sweep: {dtype: half, n: 8192, data: [normal, uniform, zero, half_zero], soak_s: 3}
    cpu:
      # Buffers grow past this where the last-level cache is over a quarter of it.
      bandwidth: {max_total_gb: 0.75}
      working_set: {min_kib: 16}
      gemm_peak: {n: 2048, search: false, burst_shapes: [], sustained_shapes: []}
      gemm_sweep: {sizes: [64, 128, 256, 512, 1024, 2048]}
      gemv_decode: {dtype: half, batches: [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256]}
      layer_decode: {model: Llama-3.2-1B, dtypes: [half], batches: [1, 2, 3, 4, 8, 16, 32, 64, 128]}
      # `operators` times this shape at 2048 tokens, where the math backend takes half a second a call.
      attention: {batch: 1, heads: 8, head_dim: 64, tokens: [128, 256, 512, 1024]}
      model_decode: {models: [SmolLM2-135M], batches: [1, 8, 64], energy: false}
      model_prefill: {models: [SmolLM2-135M], contexts: [128]}
      workload_sweep:
        shapes: [[1, 4096, 4096], [4, 4096, 4096], [16, 4096, 4096], [64, 4096, 4096], [256, 4096, 4096],
                 [4096, 4096, 4], [4096, 4096, 64]]
      input_sweep: {n: 1024}
      training_curves: {shrink: 8}
      all_reduce: {sizes_kib: [4, 64, 1024, 16384, 65536]}
      p2p: {size_mb: 64}
  smoke:
    passes: 2
    benchmarks:
      [bandwidth, working_set, gemm_peak, gemm_sweep, gemv_decode, h2d, d2h, launch_overhead, alloc,
       attention, operators, model_decode]
    gpu:
      bandwidth: {max_total_gb: 3}
      working_set: {steps_per_octave: 1}
      gemm_peak: {n: 4096, search: false, burst_shapes: [], sustained_shapes: []}
      gemm_sweep: {sizes: [64, 512, 4096]}
      gemv_decode: {batches: [1, 4, 16, 64, 128, 256, 512, 1024, 2048]}
      h2d: {sizes_mb: [1, 64]}
      d2h: {sizes_mb: [1, 64]}
      alloc: {sizes_mb: [1, 256]}
      attention: {tokens: [128, 1024]}
      operators: {grid: smoke}
      model_decode: {models: [SmolLM2-135M], batches: [1, 8]}
      all_reduce: {sizes_kib: [4, 1024, 65536]}
      p2p: {size_mb: 64}
    cpu:
      working_set: {steps_per_octave: 1}
      gemm_peak: {n: 1024}
      gemm_sweep: {sizes: [64, 256, 1024]}
      gemv_decode: {batches: [1, 2, 4, 8, 16, 32, 64, 128]}
      alloc: {sizes_mb: [1, 256]}
      attention: {tokens: [128, 512]}
      operators: {grid: smoke}
      model_decode: {batches: [1, 4]}
      all_reduce: {sizes_kib: [4, 1024, 16384]}
      p2p: {size_mb: 16}
  # Standard's own cases and passes for the roofline, without the sustained loads, which take a minute.
  quick:
    passes: 4
    benchmarks: [bandwidth, gemm_peak, gemv_decode, launch_overhead]
    gpu:
      gemm_peak: {sustained: [], sustained_shapes: [], search: burst}
    cpu:
      gemm_peak: {sustained: []}
  full:
    passes: 4
    # The last two take every GPU of the machine, which the other presets leave to their users.
    benchmarks:
      [bandwidth, working_set, gemm_peak, gemm_sweep, gemv_decode, layer_decode, h2d, d2h, launch_overhead,
       alloc, attention, operators, serving_curves, training_curves, model_decode, all_reduce, p2p]
    gpu:
      working_set: {steps_per_octave: 4}
      gemm_peak: {sustained: [fp64, fp32, tf32, fp16, bf16, fp8], soak_s: 30}
      gemm_sweep:
        sizes: [64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384]
      gemv_decode:
        batches: [1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256,
                  272, 288, 304, 320, 352, 384, 416, 448, 512, 640, 768, 896, 1024, 1280, 1536, 1792, 2048]
      h2d: &transfer_full {sizes_mb: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000]}
      d2h: *transfer_full
      operators: {grid: full}
      model_decode: {batches: [1, 2, 4, 8, 16, 32, 64], contexts: [256, 2048]}
    cpu:
      working_set: {steps_per_octave: 4}
      gemm_peak: {sustained: [fp64, fp32, tf32, fp16, bf16, fp8], soak_s: 30}
      gemm_sweep: {sizes: [64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]}
      model_decode: {batches: [1, 2, 4, 8, 16, 32, 64]}
