"""One file for each network: ONNX with fp16 or int8 weights, which PyTorch can read back by name."""

import logging
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer
from torch import nn

from rimscreen_models.training.networks import NETWORKS, Wide
from rimscreen_models.views import VIEW_SIZE, WIDE_SIZE

HALF, WHOLE, SCALE = ".fp16", ".int8", ".scale"
# A CPU without VNNI adds pairs of products in 16 bits. With weights of 7 bits, that cannot overflow.
LARGEST = 63


def write_network(network: nn.Module, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    size = WIDE_SIZE if isinstance(network, Wide) else VIEW_SIZE
    views, names = torch.zeros(1, size, size, 3), network.state_dict().keys()
    # The exporter's own optimiser would merge the batch norms, and fine-tuning needs them apart.
    program = torch.onnx.export(
        network.eval().to(memory_format=torch.contiguous_format),
        (views,),
        input_names=["views"],
        output_names=["maps", "logits"],
        optimize=False,
        verbose=False,
    )
    assert program
    optimizer.inline(program.model)
    optimizer.fold_constants(
        program.model,
        onnx_shape_inference=True,
        should_fold=lambda node: False if any(one and one.name in names for one in node.inputs) else None,
    )
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    graph = model.graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]  # stack traces, with the paths of the machine that trained
    del graph.value_info[:]
    if isinstance(network, Wide):
        _quantise(model)
    for weight in graph.initializer:
        # Variances are few, and their range is beyond fp16.
        if (name := weight.name) in names and not name.endswith("running_var"):
            weight.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), name + HALF)
            )
            graph.node.insert(0, helper.make_node("Cast", [name + HALF], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(model, path)


def _quantise(model: onnx.ModelProto) -> None:
    """Run each linear layer in int8. It is exported as a product with its transposed weights."""
    graph = model.graph
    weights = {weight.name: weight for weight in graph.initializer}
    turned = {
        node.output[0]: node
        for node in graph.node
        if node.op_type == "Transpose" and node.input[0] in weights
    }
    for node in list(graph.node):
        if node.op_type == "MatMul" and (turn := turned.get(node.input[1])):
            name = turn.input[0]
            values = numpy_helper.to_array(weights[name]).T
            scale = np.abs(values).max(axis=0) / LARGEST + 1e-12
            weights[name].CopyFrom(
                numpy_helper.from_array(np.rint(values / scale).astype(np.int8), name + WHOLE)
            )
            graph.initializer.append(numpy_helper.from_array(scale, name + SCALE))
            node.op_type, node.domain = "DynamicQuantizeMatMul", "com.microsoft"
            node.input[1:] = [name + WHOLE, name + SCALE]
            graph.node.remove(turn)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def read_network(path: Path) -> nn.Module:
    network = NETWORKS[path.stem]()
    stored = {
        weight.name.removesuffix(HALF): torch.tensor(numpy_helper.to_array(weight))
        for weight in onnx.load(path).graph.initializer
    }
    for name in [name.removesuffix(WHOLE) for name in stored if name.endswith(WHOLE)]:
        stored[name] = (stored[name + WHOLE] * stored[name + SCALE]).T
    state = network.state_dict()
    network.load_state_dict(
        {name: stored[name] if old.is_floating_point() else old for name, old in state.items()}
    )
    return network.eval()
