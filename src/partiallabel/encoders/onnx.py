"""Networks as ONNX graphs, and the 8-bit graph that speeds up a backbone on a CPU."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from partiallabel.support.tracing import OPSET


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter, which logs advice that is meant for its own developers."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def to_graph(
    network: nn.Module, inputs: dict[str, Tensor], output: str, free_axes: Sequence[int]
) -> onnx.ModelProto:
    """Export a network to ONNX from example `inputs`, whose `free_axes` may have any size."""
    free = dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC)
    with _quiet():
        program = torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=tuple(free for _ in inputs) if free else None,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # They hold stack traces with local paths.
    return graph


def quantised(graph: onnx.ModelProto, operators: Sequence[str] = ("MatMul",)) -> onnx.ModelProto:
    """Return the graph with 8-bit weights in `operators`, to be run on one example at a time.

    Activations are scaled per call, so a batch would make an example's features depend on its
    neighbours. Weights are unsigned because signed products saturate on CPUs without VNNI.
    """
    from onnxruntime.quantization import QuantType, quantize_dynamic

    with tempfile.TemporaryDirectory() as folder, _quiet():
        folded, small = Path(folder, "folded.onnx"), Path(folder, "small.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(graph.SerializeToString(), options)
        graph = onnx.load(folded)
        del graph.graph.value_info[:]  # The quantiser transposes weights and trips on old shapes.
        quantize_dynamic(
            graph,
            small,
            weight_type=QuantType.QUInt8,
            per_channel=True,
            op_types_to_quantize=list(operators),
        )
        return onnx.load(small)
