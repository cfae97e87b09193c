# The fused decoder where the cache is much of what a step reads: 34 GB of it at batch 32 (docs/results.md).
#
#   gpubench --configfile config/long_context.yaml --run long
#   python benchmarks/decode_ladder.py long --parts

only: ["bandwidth:read*", model_decode]

benchmarks:
  model_decode:
    models: [Llama-3.1-8B]
    modes: [fused]
    batches: [1, 32]
    contexts: [8192]
    energy: false
