"""Writes networks as ONNX, and reads a tagger back, so that training can go on from it."""

import json
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import to_array
from onnxruntime.quantization import quantize_dynamic

_GATES = [0, 2, 3, 1]
"""PyTorch's input, forget, cell and output gates, by their places in ONNX."""


Tagger = tuple[dict[str, list[str]], dict[str, torch.Tensor]]
"""Its vocabulary and attributes, and the network's state."""


def write(
    network: torch.nn.Module,
    example: Sequence[torch.Tensor],
    path: Path,
    inputs: Sequence[str],
    outputs: Sequence[str],
    free: Mapping[str, int],
    *,
    as_integers: bool = False,
) -> None:
    """`free` says how many of the first axes of an input or an output may have any length."""
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch, "exact.onnx") if as_integers else path
        torch.onnx.export(
            network.eval(),
            tuple(example),
            exact,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: list(range(count)) for name, count in free.items()},
            dynamo=False,
        )
        if as_integers:  # with seven bits, every processor's instructions give the same sums
            quantize_dynamic(exact, path, per_channel=True, reduce_range=True)


def mean(paths: Sequence[Path]) -> Tagger:
    """Of continuations of one run. Each makes mistakes of its own, which the mean mostly does not."""
    (known, *others), states = zip(*map(read, paths), strict=True)
    if any(other != known for other in others):
        raise SystemExit("these taggers have different vocabularies or attributes")
    return known, {name: torch.stack([one[name] for one in states]).mean(0) for name in states[0]}


def read(path: Path) -> Tagger:
    model = onnx.load(path)
    stored = {one.name: to_array(one) for one in model.graph.initializer}
    state = {n.removeprefix("network."): v for n, v in stored.items() if "::" not in n}
    for node in model.graph.node:
        if node.op_type == "MatMul":
            state[f"{node.name.split('/')[-2]}.weight"] = stored[node.input[1]].T
        elif node.op_type == "LSTM":
            inputs, hidden, biases = (stored[name] for name in node.input[1:4])
            names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            for name, both in zip(names, (inputs, hidden, *np.split(biases, 2, 1)), strict=True):
                for suffix, own in zip(("", "_reverse"), both, strict=True):
                    gates = np.split(own, len(_GATES))
                    state[f"far.{name}_l0{suffix}"] = np.concatenate([gates[at] for at in _GATES])
    known = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    return known, {name: torch.tensor(values) for name, values in state.items()}
