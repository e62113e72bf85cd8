"""Lowering to the part of ONNX that every Barracuda release gets right, as far as the findings require.

That part has ranks 1 to 4, literal parameters, operands of equal rank, one axis per node and no Shape. `safe` and
`broadcast` build its basic forms; the other modules hold the rewrites, by family of operators.
"""
