#include <array>
#include <exception>
#include <new>
#include <vector>

#include "bindings.h"
#include "cli/cli.h"
#include "conformer/command.h"
#include "driver/own_file.h"
#include "front_end.h"

namespace cinter::python {
namespace {

void raise_as(const std::exception_ptr& thrown, void* type) {
  const auto raise = [&](std::string_view message, Error::Kind kind) {
    constexpr std::array kKinds = {"bad_input", "resources", "internal", "mismatch"};
    const nb::object error = nb::handle(static_cast<PyObject*>(type))(to_str(message));
    error.attr("kind") = kKinds.at(static_cast<std::size_t>(kind));
    PyErr_SetObject(static_cast<PyObject*>(type), error.ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error.what(), error.kind());
  } catch (const std::bad_alloc&) {
    raise("out of memory", Error::Kind::kResources);
  }
}

void bind_error(nb::module_& module) {
  const nb::object type =
      checked(PyErr_NewExceptionWithDoc("cinter.Error",
                                        "Every failure that Cinter reports. Its `kind` is "
                                        "bad_input, resources, internal or mismatch.",
                                        PyExc_RuntimeError, nullptr));
  type.attr("kind") = "bad_input";
  module.attr("Error") = type;
  nb::register_exception_translator(raise_as, type.inc_ref().ptr());
}

/// One that only this extension defines.
nb::module_ add_module(nb::module_& core, const char* name, const char* doc) {
  auto module = nb::borrow<nb::module_>(PyImport_AddModule(fmt::format("cinter.{}", name).c_str()));
  if (!module) throw nb::python_error();
  module.doc() = doc;
  core.attr(name) = module;
  return module;
}

template <int (*Main)(int, const char* const*)>
int run_command(const std::vector<nb::bytes>& arguments) {
  std::vector<const char*> argv;
  argv.reserve(arguments.size());
  for (const nb::bytes& argument : arguments) argv.push_back(argument.c_str());
  return without_gil([&] { return Main(static_cast<int>(argv.size()), argv.data()); });
}

}  // namespace
}  // namespace cinter::python

NB_MODULE(_core, module) {
  using namespace cinter::python;
  // A model that a daemon thread still holds at exit is no leak to report.
  nanobind::set_leak_warnings(false);
  await_native_threads_at_exit();
  import_numpy();
  bind_error(module);
  nb::module_ ops = add_module(module, "ops", "The ops of a program, as functions of its values.");
  nb::module_ te = add_module(module, "te", "Tensor expressions, their schedules and their loops.");
  bind_sizes(module);
  bind_devices(module);
  bind_programs(module, ops);
  bind_values(module, ops);
  bind_ops(ops);
  bind_kernels(te);
  bind_functions(te);
  bind_engine(module);
  bind_registry(module);
  bind_checks(module);
  bind_models(module);
  bind_pickles();
  bind_loading(module);
  bind_weights(module);
  nb::module_ composites = add_module(module, "_composites", "The ops that are not public.");
  bind_composites(composites);
  bind_guest(module);
  // Loading ran the static initialisers of LLVM, which lie all over its code.
  cinter::drop_code_pages();
  module.def("main", run_command<cinter::cli::main>);
  module.def("conformer_main", run_command<conformer::main>);
  module.attr("__version__") = CINTER_VERSION;
}
