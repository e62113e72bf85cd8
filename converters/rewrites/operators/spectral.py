"""Fourier transforms, as products with constant matrices."""

import numpy as np

from ....checks import limits
from ....checks.graph import Node, Value
from ...builder import Builder
from ...portable import along, dense, literal, part, product, reshape_to
from .. import Declined, Site, rewrite
from . import UNSUPPORTED


@rewrite(UNSUPPORTED, ops=["DFT", "STFT"])
def expand_fourier(node: Node, site: Site) -> Value:
    """Write a Fourier transform as a product with its matrix."""
    return (_dft if node.op == "DFT" else _stft)(node, site, any_length=False)


@rewrite(UNSUPPORTED, ops=["DFT", "STFT"], lossy=True)
def expand_fourier_of_any_length(node: Node, site: Site) -> Value:
    """Write a Fourier transform whose length is no power of two as a product with its matrix.

    At such lengths onnxruntime itself is off by more than the tolerance on large signals, so the two can disagree.
    """
    return (_dft if node.op == "DFT" else _stft)(node, site, any_length=True)


def _dft(node: Node, site: Site, any_length: bool) -> Value:
    x, given_axis, length = node.input(), node.optional_input(2), node.optional_input(1)
    axis = given_axis.array.item() if given_axis else node.attribute("axis", -2 if site.opset >= 20 else 1)
    if node.attribute("inverse") and node.attribute("onesided"):
        raise Declined("the inverse of a one-sided transform is not written out")
    order = [other for other in range(x.rank - 1) if other != axis % x.rank] + [axis % x.rank, x.rank - 1]
    signals = site.transpose(x, order)
    size = length.array.item() if length else x.size(axis)
    _check_length(size, any_length)
    spectra = _transformed(site, signals, size, node.attribute("onesided", 0), node.attribute("inverse", 0))
    return site.transpose(spectra, np.argsort(order).tolist())


def _stft(node: Node, site: Site, any_length: bool) -> Value:
    x, step, window, length = node.input(), node.input(1).array.item(), node.optional_input(2), node.optional_input(3)
    size = length.array.item() if length else window.size(0) if window else x.size(1)
    _check_length(size, any_length)
    starts = np.arange(0, x.size(1) - size + 1, max(step, 1))
    if len(starts) * size > limits.FOLDED_ELEMENTS:
        raise Declined("its table of frames would be too large")
    samples = site.gather(x, (starts[:, None] + np.arange(size)).ravel(), 1)
    frames = reshape_to(site, samples, [x.shape[0], len(starts), size, x.shape[2]])
    if window:
        frames = site.op("Mul", frames, literal(site, along(site, window, 2, 4)))
    return _transformed(site, frames, size, node.attribute("onesided", 1), inverse=False)


def _check_length(size: int, any_length: bool) -> None:
    if size.bit_count() != 1 and not any_length:
        raise Declined


def _transformed(build: Builder, x: Value, size: int, onesided: bool, inverse: bool) -> Value:
    """Of signals [..., samples, 1 or 2], cut or padded with zeros to `size`."""
    samples, bins = min(x.size(-2), size), size // 2 + 1 if onesided else size
    if 4 * samples * bins > limits.FOLDED_ELEMENTS:
        raise Declined("its matrix would be too large")
    turns = np.outer(np.arange(bins), np.arange(samples)) / size
    waves = np.exp(2j * np.pi * turns) / size if inverse else np.exp(-2j * np.pi * turns)
    by_part = np.stack([waves, 1j * waves][: x.size(-1)], axis=-1)
    matrix = np.stack([np.real(by_part), np.imag(by_part)], axis=1).reshape(2 * bins, -1)
    rows = reshape_to(build, part(build, x, x.rank - 2, 0, samples), [product(x.shape[:-2]), matrix.shape[1]])
    return reshape_to(build, dense(build, rows, build.constant(matrix, x.dtype)), [*x.shape[:-2], bins, 2])
