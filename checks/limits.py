"""Sizes beyond which mlcheck refuses its input. docs/limits.md lists them."""

MODEL_FILE_BYTES = 2**31 - 1  # protobuf's own limit; larger models keep their weights in other files
NODES = 200_000
GRAPH_NESTING = 16
TENSOR_ELEMENTS = 2**31 - 1  # Unity's runtimes count elements in 32 bits
FOLDED_ELEMENTS = 2**26
UNROLLED_STEPS = 1_024
REPAIR_ROUNDS = 60
SECONDS_PER_FILE = 600
