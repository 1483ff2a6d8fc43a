#include "driver/snapshot.h"

#include <fmt/format.h>

#include "base/tensor.h"
#include "driver/runner.h"
#include "formats/weight_files.h"
#include "graph/rewriter.h"
#include "graph/text.h"
#include "passes/cleanup.h"

namespace cinter {
namespace {

constexpr const char* kText = "program.txt";
constexpr const char* kWeights = "weights.safetensors";

Program at_its_precision(const Program& program, const Options& options) {
  Options own{.precision = options.precision, .keep_f32 = options.keep_f32};
  for (std::string& name : pass_names()) own.skip.insert(std::move(name));
  // A tied table is quantised once for each of its uses, until duplicates are merged.
  for (const char* name : {passes::kLowerPrecision, "merge-duplicates", "fuse"})
    own.skip.erase(name);
  return optimize(program, own);
}

/// `program` with a constant for each weight that it says must lie in memory.
Program with_stored_weights(const Program& program, int threads) {
  const std::vector<bool> fixed = find_fixed_values(program);
  const auto is_stored = [&](const Node& node) {
    return node.as<op::Materialize>() && fixed[node.results[0]];
  };
  Builder builder;
  const std::vector<Value> values = splice_fixed(program, fixed, builder);
  for (const Node& node : program.nodes) {
    if (is_stored(node)) builder.output(std::to_string(node.results[0]), values[node.results[0]]);
  }
  std::vector<Tensor> stored(builder.program().outputs.size());
  if (stored.empty()) return program;
  // As the run's own results, they are not held a second time as its weights.
  make_runner(builder.program(), {.threads = threads, .cache = false, .skip = {"fold-constants"}})
      ->run({}, stored, nullptr);
  auto next = stored.begin();
  return passes::remove_dead_code(rewrite(program, [&](const Node& node, Rewriter& rewriter) {
    return is_stored(node) ? rewriter.builder().constant(*next++) : Value();
  }));
}

}  // namespace

void save_snapshot(const Program& program, const Options& options,
                   const std::filesystem::path& folder) {
  std::vector<Tensor> constants;
  const std::string text =
      to_string(with_stored_weights(at_its_precision(program, options), options.threads),
                {.constants = &constants});
  NamedTensors numbered;
  for (const Tensor& constant : constants)
    numbered.emplace(std::to_string(numbered.size()), constant);
  write_safetensors(folder / kWeights, numbered);
  expect_weights_unchanged(program);
  write_file_atomically(folder / kText, {bytes_of(text)});
}

Program open_snapshot(const std::filesystem::path& folder) {
  const Weights numbered = map_weights(folder / kWeights);
  std::vector<Tensor> constants;
  for (auto i = std::distance(numbered.begin(), numbered.end()); i > 0; --i)
    constants.push_back(numbered.at(std::to_string(constants.size())));
  return parse(map_file(folder / kText).text(), constants);
}

}  // namespace cinter
