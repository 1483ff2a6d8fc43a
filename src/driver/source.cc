#include "driver/source.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <strings.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/overloaded.h"
#include "formats/mapped_file.h"
#include "formats/weight_files.h"
#include "graph/rewriter.h"
#include "graph/verify.h"
#include "passes/specialize.h"

namespace cinter {
namespace {

void select_outputs(Program& program, const Options& options) {
  if (options.outputs.empty() && options.keep.empty() && !options.keep_all) return;
  const NameTable table(program);
  const std::vector<std::string> names = program.value_names();
  std::vector<Program::Named> chosen =
      options.outputs.empty() ? program.outputs : std::vector<Program::Named>();
  for (const std::string& name : options.outputs) {
    if (!table.contains(name)) {
      std::vector<std::string> known;
      for (const Program::Named& output : program.outputs) known.push_back(output.name);
      fail("there is no output '{}': the outputs are '{}'", name, fmt::join(known, "', '"));
    }
    if (std::ranges::count(chosen, name, &Program::Named::name) > 0)
      fail("the output '{}' is asked for twice", name);
    chosen.push_back({name, table.at(name)});
  }
  for (const std::string& name : options.keep) {
    if (std::ranges::count(chosen, name, &Program::Named::name) == 0)
      chosen.push_back({name, table.at(name)});
  }
  std::set<ValueId> kept;
  for (const Program::Named& output : chosen) kept.insert(output.value);
  for (ValueId value = 0; options.keep_all && value < std::ssize(names); ++value) {
    const Node* node = program.producer(value);
    if (node && !node->as<op::Constant>() && !kept.contains(value))
      chosen.push_back({names[value], value});
  }
  // The former outputs keep their names, for groups to use.
  program.names.insert(program.names.end(), program.outputs.begin(), program.outputs.end());
  program.outputs = std::move(chosen);
}

/// An op that comes from no node of a model goes by the name of its result.
void name_sources(Program& program) {
  for (const auto* list : {&program.names, &program.outputs}) {
    for (const auto& [name, value] : *list) {
      const int node = program.values[value].node;
      if (node >= 0 && program.nodes[node].source.empty()) program.nodes[node].source = name;
    }
  }
}

/// `inputs`, with the sizes that `options` fixes.
std::vector<Port> specialized(const std::vector<Port>& inputs, const Options& options) {
  Builder builder;
  for (const auto& [name, type] : inputs) builder.input(name, type);
  const Program fixed = passes::specialize(builder.program(), options.dims, options.shapes);
  return fixed.ports(fixed.inputs);
}

Declarations declare(const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
  Declarations declared{describe(inputs), describe(outputs), {}, {}};
  for (const auto& [name, type] : inputs) {
    if (type.rank() == 0) declared.scalars.insert(name);
  }
  return declared;
}

Program (*read_pt2)(const std::filesystem::path&) = nullptr;

/// Paddle's programs are JSON files too, so a checkpoint's would be taken for those.
void refuse_checkpoint(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  std::set<std::string> suffixes;
  std::set<std::string> models;
  for (const fs::path& place : {folder, folder / "onnx"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(place, ignored)) {
      const fs::path suffix = entry.path().extension();
      suffixes.insert(suffix);
      if (suffix == ".onnx" || suffix == ".pt2") models.insert(entry.path());
    }
  }
  if (std::ranges::any_of(suffixes, [](const std::string& x) { return x.starts_with(".pd"); }))
    return;
  if (!models.empty())
    fail("{}: this is a folder, so name its model: {}", folder.string(), fmt::join(models, ", "));
  const bool has_weights = suffixes.contains(".safetensors") || suffixes.contains(".bin");
  if (!has_weights || !fs::exists(folder / "config.json", ignored)) return;
  fail(
      "{}: this is a checkpoint, which has weights and no graph. Load it in PyTorch, and give the "
      "module to cinter.from_torch, or save it with torch.export.save(torch.export.export(module, "
      "inputs), 'model.pt2'). `cinter generate` takes a language model's folder as it is",
      folder.string());
}

}  // namespace

NamedTensors with_scalars(NamedTensors feeds, const Declarations& declared) {
  for (auto& [name, tensor] : feeds) {
    if (tensor.size() == 1 && declared.scalars.contains(name)) tensor = tensor.reshaped({});
  }
  return feeds;
}

Source Source::open(const std::filesystem::path& path) {
  Source source = read(path);
  source.path_ = path;
  return source;
}

Source Source::read(const std::filesystem::path& path) {
  if (strcasecmp(path.extension().c_str(), ".pt2") == 0) {
    if (read_pt2 == nullptr) {
      fail("{}: reading this takes PyTorch: use the Python package, as in `python -m cinter`",
           path.string());
    }
    std::ignore = map_file(path);
    return with_context(path.string(), [&] { return Source(read_pt2(path)); });
  }
  refuse_checkpoint(path);
  if (paddle_import::claims(path)) return Source(paddle_import::File::open(path));
  if (holds_weights(path)) fail("{}: this holds weights, and no model to run", path.string());
  if (path.extension() == ".so") return Source(ExportedLibrary::load(path));
  if (strcasecmp(path.extension().c_str(), ".cir") != 0)
    return Source(onnx_import::File::open(path));
  const MappedFile file = map_file(path);
  return with_context(path.string(), [&] { return Source(parse(file.text())); });
}

void Source::read_pt2_with(Program (*reader)(const std::filesystem::path&)) { read_pt2 = reader; }

Source Source::from_onnx(std::span<const std::byte> bytes) {
  return Source(onnx_import::File::parse(bytes));
}

Source::Source(Program program) : model_(Region()) {
  verify(program);
  name_sources(program);
  model_ = std::make_shared<const Program>(std::move(program));
}

Imported Source::import(const Options& options, const NamedTensors* run,
                        const NamedTensors& fixed_values, const Assumptions& assumed) const {
  const StandardFloatMode mode;
  if (!options.data_dir.empty() && !std::holds_alternative<onnx_import::File>(model_))
    fail("the option 'data_dir' can't take effect: only an ONNX model has external data");
  if (!options.initializers.empty() && !std::holds_alternative<onnx_import::File>(model_))
    fail("the option 'initializers' can't take effect: only an ONNX model has those");
  const Overloaded convert{
      [&](const onnx_import::File& file) {
        return file.import({options.data_dir, options.dims, options.shapes, run, fixed_values,
                            assumed, options.initializers});
      },
      [&](const paddle_import::File& file) {
        return file.import(specialized(file.inputs(), options), run, fixed_values, assumed);
      },
      [&](const Region& program) {
        return Imported{passes::specialize(*program, options.dims, options.shapes)};
      },
      [](const ExportedLibrary& /*library*/) -> Imported {
        fail("an exported library has no program: for this, load the model that it came from");
      }};
  Imported imported = std::visit(convert, model_);
  expect_weights_unchanged(imported.program);
  if (!assumed.probe) select_outputs(imported.program, options);
  if (imported.program.outputs.empty()) fail("the program has no outputs");
  return imported;
}

Program Source::program_with(NamedTensors values, Options options) const {
  if (values.empty()) return program(options);
  values = with_scalars(std::move(values), declarations());
  for (const auto& [name, value] : values) options.shapes[name] = value.shape();
  const Program whole = import(options, nullptr, values).program;
  Builder builder;
  std::vector<Value> arguments;
  for (const Port& input : whole.ports(whole.inputs)) {
    const auto value = values.find(input.name);
    if (value != values.end()) std::ignore = bind_inputs({&input, 1}, {&value->second, 1});
    arguments.push_back(value == values.end() ? builder.input(input.name, input.type)
                                              : builder.constant(value->second));
  }
  for (const Guard& guard : whole.guards) builder.require(guard);
  const std::vector<Value> results = splice(whole, arguments, builder);
  for (const auto& [name, value] : whole.outputs) builder.output(name, results[value]);
  return std::move(builder).build();
}

Declarations Source::declarations() const {
  if (library()) return declare(library()->inputs(), library()->outputs());
  if (const auto* file = std::get_if<onnx_import::File>(&model_)) return file->declarations();
  if (const auto* file = std::get_if<paddle_import::File>(&model_))
    return declare(file->inputs(), file->outputs());
  const Program& program = *std::get<Region>(model_);
  return declare(program.ports(program.inputs), program.ports(program.outputs));
}

std::vector<Port> Source::optional_inputs() const {
  const auto* file = std::get_if<onnx_import::File>(&model_);
  return file ? file->overridable() : std::vector<Port>();
}

}  // namespace cinter
