#pragma once

#include "import/onnx/model.h"

namespace cinter::onnx_import {

/// Sorts the nodes topologically. The standard asks for that order, but some tools append their
/// nodes at the end. Nodes that are in order already stay as they are, and a cycle is an error.
void sort_nodes(Graph& graph);

}  // namespace cinter::onnx_import
