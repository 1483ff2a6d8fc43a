#include "import/paddle/import.h"

#include <algorithm>
#include <functional>
#include <set>

#include <fmt/format.h>

#include "base/error.h"
#include "base/mapping.h"
#include "base/tensor.h"
#include "import/paddle/parameters.h"
#include "import/paddle/table.h"

namespace cinter::paddle_import {

namespace fs = std::filesystem;

struct Model {
  std::string name;
  Description program;
  Format format;
  MappedFile program_bytes;
  MappedFile weights = {};
  std::vector<Port> inputs = {};
  std::vector<Port> outputs = {};
  std::set<std::string> read = {};  ///< The variables that anything reads.
  NamedTensors parameters = {};
};

namespace {

/// Many times the largest that we know of, since a program holds no weights.
constexpr std::size_t kMaxProgramBytes = 64 << 20;

std::string suffix_of(const fs::path& path) {
  std::string suffix = path.extension();
  for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return suffix;
}

fs::path weights_of(fs::path program) { return program.replace_extension(".pdiparams"); }

[[noreturn]] void refuse_pickle(const fs::path& path) {
  fail(
      "{}: this is a Python pickle of weights, with no program. Export the model: load the weights "
      "into its layer, and call paddle.jit.save(layer, 'model', input_spec=[...])",
      path.string());
}

/// A folder may hold other JSON files, so a program that has weights comes first.
fs::path program_in(const fs::path& folder) {
  std::map<fs::path, fs::path> programs;
  fs::path pickle;
  std::error_code problem;
  for (fs::directory_iterator entry(folder, problem), end; !problem && entry != end;
       entry.increment(problem)) {
    const fs::path& path = entry->path();
    const std::string suffix = suffix_of(path);
    if (path.filename().string().starts_with('.')) continue;
    if (suffix == ".json") programs[path.stem()] = path;
    if (suffix == ".pdmodel") programs.emplace(path.stem(), path);
    if (suffix == ".pdparams") pickle = path;
  }
  if (problem) fail("{}: can't open it: {}", folder.string(), problem.message());
  const auto is_bare = [&](const auto& entry) {
    return !fs::exists(weights_of(entry.second), problem);
  };
  if (!std::ranges::all_of(programs, is_bare)) {
    std::erase_if(programs, is_bare);
  } else if (!pickle.empty()) {
    refuse_pickle(pickle);
  }
  if (programs.size() == 1) return programs.begin()->second;
  if (programs.empty())
    fail("{}: this is a folder, and has no Paddle model (.json or .pdmodel)", folder.string());
  Names names;
  for (const auto& [stem, path] : programs) names.push_back(path.filename());
  fail("{}: this folder has several models, so name one: {}", folder.string(),
       fmt::join(names, ", "));
}

/// Counts every unsupported op, so that one error reports them all, and collects the variables
/// read.
void survey(const Block& block, std::set<std::string>& read, std::map<std::string, int>& lacking) {
  read.insert(block.results.begin(), block.results.end());
  for (const Operation& op : block.operations) {
    if (!converters().contains(op.type)) ++lacking[op.type];
    for (const Slot& slot : op.operands) read.insert(slot.variables.begin(), slot.variables.end());
    for (const Block& inner : op.blocks) survey(inner, read, lacking);
  }
}

Port port_of(const Description& program, std::string_view role, const std::string& name,
             const std::string& variable) {
  return with_context(fmt::format("{} '{}'", role, name), [&] {
    const auto& [dtype, sizes] = program.type_of(variable);
    if (sizes.size() > kMaxRank) fail("rank {} is past the limit of {}", sizes.size(), kMaxRank);
    Shape shape;
    for (const int64_t size : sizes) {
      if (size > kMaxDim) fail("the size {} is past the limit of {}", size, kMaxDim);
      shape.push_back(size >= 0 ? Dim(size) : Symbol(fmt::format("{}_{}", name, shape.size())));
    }
    return Port{name, {*dtype, shape}};
  });
}

/// All but the weights.
Model read_model(const std::string& name, Format format, std::string_view bytes) {
  return with_context(name, [&] {
    if (bytes.size() > kMaxProgramBytes)
      fail("it has {} bytes, and a program may have {}", bytes.size(), kMaxProgramBytes);
    Model model{name, (format == Format::kJson ? read_json : read_pdmodel)(bytes), format,
                copy_of(bytes_of(bytes))};
    const Description& program = model.program;
    std::map<std::string, int> lacking;
    survey(program.main, model.read, lacking);
    Names counts;
    for (const auto& [type, count] : lacking)
      counts.push_back(fmt::format("{} ({} node{})", type, count, count == 1 ? "" : "s"));
    if (!counts.empty()) fail("unsupported ops: {}", fmt::join(counts, ", "));

    if (program.outputs.empty()) fail("it has no outputs: is it an inference model?");
    std::set<std::string> seen;
    for (const std::string& input : program.inputs) {
      if (!seen.insert(input).second) fail("input '{}' is declared twice", input);
      model.inputs.push_back(port_of(program, "input", input, input));
    }
    for (const auto& [output, variable] : program.outputs) {
      model.outputs.push_back(port_of(program, "output", output, variable));
      model.read.insert(variable);
    }
    return model;
  });
}

void convert(const Model& model, Site& site, const std::vector<Port>& inputs,
             const NamedTensors& fixed_values) {
  Builder& builder = site.builder();
  Context context{model.program, model.read};
  Scope scope(context, site);
  for (const auto& [name, tensor] : model.parameters) {
    expect_unchanged(tensor);
    if (model.read.contains(name)) scope.define(name, {builder.constant(tensor)});
  }
  for (const auto& [name, type] : inputs) scope.define(name, {builder.input(name, type)});
  for (const auto& [name, value] : fixed_values) scope.define(name, {builder.constant(value)});
  scope.run(model.program.main);
  for (const auto& [name, variable] : model.program.outputs)
    builder.output(name, scope.tensor(variable));
  scope.name_values();
}

}  // namespace

bool claims(const fs::path& path) {
  const std::string suffix = suffix_of(path);
  std::error_code ignored;
  return suffix == ".json" || suffix == ".pdmodel" || suffix == ".pdiparams" ||
         suffix == ".pdparams" || fs::is_directory(path, ignored);
}

File::File(Model model) : model_(std::make_shared<const Model>(std::move(model))) {}

File File::open(const fs::path& path) {
  std::error_code ignored;
  const fs::path program = fs::is_directory(path, ignored) ? program_in(path) : path;
  const std::string suffix = suffix_of(program);
  if (suffix == ".pdparams") refuse_pickle(program);
  if (suffix == ".pdiparams")
    fail("{}: these are only weights: give the .json or .pdmodel file beside them", path.string());
  Model model = read_model(program, suffix == ".json" ? Format::kJson : Format::kPdmodel,
                           map_file(program).text());
  if (!model.program.parameters.empty()) {
    model.weights = map_file(weights_of(program));
    model.parameters = with_context(weights_of(program).string(),
                                    [&] { return read_parameters(model.program, model.weights); });
  }
  return File(std::move(model));
}

File File::parse(Format format, std::span<const std::byte> program,
                 std::span<const std::byte> weights) {
  Model model = read_model("Paddle model", format,
                           {reinterpret_cast<const char*>(program.data()), program.size()});
  model.weights = copy_of(weights);
  model.parameters =
      with_context("Paddle weights", [&] { return read_parameters(model.program, model.weights); });
  return File(std::move(model));
}

const std::vector<Port>& File::inputs() const { return model_->inputs; }
const std::vector<Port>& File::outputs() const { return model_->outputs; }

Format File::format() const { return model_->format; }
const MappedFile& File::program() const { return model_->program_bytes; }
const MappedFile& File::weights() const { return model_->weights; }

importing::Imported File::import(const std::vector<Port>& inputs, const NamedTensors* run,
                                 const NamedTensors& fixed_values,
                                 const importing::Assumptions& assumed) const {
  return with_context(model_->name, [&] {
    return importing::convert_for(run, inputs, fixed_values, assumed,
                                  std::bind_front(convert, std::cref(*model_)));
  });
}

}  // namespace cinter::paddle_import
