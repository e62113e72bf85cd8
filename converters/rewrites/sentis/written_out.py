"""An operator that Sentis has but gets wrong is built from others, as for a runtime that lacks it."""

from ....checks.graph import Node
from .. import Replacement, Site, rewrite
from ..common.resize import resize_by_gathering
from ..common.written_out import write_out_batch_norm
from ..operators.einsum import expand_einsum
from ..operators.images import expand_grid_sample
from ..operators.indexing import expand_gather_elements, expand_scatter_elements, expand_scatter_nd
from ..operators.normalisation import expand_layer_normalization, expand_rms_normalization
from ..operators.recurrent import unroll_recurrent_layer

_EXPANSIONS = {
    "BatchNormalization": write_out_batch_norm,
    "Einsum": expand_einsum,
    "GatherElements": expand_gather_elements,
    "GridSample": expand_grid_sample,
    "LSTM": unroll_recurrent_layer,
    "LayerNormalization": expand_layer_normalization,
    "RMSNormalization": expand_rms_normalization,
    "Resize": resize_by_gathering,
    "Scatter": expand_scatter_elements,
    "ScatterElements": expand_scatter_elements,
    "ScatterND": expand_scatter_nd,
    "Upsample": resize_by_gathering,
}


@rewrite(
    "batch-norm-one-channel",
    "einsum-lowered-wrongly",
    "einsum-output-unsorted",
    "einsum-undoes-optimiser",
    "gather-elements-misindexed",
    "grid-sample-cubic",
    "layer-norm-over-several-axes",
    "lstm-activation-wrong",
    "resize-mode-unsupported",
    "resize-size-rounded",
    "scatter-miscomputed",
    "secondary-output",
    "size-mispredicted",
    ops=_EXPANSIONS,
)
def write_out_operator(node: Node, site: Site) -> Replacement:
    """Build the operator from simpler ones."""
    return _EXPANSIONS[node.op](node, site)
