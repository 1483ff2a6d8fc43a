// The options, and the functions that take them. `cinter/_load.py` gives these their keywords.

#include <filesystem>
#include <span>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "api/load.h"
#include "base/large_stack.h"
#include "devices.h"
#include "driver/code_cache.h"
#include "driver/own_file.h"
#include "driver/pipeline.h"
#include "driver/snapshot.h"
#include "host/entropy.h"
#include "provider/provider.h"
#include "runtime/thread_pool.h"

namespace cinter::python {
namespace {

using Names = std::vector<std::string>;

/// A Python function from a `T` to a `T`, which the compiler may keep for a later compilation.
template <class T>
std::function<T(const T&)> as_pass(nb::handle function, const char* expected) {
  return [shared = share(function), expected](const T& given) {
    return with_gil([&] {
      const nb::object result = nb::handle(shared.get())(T(given));
      return expect<T>(result, "the result of a pass", expected);
    });
  };
}

void set_passes(Options& options,
                const std::vector<std::tuple<std::string, nb::callable, std::string>>& passes) {
  for (const auto& [name, run, after] : passes)
    options.passes.push_back({name, as_pass<Program>(run, "a Program"), after});
}

void set_loop_passes(Options& options, const std::vector<std::tuple<Names, nb::callable>>& passes) {
  for (const auto& [nodes, run] : passes)
    options.loop_passes.push_back({nodes, as_pass<loop::Function>(run, "a te.Function")});
}

void set_dump(Options& options, const nb::callable& dump) {
  options.dump = [shared = share(dump)](std::string_view pass, const Program& program) {
    with_gil([&] { nb::handle(shared.get())(to_str(pass), Program(program)); });
  };
}

template <class Compile>
Model compiled(const Options& options, const Compile& compile) {
  Model model = without_gil(compile);
  if (model.device()) open_numbered(options.target);
  return model;
}

NamedTensors tensors_of(const std::map<std::string, nb::handle>& arrays) {
  NamedTensors tensors;
  for (const auto& [name, array] : arrays)
    tensors[name] = with_context(name, [&] { return host_tensor(array, Access::kRead); });
  return tensors;
}

template <class From>
void export_from(const From& from, const std::filesystem::path& library, const std::string& cpu,
                 const std::string& prefix, const std::map<std::string, nb::handle>& values,
                 const Options& options) {
  const ExportOptions how{cpu, prefix, tensors_of(values)};
  without_gil([&] { export_library(from, library, how, options); });
}

Program read_pt2(const std::filesystem::path& path) {
  return with_gil([&] {
    return nb::cast<Program>(nb::module_::import_("cinter._from_torch").attr("read_pt2")(path));
  });
}

void bind_packing(nb::module_& core) {
  core.def("pack", [](const Model& model) {
    const PackedSource packed = without_gil([&] { return pack(model); });
    nb::dict parts;
    for (const auto& [name, tensor] : packed.parts) parts[to_str(name)] = to_numpy(tensor);
    return nb::make_tuple(packed.format, parts);
  });
  core.def("unpack", [](const std::string& format, const std::map<std::string, nb::handle>& parts,
                        const Options& options) {
    const PackedSource packed{format, tensors_of(parts)};
    const Clock::time_point start = Clock::now();
    return compiled(options, [&] { return load(Source::unpack(packed), options, start); });
  });
}

void bind_snapshots(nb::module_& core) {
  using Path = const std::filesystem::path&;
  core.def("cache_folder", cache_folder);
  core.def("expect_precision", [](const Options& options) { std::ignore = precision_of(options); });
  core.def("build_id", [] { return nb::bytes(build_id().data(), build_id().size()); });
  core.def("save_snapshot", [](const Program& program, const Options& options, Path folder) {
    without_gil([&] { on_large_stack([&] { save_snapshot(program, options, folder); }); });
  });
  core.def("load_snapshot", [](Path folder, const Options& options) {
    return compiled(options, [&] {
      return compile(on_large_stack([&] { return open_snapshot(folder); }), options);
    });
  });
}

}  // namespace

void bind_loading(nb::module_& core) {
  nb::class_<Options>(core, "Options")
      .def(nb::init())
      .def_rw("target", &Options::target)
      .def_rw("threads", &Options::threads)
      .def_rw("precision", &Options::precision)
      .def_rw("keep_f32", &Options::keep_f32)
      .def_rw("verbose", &Options::verbose)
      .def_rw("tf32", &Options::tf32)
      .def_rw("check", &Options::check)
      .def_rw("dims", &Options::dims)
      .def_rw("shapes", &Options::shapes)
      .def_rw("likely_shapes", &Options::likely_shapes)
      .def_rw("outputs", &Options::outputs)
      .def_rw("keep", &Options::keep)
      .def_rw("keep_all", &Options::keep_all)
      .def_rw("data_dir", &Options::data_dir)
      .def_rw("fuse", &Options::fuse)
      .def_rw("tuning", &Options::tuning)
      .def_rw("cache", &Options::cache)
      .def_rw("memory_limit", &Options::memory_limit)
      .def_rw("groups", &Options::groups)
      .def_prop_rw("skip", nullptr,
                   [](Options& o, const Names& names) { o.skip = {names.begin(), names.end()}; })
      .def_prop_rw("initializers", nullptr,
                   [](Options& o, const std::map<std::string, nb::handle>& arrays) {
                     for (const auto& [name, x] : tensors_of(arrays))
                       o.initializers[name] = x.clone();
                   })
      .def_prop_rw("passes", nullptr, set_passes)
      .def_prop_rw("loop_passes", nullptr, set_loop_passes)
      .def_prop_rw("dump", nullptr, set_dump);

  using Path = const std::filesystem::path&;
  using O = const Options&;
  // The conversion alone, so that no TypeError of a callback's is taken for that of a bad path.
  core.def("as_path", [](Path path) { return path; });
  core.def("load_file", [](Path path, O o) { return compiled(o, [&] { return load(path, o); }); });
  core.def("load_bytes", [](const nb::bytes& onnx, O o) {
    const std::span bytes(static_cast<const std::byte*>(onnx.data()), onnx.size());
    return compiled(o, [&] { return load(bytes, o); });
  });
  core.def("compile",
           [](const Program& p, O o) { return compiled(o, [&] { return compile(p, o); }); });
  core.def("read", [](Path path, O o) { return without_gil([&] { return read(path, o); }); });
  core.def("declared_inputs", [](Path path) {
    return without_gil(
        [&] { return on_large_stack([&] { return Source::open(path).declarations().inputs; }); });
  });
  core.def("explain", [](const Program& program, const std::string& stage, O o) {
    return to_str(without_gil([&] { return explain(program, stage, o); }));
  });
  core.def("export_file", export_from<std::filesystem::path>);
  core.def("export_model", export_from<Model>);
  core.def("export_program", export_from<Program>);
  core.def("question_marks", [](const Model& model) {
    nb::set marks;
    for (const auto& [port, axis] : declarations_of(model).question_marks)
      marks.add(nb::make_tuple(to_str(port), axis));
    return marks;
  });
  core.def("with_outputs", [](const Model& model, const Names& outputs) {
    return without_gil([&] { return with_outputs(model, outputs); });
  });
  core.def("is_library", is_library);
  core.def("seed_entropy", seed_entropy);
#if CINTER_PROVIDER
  core.def("take_provider_report", [] { return to_str(provider::take_report()); });
  core.def("thread_count", thread_count);
#endif
  Source::read_pt2_with(read_pt2);
  bind_packing(core);
  bind_snapshots(core);
  core.def("pass_names", pass_names, "The graph passes, in the order in which they first run.");
}

}  // namespace cinter::python
