// What `Model.check` gives, and tensors as text.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "check/wording.h"
#include "devices.h"

namespace cinter::python {
namespace {

nb::list as_strs(const std::vector<std::string>& texts) {
  nb::list all;
  for (const std::string& text : texts) all.append(to_str(text));
  return all;
}

template <class T>
std::optional<T> unless_empty(const T& x) {
  return x.empty() ? std::nullopt : std::optional(x);
}

std::map<std::string, double> as_dict(const Distribution& x) {
  return {{"least", x.least}, {"p1", x.p1},   {"p10", x.p10},           {"median", x.median},
          {"p90", x.p90},     {"p99", x.p99}, {"greatest", x.greatest}, {"mean", x.mean}};
}

void bind_failure(nb::module_& core) {
  using F = const CheckFailure&;
  nb::class_<CheckFailure>(core, "CheckFailure", "A wrong result, and what is to blame for it.")
      .def_prop_ro("kind", [](F f) { return to_str(check::name_of(f.kind)); })
      .def_prop_ro("group", [](F f) { return f.group < 0 ? std::nullopt : std::optional(f.group); })
      .def_prop_ro("pass_name", [](F f) { return unless_empty(f.pass); })
      .def_prop_ro("nodes", [](F f) { return as_strs(f.nodes); })
      .def_prop_ro("output", [](F f) { return to_str(f.output); })
      .def_ro("compared", &CheckFailure::compared)
      .def_ro("differing", &CheckFailure::differing)
      .def_ro("offset", &CheckFailure::offset)
      .def_prop_ro("index", [](F f) { return as_tuple(f.index); })
      .def_ro("actual", &CheckFailure::actual)
      .def_ro("expected", &CheckFailure::expected)
      .def_ro("worst_error", &CheckFailure::worst_error)
      .def_prop_ro("message", [](F f) { return to_str(f.message); })
      .def_prop_ro("reproducer", [](F f) { return unless_empty(f.reproducer); })
      .def("__repr__", [](F f) { return to_str(f.message); });
}

}  // namespace

void bind_checks(nb::module_& core) {
  bind_failure(core);
  using G = const CheckedGroup&;
  nb::class_<CheckedGroup>(core, "CheckedGroup", "One kernel launch or custom call.")
      .def_ro("id", &CheckedGroup::id)
      .def_prop_ro("kernel", [](G g) { return to_str(g.kernel); })
      .def_prop_ro("nodes", [](G g) { return as_strs(g.nodes); })
      .def_prop_ro("verdict", [](G g) { return to_str(check::name_of(g.verdict)); })
      .def("__repr__", [](nb::handle group) {
        return nb::str("CheckedGroup(id={0.id}, kernel={0.kernel!r}, verdict={0.verdict!r})")
            .format(group);
      });

  nb::class_<PrecisionLoss>(core, "PrecisionLoss", "What a lower precision costs in one place.")
      .def_prop_ro("name", [](const PrecisionLoss& e) { return to_str(e.name); })
      .def_ro("rms", &PrecisionLoss::rms)
      .def_ro("worst", &PrecisionLoss::worst)
      .def_ro("rows", &PrecisionLoss::rows)
      .def_prop_ro("row_error", [](const PrecisionLoss& e) { return as_dict(e.row_error); })
      .def_prop_ro("row_cosine", [](const PrecisionLoss& e) { return as_dict(e.row_cosine); })
      .def("__repr__", [](nb::handle error) {
        return nb::str("PrecisionLoss(name={0.name!r}, rms={0.rms:.3g}, worst={0.worst:.3g})")
            .format(error);
      });

  using R = const CheckReport&;
  nb::class_<CheckReport>(core, "CheckReport", "What a check found.")
      .def_prop_ro("ok", &CheckReport::ok)
      .def_prop_ro("target", [](R r) { return to_str(r.target); })
      .def_prop_ro(
          "groups", [](R r) { return r.groups; }, nb::rv_policy::move)
      .def_prop_ro(
          "failures", [](R r) { return r.failures; }, nb::rv_policy::move)
      .def_prop_ro(
          "layers", [](R r) { return r.layers; }, nb::rv_policy::move)
      .def_prop_ro(
          "outputs", [](R r) { return r.outputs; }, nb::rv_policy::move)
      .def_ro("precision", &CheckReport::precision)
      .def_prop_ro("first_overflow",
                   [](R r) {
                     return r.first_overflow.empty() ? nb::none()
                                                     : nb::object(to_str(r.first_overflow));
                   })
      .def("__bool__", &CheckReport::ok)
      .def("__repr__", [](R r) {
        const std::string text = to_string(r);
        return to_str(std::string_view(text).substr(0, text.size() - 1));
      });

  const auto describe = [](nb::handle array, bool full) {
    const Tensor tensor = Queue().tensor(array, Access::kRead);
    return to_str(without_gil([&] { return full ? to_string(tensor) : summarize(tensor); }));
  };
  core.def(
      "summarize", describe, "array"_a, nb::kw_only(), "full"_a = false,
      "The dtype, shape, sum, mean, range, NaNs and ends of an array on any device, or all of it.");
}

}  // namespace cinter::python
