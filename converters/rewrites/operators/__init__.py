"""Operators that a release does not import, built from those that it does.

A rewrite here may emit an operator that the target lacks too: the next round replaces that in turn.
"""

UNSUPPORTED = "unsupported-operator"
VENDOR = "onnxruntime-operator"
QUANTISED = "quantised-model"
