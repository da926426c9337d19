"""One file for each network: ONNX with fp16 weights, which PyTorch can read back by name."""

import logging
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer
from torch import nn

from rimscreen_models.training.networks import NETWORKS
from rimscreen_models.views import VIEW_SIZE

HALF = ".fp16"


def write_network(network: nn.Module, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    views = torch.zeros(1, VIEW_SIZE, VIEW_SIZE, 3)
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
    optimizer.fold_constants(program.model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    graph, names = model.graph, network.state_dict().keys()
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]  # stack traces, with the paths of the machine that trained
    del graph.value_info[:]
    for weight in graph.initializer:
        # Variances are few, and their range is beyond fp16.
        if (name := weight.name) in names and not name.endswith("running_var"):
            weight.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), name + HALF)
            )
            graph.node.insert(0, helper.make_node("Cast", [name + HALF], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(model, path)


def read_network(path: Path) -> nn.Module:
    network = NETWORKS[path.stem]()
    stored = {
        weight.name.removesuffix(HALF): torch.tensor(numpy_helper.to_array(weight))
        for weight in onnx.load(path).graph.initializer
    }
    state = network.state_dict()
    network.load_state_dict(
        {name: stored[name] if old.is_floating_point() else old for name, old in state.items()}
    )
    return network.eval()
