"""Graph facts, release data, rules, parity with onnxruntime, and Unity's files."""

import os

# onnxruntime reads this when it loads, and every path to it imports this package first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
