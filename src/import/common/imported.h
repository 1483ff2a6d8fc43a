#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cinter/error.h"
#include "cinter/model.h"
#include "graph/program.h"
#include "import/common/assumptions.h"

/// What the importers of all formats share.
namespace cinter::importing {

/// The model can't be imported as one program for all runs. It may be, once the inputs in `values`
/// and the symbols in `sizes` are fixed to those of a run.
struct NeedsRun : Error {
  explicit NeedsRun(const std::string& message, std::set<std::string> values = {},
                    std::set<Symbol> sizes = {})
      : Error(message), values(std::move(values)), sizes(std::move(sizes)) {}

  std::set<std::string> values;
  std::set<Symbol> sizes;
};

/// A program, and what it assumes of a run beyond the types of its inputs.
struct Imported {
  Program program;
  NamedTensors fixed_values = {};
  std::vector<Guard> premises = {};
  Assumptions assumed = {};
  int questions = 0;  ///< How many were asked about the data.
};

/// What a file says of itself. The types of its outputs are often stale.
struct Declarations {
  std::vector<TensorInfo> inputs;   ///< Those that have no initializer.
  std::vector<TensorInfo> outputs;  ///< Those that have a dtype.
  std::map<std::string, std::string> origin;
  std::map<std::string, std::string> metadata;
  bool has_all_outputs = true;
  std::set<std::string> scalars = {};  ///< The inputs, optional ones too, that have rank 0.
  /// Each port and axis whose size the file names "?".
  std::vector<std::pair<std::string, int>> question_marks = {};
};

class Site;

/// Builds a model's program at `site`, with constants in the place of some inputs.
using Conversion = std::function<void(Site& site, const std::vector<Port>& inputs,
                                      const NamedTensors& fixed_values)>;

/// Imports by `convert`, and answers each `NeedsRun` by specialising for as little of `run` as
/// possible. With no run, it rethrows. The inputs in `fixed_values` are constants from the start.
[[nodiscard]] Imported convert_for(const NamedTensors* run, std::vector<Port> inputs,
                                   NamedTensors fixed_values, const Assumptions& assumed,
                                   const Conversion& convert);

}  // namespace cinter::importing
