"""NumPy code as an ONNX graph, so that a formula is written once for `predict` and for `export`.

A `Traced` array computes as its example does, and records each operation as a node. Only the
operations that the featurisers, the predictors and the calibrator use are here.
"""

from collections.abc import Sequence
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

OPSET = 20
_OPERATORS = {
    **{name: name.title() for name in ("add", "exp", "log", "sqrt", "floor", "less", "greater")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg", "equal": "Equal"},
    **{"matmul": "MatMul", "maximum": "Max", "minimum": "Min", "absolute": "Abs", "isnan": "IsNaN"},
    **{"sin": "Sin", "cos": "Cos", "sign": "Sign", "remainder": "Mod"},
    "floor_divide": "Div",  # Like the remainder, for whole numbers that are not negative.
}


def _type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _example(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_example, value))
    return value.example if isinstance(value, Traced) else value


class Graph:
    """An ONNX graph that is being recorded. `examples` has each input's example, by its name."""

    def __init__(self) -> None:
        self.examples: dict[str, np.ndarray] = {}
        self._graph, self._opsets = onnx.GraphProto(name="model"), {"": OPSET}
        self._stored: dict[tuple[int, Any], tuple[str, Any]] = {}

    def input(self, name: str, example: np.ndarray, free_axes: int = 1) -> "Traced":
        shape = [*("batch", None)[:free_axes], *example.shape[free_axes:]]
        self._graph.input.append(helper.make_tensor_value_info(name, _type(example.dtype), shape))
        self.examples[name] = example
        return Traced(self, name, example)

    def name_of(self, value: Any, dtype: Any = None) -> str:
        """Return the name of a traced value or of a stored constant, after a cast to `dtype`."""
        if isinstance(value, Traced):
            return (value if dtype is None else value.astype(dtype)).name
        if (key := (id(value), dtype)) not in self._stored:
            # The value is kept, so that no other object gets its id.
            self._stored[key] = f"constant{len(self._stored)}", value
            tensor = numpy_helper.from_array(np.asarray(value, dtype), self._stored[key][0])
            self._graph.initializer.append(tensor)
        return self._stored[key][0]

    def node(self, operator: str, inputs: Sequence[Any], example: Any, **attributes: Any) -> Any:
        """Add a node on names, traced values or constants. `example` is that of its last output."""
        names = [value if isinstance(value, str) else self.name_of(value) for value in inputs]
        outputs = [
            f"{operator}{len(self._graph.node)}.{i}" for i in range(1 + (operator == "TopK"))
        ]
        self._graph.node.append(helper.make_node(operator, names, outputs, **attributes))
        return Traced(self, outputs[-1], np.asarray(example))

    def call(self, model: onnx.ModelProto, *inputs: Any) -> Any:
        """Return the first output of another graph, whose weights are stored only once."""
        from onnxruntime import InferenceSession

        feeds = {port.name: value for port, value in zip(model.graph.input, inputs, strict=True)}
        session = InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        example = session.run(None, {name: value.example for name, value in feeds.items()})[0]
        if new := (key := (id(model), "weights")) not in self._stored:
            self._stored[key] = f"weights{len(self._stored)}/", model
        weights = {t.name: self._stored[key][0] + t.name for t in model.graph.initializer}
        for tensor in model.graph.initializer if new else ():
            self._graph.initializer.append(tensor)
            self._graph.initializer[-1].name = weights[tensor.name]
        names = {name: value.name for name, value in feeds.items()} | weights | {"": ""}
        prefix = f"call{len(self._graph.node)}/"
        for node in model.graph.node:
            self._graph.node.append(node)
            (copy := self._graph.node[-1]).name = ""
            for side in (copy.input, copy.output):
                side[:] = [names.get(name, prefix + name) for name in side]
        self._opsets |= {entry.domain: entry.version for entry in model.opset_import}
        return Traced(self, prefix + model.graph.output[0].name, example)

    def finished(self, name: str, output: "Traced") -> onnx.ModelProto:
        self._graph.node.append(helper.make_node("Identity", [output.name], [name]))
        shape = ["batch", *output.shape[1:]]
        self._graph.output.append(helper.make_tensor_value_info(name, _type(output.dtype), shape))
        opsets = [helper.make_opsetid(*entry) for entry in self._opsets.items()]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10)


class Traced(NDArrayOperatorsMixin):
    """An array in a graph. `shape` is its example's, and `np.shape` gives that at run time."""

    def __init__(self, graph: Graph, name: str, example: np.ndarray) -> None:
        self.graph, self.name, self.example = graph, name, example
        self.shape, self.dtype = example.shape, example.dtype

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc.__name__ not in _OPERATORS or method != "__call__":
            return NotImplemented
        common = np.result_type(*(v if np.isscalar(v) else np.asarray(v) for v in _example(inputs)))
        names = [self.graph.name_of(value, common) for value in inputs]
        return self.graph.node(_OPERATORS[ufunc.__name__], names, ufunc(*_example(inputs)))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        graph, example = self.graph, function(*_example(args), **options)
        match function.__name__:
            case "where":
                values = [graph.name_of(value, example.dtype) for value in args[1:]]
                return graph.node("Where", [args[0], *values], example)
            case "concatenate":
                parts = [graph.name_of(value, example.dtype) for value in args[0]]
                return graph.node("Concat", parts, example, **options)
            case "take_along_axis":
                return graph.node("GatherElements", args, example, **options)
            case "argpartition":
                size = [args[0].shape[1]]
                return graph.node("TopK", [args[0], size], example, axis=1, largest=0)
            case "arange":
                return graph.node("Range", [0, args[0], 1], example)
            case "shape":
                sizes = graph.node("Shape", args, example)
                return tuple(sizes.take(axis) for axis in range(len(example)))
        return NotImplemented

    def __getitem__(self, key: Any) -> Any:
        """Index by whole axes, new axes, and on any one axis a slice, an index or a list."""
        value = self
        for axis, part in enumerate(key):
            if part is None:
                example = np.expand_dims(value.example, axis)
                value = self.graph.node("Unsqueeze", [value, [axis]], example)
            elif not (isinstance(part, slice) and part == slice(None)):
                value = value.take(np.arange(value.shape[axis])[part], axis)
        return value

    def __setitem__(self, key: tuple[slice, Sequence[int]], columns: Any) -> None:
        order = np.arange(self.shape[1])
        order[key[1]] = self.shape[1] + np.arange(columns.shape[1])
        vars(self).update(vars(np.concatenate([self, columns], axis=1).take(order, 1)))

    def take(self, indices: Any, axis: int = 0) -> Any:
        example = self.example.take(_example(indices), axis)
        return self.graph.node("Gather", [self, indices], example, axis=axis)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if self.dtype == dtype:
            return self
        return self.graph.node("Cast", [self], self.example.astype(dtype), to=_type(dtype))

    def clip(self: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)

    def reshape(self, *sizes: Any) -> Any:
        parts = [size[None,] if isinstance(size, Traced) else [size] for size in sizes]
        shape = self.graph.node("Concat", parts, _example(sizes), axis=0)
        return self.graph.node("Reshape", [self, shape], self.example.reshape(shape.example))

    def _reduce(self, kind: str, axis: int | None = None, keepdims: bool = False) -> Any:
        example = getattr(self.example, kind)(axis=axis, keepdims=keepdims)
        inputs = [self] if axis is None else [self, [axis]]
        return self.graph.node("Reduce" + kind.title(), inputs, example, keepdims=int(keepdims))

    sum, mean = partialmethod(_reduce, "sum"), partialmethod(_reduce, "mean")
    max, min = partialmethod(_reduce, "max"), partialmethod(_reduce, "min")
