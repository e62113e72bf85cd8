"""Runs two models, or one model twice, in onnxruntime and says whether they act the same."""
