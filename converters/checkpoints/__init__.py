"""Trained checkpoints into policies. `formats` and `load` import torch only when a checkpoint is read."""
