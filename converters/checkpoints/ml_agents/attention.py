"""Attention over the entities of all buffer sensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ....checks.graph import Value
from ...policies.writer import Writer
from ..layers import array, write_layer
from ..weights import Weights
from .encoders import ENCODER, PROCESSORS, linear_encoder

_HEADS = 4
_EMPTY_BELOW = 0.01
"""An entity whose sum of squares is less is padding."""
_IGNORED = -1e6
_EPSILON = 1e-7


class Attention(nn.Module):
    """Takes the encoding of the other observations, if there are any, and the buffers."""

    def __init__(self, weights: Weights, buffers: Sequence[int]) -> None:
        super().__init__()
        self.self_encoder = linear_encoder(weights, f"{ENCODER}.x_self_encoder.seq_layers")
        self.embeddings = [weights.linear(f"{PROCESSORS}.{index}.self_ent_encoder.seq_layers.0") for index in buffers]
        self.query, self.key, self.value, self.out = (
            weights.linear(f"{ENCODER}.rsa.fc_{name}") for name in ("q", "k", "v", "out")
        )
        self.width = self.out.out_features
        self.norm, self.swish = nn.LayerNorm(self.width, elementwise_affine=False), nn.SiLU()

    def forward(self, own: Tensor | None, buffers: Sequence[Tensor]) -> Tensor:
        present = torch.cat([buffer.square().sum(2) >= _EMPTY_BELOW for buffer in buffers], 1)
        if own is not None:
            encoded = self.self_encoder(own)[:, None]
            buffers = [torch.cat([encoded.expand(-1, buffer.shape[1], -1), buffer], 2) for buffer in buffers]
        embedded = [self.swish(layer(buffer)) for layer, buffer in zip(self.embeddings, buffers, strict=True)]
        entities = self.norm(torch.cat(embedded, 1))
        query, key, value = (layer(entities).unflatten(2, (_HEADS, -1)) for layer in (self.query, self.key, self.value))
        scores = torch.einsum("bqhd,bkhd->bhqk", query, key) / math.sqrt(self.width)
        shares = scores.where(present[:, None, None], _IGNORED).softmax(3)
        attended = torch.einsum("bhqk,bkhd->bqhd", shares, value).flatten(2)
        result = self.norm(self.out(attended) + entities)
        return (result * present[:, :, None]).sum(1) / (present.sum(1, keepdim=True) + _EPSILON)

    def write(self, graph: Writer, own: Value | None, buffers: Sequence[Value]) -> Value:
        """Dense layers work on one row for each entity of each agent."""
        squares = graph.concat([graph.reduce("ReduceSum", graph.op("Mul", x, x), [2]) for x in buffers], 1)
        empty = graph.cast(graph.op("Less", squares, _EMPTY_BELOW), "float32")
        present = graph.op("Add", graph.op("Neg", empty), 1.0)
        encoded = own and write_layer(self.self_encoder, graph, own)
        embedded = [_embed(graph, layer, encoded, x) for layer, x in zip(self.embeddings, buffers, strict=True)]
        joined = graph.concat(embedded, 1)
        count = joined.size(1)
        entities = write_layer(self.norm, graph, write_layer(self.swish, graph, graph.rows(joined, self.width)))

        attended = write_layer(self.out, graph, self._attend(graph, entities, present, count))
        result = graph.rows(write_layer(self.norm, graph, graph.op("Add", attended, entities)), count, self.width)
        total = graph.reduce("ReduceSum", graph.op("Mul", result, present), [1])
        return graph.flat(graph.op("Div", total, graph.op("Add", graph.reduce("ReduceSum", present, [1]), _EPSILON)))

    def _attend(self, graph: Writer, entities: Value, present: Value, count: int) -> Value:
        def by_head(layer: nn.Linear) -> Value:
            split = graph.rows(write_layer(layer, graph, entities), count, _HEADS, self.width // _HEADS)
            return graph.transpose(graph.barrier(split), (0, 2, 1, 3))

        keys = graph.transpose(graph.barrier(by_head(self.key)), (0, 1, 3, 2))
        scores = graph.op("Div", graph.op("MatMul", by_head(self.query), keys), math.sqrt(self.width))
        # Straight to rank 4, Barracuda would take this Reshape for a change of layout.
        mask = graph.barrier(graph.unsqueeze(graph.barrier(graph.rows(present, 1, count)), [1]))
        ignored = graph.op("Mul", graph.op("Sub", mask, 1.0), -_IGNORED)
        shares = graph.op("Softmax", graph.op("Add", graph.op("Mul", scores, mask), ignored), axis=3)
        attended = graph.transpose(graph.op("MatMul", shares, by_head(self.value)), (0, 2, 1, 3))
        return graph.rows(graph.barrier(attended), self.width)


def _embed(graph: Writer, layer: nn.Linear, own: Value | None, buffer: Value) -> Value:
    """`layer` of [own, entity] for each entity. The part for `own` is computed once, and not repeated."""
    count, features = buffer.size(1), buffer.size(2)
    weight = array(layer.weight)
    of_entities = graph.dense(graph.rows(buffer, features), weight[:, -features:], array(layer.bias))
    embedded = graph.rows(of_entities, count, len(weight))
    if own is None:
        return embedded
    return graph.op("Add", embedded, graph.rows(graph.dense(own, weight[:, :-features]), 1, len(weight)))
