"""From raw observations to features: `preprocess_obs`, then the features extractor."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from ....checks.errors import InputError
from ....checks.graph import Value
from ....checks.text import first_few
from ...policies.options import CHANNELS_LAST, PolicyOptions
from ...policies.policy import Image, Observation
from ...policies.writer import Writer
from ..layers import Affine, Exported, Flatten, Joined, Layer, OneHot, write_layer
from ..pickles import describe
from ..spaces import Box, Composite, Discrete, Leaf, as_observation, read_space
from .archive import Archive
from .settings import Settings

_LAYERS = "stable_baselines3.common.torch_layers"
FLATTEN, NATURE_CNN, COMBINED = (f"{_LAYERS}.{name}" for name in ("FlattenExtractor", "NatureCNN", "CombinedExtractor"))
CUSTOM = "any other"
_EXTRACTOR_SETTINGS = {"features_dim", "cnn_output_dim", "normalized_image"}


class Features:
    """`default_extractor` is that of the policy's class."""

    def __init__(self, archive: Archive, settings: Settings, default_extractor: str) -> None:
        self._archive = archive
        given = settings.get("features_extractor_class", None)
        self._extractor = default_extractor if given is None else describe(given)
        self._is_custom = self._extractor not in (FLATTEN, NATURE_CNN, COMBINED)
        self._arguments = settings.get("features_extractor_kwargs", {})
        self._scales_images = settings.get("normalize_images", True)
        space = read_space(archive.field("observation_space"))
        self._is_dict = isinstance(space, Composite)
        self._spaces: dict[str | None, Leaf] = {}
        for key, part in space.parts.items() if isinstance(space, Composite) else [(None, space)]:
            if isinstance(part, Composite):
                raise InputError("Stable-Baselines3 has no policies for nested observation spaces")
            self._spaces[key] = part

    def observations(self, options: PolicyOptions) -> list[Observation]:
        return [
            replace(as_observation(_input_name(key), space), image=self._image(key, space, options))
            for key, space in self._spaces.items()
        ]

    def encoder(self, prefix: str) -> nn.Module:
        if self._is_custom:
            return self._custom_encoder(prefix)
        if unknown := sorted(map(str, self._arguments.keys() - _EXTRACTOR_SETTINGS)):
            raise InputError(f"features_extractor_kwargs has settings that mlcheck does not know: {first_few(unknown)}")
        if self._is_dict != (self._extractor == COMBINED):
            raise InputError(f"{self._extractor} does not fit the checkpoint's observation space")
        encoders = {}
        for key, space in self._spaces.items():
            path = f"{prefix}.extractors.{key}" if self._is_dict else prefix
            extractor = self._nature_cnn(path) if self._goes_through_cnn(space) else Flatten()
            encoders[_input_name(key)] = nn.Sequential(self._preprocessing(space), extractor)
        return Joined(encoders)

    def _goes_through_cnn(self, space: Leaf) -> bool:
        if self._extractor != COMBINED:
            return self._extractor == NATURE_CNN
        any_range = self._arguments.get("normalized_image") or not self._scales_images
        return _is_image(space) or bool(any_range and isinstance(space, Box) and len(space.shape) == 3)

    def _preprocessing(self, space: Leaf) -> nn.Module:
        if isinstance(space, Discrete):
            return OneHot(space.sizes)
        return Affine(1 / 255) if self._scales_images and _is_image(space) else nn.Identity()

    def _nature_cnn(self, prefix: str) -> nn.Module:
        weights, layers = self._archive.weights, nn.Sequential()
        for position, stride in ((0, 4), (2, 2), (4, 1)):
            layers.extend([weights.conv(f"{prefix}.cnn.{position}", stride), nn.ReLU()])
        return layers.extend([Flatten(), weights.linear(f"{prefix}.linear.0"), nn.ReLU()])

    def _custom_encoder(self, prefix: str) -> nn.Module:
        cause = f"the policy has a custom feature extractor, {self._extractor}"
        live = self._archive.live_field("policy_kwargs", cause)
        space = self._archive.live_field("observation_space", cause)
        extractor = live["features_extractor_class"](space, **live.get("features_extractor_kwargs") or {})
        preprocessing = {key: self._preprocessing(part) for key, part in self._spaces.items()}
        return _CustomEncoder(preprocessing, Exported(self._archive.weights.fill(extractor, prefix)))

    def _image(self, key: str | None, space: Leaf, options: PolicyOptions) -> Image | None:
        if not isinstance(space, Box) or len(space.shape) != 3:
            return None
        if not (_is_image(space) or self._is_custom or self._goes_through_cnn(space)):
            return None
        channels_last = not self._goes_through_cnn(space) and bool(np.argmin(space.shape) == 2)
        if options.image_layout:
            arrives_channels_last = options.image_layout == CHANNELS_LAST
        else:
            arrives_channels_last = channels_last or (_is_image(space) and not self._arrived_channels_first(key))
        return Image(channels_last, arrives_channels_last, options.pixel_max or (255 if space.spans_a_byte else 1))

    def _arrived_channels_first(self, key: str | None) -> bool:
        """SB3 transposes channels-last images by itself, and saves only the transposed space.

        Its last observation can tell: numpy pickles an array as a buffer in C order only if it was not transposed.
        With one channel the two are alike, and Gymnasium's convention decides.
        """
        last = self._archive.field("_last_obs") if "_last_obs" in self._archive else None
        last = last.get(key) if isinstance(last, dict) else last
        return isinstance(last, np.ndarray) and last.ndim == 4 and last.shape[1] > 1 and last.flags.c_contiguous


class _CustomEncoder(Layer):
    def __init__(self, preprocessing: dict[str | None, nn.Module], extractor: Exported) -> None:
        super().__init__()
        self.preprocessing, self.extractor = preprocessing, extractor

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        prepared = {key: step(inputs[_input_name(key)]) for key, step in self.preprocessing.items()}
        return self.extractor(prepared.get(None, prepared))

    def write(self, graph: Writer, x: Mapping[str, Value]) -> Value:
        prepared = {key: write_layer(step, graph, x[_input_name(key)]) for key, step in self.preprocessing.items()}
        return write_layer(self.extractor, graph, prepared.get(None, prepared))


def _input_name(key: str | None) -> str:
    return "obs" if key is None else f"obs_{key}"


def _is_image(space: Leaf) -> bool:
    return isinstance(space, Box) and len(space.shape) == 3 and space.dtype == np.uint8 and space.spans_a_byte
