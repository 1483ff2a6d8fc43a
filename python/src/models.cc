// What runs: `Model`, `Session`, `Scope` and `Plan`.

#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "api/load.h"
#include "base/large_stack.h"
#include "base/memory_budget.h"
#include "cli/html.h"
#include "cli/trial.h"
#include "devices.h"
#include "report/profile_text.h"

namespace cinter::python {
namespace {

std::optional<DeviceObject> object_of(std::shared_ptr<Device> device) {
  return device ? std::optional(DeviceObject{std::move(device)}) : std::nullopt;
}

/// What serves one call at a time.
class Exclusive {
 public:
  explicit Exclusive(std::string_view what) : what_(what) {}

  template <class Body>
  auto use(const Body& body) {
    const Claim claim(in_use_, what_);
    return without_gil(body);
  }

 private:
  std::string_view what_;
  bool in_use_ = false;
};

// ---- Scopes ----

struct ScopeObject : Exclusive {
  Scope scope;
};

void bind_scope(nb::module_& core) {
  using S = ScopeObject&;
  using Name = const std::string&;
  const auto names = [](S s) {
    nb::list all;
    for (Name name : s.scope.names()) all.append(to_str(name));
    return all;
  };
  nb::class_<ScopeObject>(core, "Scope", "A variable for each value of a program.")
      .def(
          "__init__",
          [](ScopeObject* self, const Program& program, const std::optional<DeviceObject>& on) {
            new (self) ScopeObject{Exclusive("scope"), Scope(program, on ? on->device : nullptr)};
          },
          "program"_a, "device"_a = nb::none())
      .def_prop_ro("names", names)
      .def_prop_ro("device", [](S s) { return object_of(s.scope.device()); })
      .def("__len__", [](S s) { return s.scope.size(); })
      .def("__iter__", [names](S s) { return nb::iter(names(s)); })
      .def(
          "type", [](S s, Name name) { return s.scope.type(name); }, "name"_a)
      .def(
          "is_set", [](S s, Name name) { return s.use([&] { return s.scope.is_set(name); }); },
          "name"_a)
      .def("__getitem__",
           [](S s, Name name) { return to_python(s.use([&] { return s.scope.get(name); })); })
      .def("__setitem__", [](S s, Name name, nb::handle array) {
        const Tensor tensor = Queue().tensor(array, Access::kRead, "input", name);
        // The scope hands its tensors out as writable, which this one may not be.
        const bool is_shared = !tensor.device() && !s.scope.device();
        s.use([&] { s.scope.set(name, is_shared ? tensor.clone() : tensor); });
      });
}

// ---- Plans ----

class PlanObject : Exclusive {
 public:
  explicit PlanObject(const Model& model) : Exclusive("plan"), model_(model), plan_(model.plan()) {}

  template <class Body>
  auto use(const Body& body) {
    return Exclusive::use([&] { return body(plan_); });
  }

  void bind(const std::string& name, nb::handle array) {
    const bool is_output = std::ranges::count(model_.outputs(), name, &TensorInfo::name) >
                           std::ranges::count(model_.inputs(), name, &TensorInfo::name);
    const Tensor tensor = Queue().tensor(array, is_output ? Access::kWrite : Access::kWatch,
                                         is_output ? "output" : "input", name);
    use([&](Plan& plan) { plan.bind(name, tensor); });
    (is_output ? targets_ : sources_)[to_str(name)] = array;
  }

  /// `body` is given the plan and the stream.
  template <class Body>
  bool advance(nb::handle stream, const Body& body) {
    const Queue queue(stream, model_.device());
    for (const nb::handle array : sources_.values()) queue.wait_for(array);
    for (const nb::handle array : targets_.values()) queue.wait_for(array);
    return use([&](Plan& plan) { return body(plan, queue.stream()); });
  }

  nb::dict outputs() {
    const NamedTensors tensors = use([](Plan& plan) { return plan.outputs(); });
    nb::dict arrays;
    for (const TensorInfo& output : model_.outputs()) {
      if (const auto found = tensors.find(output.name); found != tensors.end())
        arrays[to_str(output.name)] = to_python(found->second);
    }
    return arrays;
  }

 private:
  Model model_;
  Plan plan_;
  nb::dict sources_;
  nb::dict targets_;
};

void bind_plan(nb::module_& core) {
  nb::class_<Instruction>(core, "Instruction", "One step of a plan.")
      .def_prop_ro("kind",
                   [](const Instruction& step) {
                     constexpr std::array kNames = {"kernel", "custom_call", "copy", "if", "while"};
                     return kNames.at(static_cast<std::size_t>(step.kind));
                   })
      .def_ro("name", &Instruction::name)
      .def_ro("sources", &Instruction::sources)
      .def("__repr__", [](nb::handle step) {
        return nb::str("Instruction(kind={0.kind!r}, name={0.name!r}, sources={0.sources})")
            .format(step);
      });

  using P = PlanObject&;
  nb::class_<PlanObject>(core, "Plan", "A model's runtime form, over buffers that are bound to it.")
      .def_prop_ro(
          "instructions", [](P p) { return p.use([](Plan& x) { return x.instructions(); }); },
          nb::rv_policy::move)
      .def_prop_ro("position", [](P p) { return p.use([](Plan& x) { return x.position(); }); })
      .def_prop_ro("outputs", &PlanObject::outputs,
                   "Those that the present run has written, or else the latest one.")
      .def("__str__", [](P p) { return to_str(p.use([](Plan& x) { return to_string(x); })); })
      .def("bind", &PlanObject::bind, "name"_a, "array"_a,
           "Each run from now on reads this input from the array, or writes this output to it.")
      .def(
          "validate", [](P p) { p.use([](Plan& x) { x.validate(); }); },
          "A dry run: it raises what a run would of the dtypes and shapes, and launches nothing.")
      .def(
          "run",
          [](P p, nb::handle stream) {
            p.advance(stream, [](Plan& x, Stream* on) {
              x.run(on);
              return false;
            });
          },
          "stream"_a = nb::none(), "Runs all the instructions that are left.")
      .def(
          "step",
          [](P p, nb::handle stream) {
            return p.advance(stream, [](Plan& x, Stream* on) { return x.step(on); });
          },
          "stream"_a = nb::none(), "Runs the next instruction, and tells whether any is left.");
}

// ---- Models ----

/// A copy, which no other thread can change while the model runs. Any mapping will do: tokenizers
/// and `numpy.load` give ones that are no dicts.
nb::dict copy_of(nb::handle mapping, std::string_view role) {
  if (!PyDict_Check(mapping.ptr()) && !nb::hasattr(mapping, "keys")) {
    fail("expected a dict of {} names to arrays, got {}", role, type_name_of(mapping));
  }
  nb::dict copy;
  copy.update(mapping);
  return copy;
}

std::string_view name_in(nb::handle key, std::string_view role) {
  Py_ssize_t size = 0;
  const char* name = PyUnicode_AsUTF8AndSize(key.ptr(), &size);
  if (name != nullptr) return {name, static_cast<std::size_t>(size)};
  PyErr_Clear();
  fail("an {}'s name must be text, got {}", role, nb::repr(key).c_str());
}

NamedTensors tensors_of(const nb::dict& arrays, std::string_view role, Access access,
                        const Queue& queue) {
  NamedTensors tensors;
  for (const auto [key, array] : arrays) {
    const std::string_view name = name_in(key, role);
    tensors.emplace(name, queue.tensor(array, access, role, name));
  }
  return tensors;
}

CheckReport check(const Model& model, nb::handle feeds, const std::string& settings,
                  const std::optional<std::filesystem::path>& repro_dir) {
  const NamedTensors inputs = tensors_of(copy_of(feeds, "input"), "input", Access::kRead, Queue());
  return without_gil([&] { return model.check(inputs, settings, repro_dir.value_or("")); });
}

report::Profile profile(const Model& model, nb::handle feeds) {
  NamedTensors inputs = tensors_of(copy_of(feeds, "input"), "input", Access::kRead, Queue());
  return without_gil(
      [&] { return on_large_stack([&] { return cli::Trial(model, inputs).profile(); }); });
}

nb::object html(const Model& model, nb::handle feeds, nb::handle check) {
  const NamedTensors inputs = tensors_of(copy_of(feeds, "input"), "input", Access::kRead, Queue());
  const auto settings = check::parse_settings(nb::str(check).c_str());
  return to_str(without_gil(
      [&] { return on_large_stack([&] { return cli::page_of(model, inputs, settings); }); }));
}

RunLimits limits_of(nb::handle timeout, nb::handle cancel) {
  RunLimits limits;
  if (!cancel.is_none()) limits.cancel = expect<CancelToken>(cancel, "cancel", "a CancelToken");
  if (timeout.is_none()) return limits;
  const auto seconds = expect<double>(timeout, "timeout", "a number of seconds");
  if (std::isnan(seconds)) fail("timeout: expected a number of seconds, got nan");
  const std::chrono::duration<double> span(std::clamp(seconds, 0.0, 1e9));
  limits.deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
  return limits;
}

/// It takes any objects, so that a wrong one gets an error that names its input.
nb::dict run(const Model& model, nb::handle feeds, nb::handle out, nb::handle stream,
             nb::handle timeout, nb::handle cancel) {
  const RunLimits limits = limits_of(timeout, cancel);
  const MemoryBudget budget(memory_limit_of(model));
  const Queue queue(stream, model.device());
  const NamedTensors inputs = tensors_of(copy_of(feeds, "input"), "input", Access::kRead, queue);
  const nb::dict targets = out.is_none() ? nb::dict() : copy_of(out, "output");
  const NamedTensors buffers = tensors_of(targets, "output", Access::kWrite, queue);

  const std::vector<Tensor> tensors =
      without_gil([&] { return model.run(inputs, buffers, queue.stream(), limits); });

  nb::dict outputs;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = model.outputs()[i].name;
    const nb::object key = to_str(name);
    outputs[key] = buffers.contains(name) ? nb::object(targets[key]) : to_python(tensors[i]);
  }
  return outputs;
}

struct SessionObject : Exclusive {
  Model model;
  Session session;

  nb::dict run(nb::handle feeds, nb::handle out, nb::handle timeout, nb::handle cancel) {
    const RunLimits limits = limits_of(timeout, cancel);
    const MemoryBudget budget(memory_limit_of(model));
    const Queue queue;
    const NamedTensors inputs = tensors_of(copy_of(feeds, "input"), "input", Access::kRead, queue);
    const nb::dict targets = out.is_none() ? nb::dict() : copy_of(out, "output");
    const NamedTensors buffers = tensors_of(targets, "output", Access::kWrite, queue);
    const NamedTensors tensors = use([&] { return session.run(inputs, buffers, limits); });
    nb::dict outputs;
    for (const TensorInfo& port : model.outputs()) {
      if (!tensors.contains(port.name)) continue;
      const nb::object key = to_str(port.name);
      outputs[key] =
          buffers.contains(port.name) ? nb::object(targets[key]) : to_python(tensors.at(port.name));
    }
    return outputs;
  }
};

void bind_session(nb::module_& core) {
  using S = SessionObject&;
  nb::class_<SessionObject>(core, "Session",
                            "Runs a model, with some outputs as the next run's inputs.")
      .def("run", &SessionObject::run, "feeds"_a.none(), "out"_a = nb::none(), nb::kw_only(),
           "timeout"_a = nb::none(), "cancel"_a = nb::none(),
           "Gives the outputs that are not state. An input that is state replaces it.")
      .def_prop_ro(
          "state",
          [](S s) {
            nb::dict arrays;
            for (const auto& [name, tensor] : s.use([&] { return s.session.state(); }))
              arrays[to_str(name)] = to_python(tensor);
            return arrays;
          },
          "A copy, by the names of the inputs.")
      .def("reset", [](S s) { s.use([&] { s.session.reset(); }); }, "Forgets the state.");
}

nb::dict texts(const std::map<std::string, std::string>& entries) {
  nb::dict all;
  for (const auto& [key, value] : entries) all[to_str(key)] = to_str(value);
  return all;
}

nb::object explain(const Model& model, nb::handle stage) {
  const auto name = expect<std::string>(stage, "stage", "a str");
  return to_str(without_gil([&] { return model.explain(name); }));
}

void bind_descriptions(nb::module_& core) {
  nb::class_<TensorInfo>(core, "TensorInfo", "An input or an output of a model.")
      .def_prop_ro("name", [](const TensorInfo& port) { return to_str(port.name); })
      .def_prop_ro("dtype", [](const TensorInfo& port) { return to_numpy(port.dtype); })
      .def_prop_ro("shape", [](const TensorInfo& port) { return nb::tuple(nb::cast(port.shape)); })
      .def("__repr__", [](nb::handle port) {
        return nb::str("TensorInfo(name={0.name!r}, dtype={0.dtype}, shape={0.shape})")
            .format(port);
      });

  nb::class_<Stats>(core, "Stats", "What a model's latest run took, and its compilations.")
      .def_ro("kernels", &Stats::kernels)
      .def_ro("arena_bytes", &Stats::arena_bytes)
      .def_ro("scratch_bytes", &Stats::scratch_bytes)
      .def_ro("compilations", &Stats::compilations)
      .def_ro("compile_seconds", &Stats::compile_seconds)
      .def("__repr__", [](const Stats& stats) {
        return fmt::format(
            "Stats(kernels={}, arena_bytes={}, scratch_bytes={}, compilations={}, "
            "compile_seconds={:.3g})",
            stats.kernels, stats.arena_bytes, stats.scratch_bytes, stats.compilations,
            stats.compile_seconds);
      });
}

void bind_model(nb::module_& core) {
  using P = const report::Profile&;
  nb::class_<report::Profile>(core, "Profile", "Where the time of a run goes.")
      .def_prop_ro(
          "kernels",
          [](P p) {
            const std::string text =
                to_json(p)["kernels"].dump(-1, ' ', false, report::Json::error_handler_t::replace);
            return nb::module_::import_("json").attr("loads")(text);
          },
          "A dict for each, the slowest first.")
      .def(
          "chrome_trace", [](P p) { return to_str(to_chrome_trace(p)); },
          "The last run, as JSON that Perfetto opens.")
      .def("__repr__", [](P p) { return to_str(to_string(p)); });

  nb::class_<CancelToken>(core, "CancelToken", "Stops runs from another thread.")
      .def(nb::init())
      .def("cancel", &CancelToken::cancel)
      .def("reset", &CancelToken::reset)
      .def_prop_ro("is_cancelled", &CancelToken::is_cancelled);

  using M = const Model&;
  nb::class_<Model>(core, "Model", "A compiled model. Many threads may run it at once.",
                    nb::is_weak_referenceable(), nb::dynamic_attr())
      .def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("optional_inputs", &Model::optional_inputs, nb::rv_policy::copy)
      .def_prop_ro("declared_outputs", &Model::declared_outputs, nb::rv_policy::copy)
      .def_prop_ro("origin", [](M model) { return texts(model.origin()); })
      .def_prop_ro("metadata", [](M model) { return texts(model.metadata()); })
      .def_prop_ro("stats", &Model::stats)
      .def_prop_ro(
          "program", [](M model) { return without_gil([&] { return model.program(); }); },
          "What was compiled, before any pass.")
      .def_prop_ro(
          "device", [](M model) { return object_of(model.device()); }, "None on the CPU.")
      .def(
          "run", [](M model, ScopeObject& s) { s.use([&] { model.run(s.scope); }); }, "scope"_a,
          "Reads the inputs from `scope`, and sets the outputs there.")
      .def("run", run, "feeds"_a.none(), "out"_a = nb::none(), "stream"_a = nb::none(),
           nb::kw_only(), "timeout"_a = nb::none(), "cancel"_a = nb::none(),
           "Gives the outputs by name, in the model's order. Those in `out` are written there.")
      .def(
          "session",
          [](M model, nb::handle state) {
            const auto names = expect<std::map<std::string, std::string>>(
                state, "state", "a dict of output names to input names");
            return SessionObject{Exclusive("session"), model, model.session(names)};
          },
          "state"_a.none(),
          "Its runs carry each of these outputs over, as the input that is named.")
      .def("check", check, "feeds"_a.none(), "settings"_a = "", nb::kw_only(),
           "repro_dir"_a = nb::none(),
           "Runs each kernel beside its own ops, unfused, and reports every one that differs.")
      .def(
          "release_memory", [](M model) { without_gil([&] { model.release_memory(); }); },
          "Frees the arenas and spare outputs that no run is using.")
      .def(
          "plan", [](M model) { return PlanObject(model); }, "A new one, with nothing bound.")
      .def("profile", profile, "feeds"_a.none(), "Compiles the model again, and times each kernel.")
      .def("html", html, "feeds"_a.none(), nb::kw_only(), "check"_a = false,
           "One offline page with the groups and a profile, and with `check`, what that finds.")
      .def("explain", explain, "stage"_a.none() = "groups",
           "The model at a stage: graph, groups, loops, llvm, asm, c, cuda, opencl, plan or dot.");
}

}  // namespace

void bind_models(nb::module_& core) {
  bind_descriptions(core);
  bind_scope(core);
  bind_plan(core);
  bind_session(core);
  bind_model(core);
}

}  // namespace cinter::python
