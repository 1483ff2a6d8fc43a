// Pickles the records that describe a model and its check, each as the tuple of its members.

#include <filesystem>
#include <tuple>

#include "bindings.h"

namespace cinter::python {
namespace {

template <class T>
auto members(T& x) {
  using Record = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Record, TensorInfo>) {
    return std::tie(x.name, x.dtype, x.shape);
  } else if constexpr (std::is_same_v<Record, Stats>) {
    return std::tie(x.kernels, x.arena_bytes, x.scratch_bytes, x.compilations, x.compile_seconds);
  } else if constexpr (std::is_same_v<Record, CheckFailure>) {
    return std::tie(x.kind, x.group, x.pass, x.nodes, x.output, x.compared, x.differing, x.offset,
                    x.index, x.actual, x.expected, x.worst_error, x.message, x.reproducer);
  } else if constexpr (std::is_same_v<Record, CheckedGroup>) {
    return std::tie(x.id, x.kernel, x.nodes, x.verdict);
  } else if constexpr (std::is_same_v<Record, Distribution>) {
    return std::tie(x.least, x.p1, x.p10, x.median, x.p90, x.p99, x.greatest, x.mean);
  } else if constexpr (std::is_same_v<Record, PrecisionLoss>) {
    return std::tie(x.name, x.rms, x.worst, x.rows, x.row_error, x.row_cosine);
  } else {
    return std::tie(x.target, x.groups, x.failures, x.layers, x.outputs, x.precision,
                    x.first_overflow);
  }
}

using Size = std::variant<std::int64_t, std::string>;

/// Text goes as bytes, since a model's names need not be UTF-8.
template <class T>
nb::object save(const T& x) {
  nb::list items;
  if constexpr (std::is_arithmetic_v<T>) {
    return nb::cast(x);
  } else if constexpr (std::is_enum_v<T>) {
    return nb::cast(static_cast<int>(x));
  } else if constexpr (std::is_convertible_v<T, std::string>) {
    const std::string& text = x;
    return nb::bytes(text.data(), text.size());
  } else if constexpr (std::is_same_v<T, Size>) {
    return std::visit([](const auto& held) { return save(held); }, x);
  } else if constexpr (std::ranges::range<T>) {
    for (const auto& item : x) items.append(save(item));
    return items;
  } else {
    std::apply([&](const auto&... member) { (items.append(save(member)), ...); }, members(x));
    return items;
  }
}

template <class T>
T restore(nb::handle state) {
  T x{};
  if constexpr (std::is_arithmetic_v<T>) {
    x = nb::cast<T>(state);
  } else if constexpr (std::is_enum_v<T>) {
    x = static_cast<T>(nb::cast<int>(state));
  } else if constexpr (std::is_convertible_v<T, std::string>) {
    const auto bytes = nb::cast<nb::bytes>(state);
    x = std::string(bytes.c_str(), bytes.size());
  } else if constexpr (std::is_same_v<T, Size>) {
    x = nb::isinstance<nb::bytes>(state) ? Size(restore<std::string>(state))
                                         : Size(restore<std::int64_t>(state));
  } else if constexpr (std::ranges::range<T>) {
    for (const nb::handle item : state) x.push_back(restore<typename T::value_type>(item));
  } else {
    int next = 0;
    std::apply([&]<class... M>(M&... member) { ((member = restore<M>(state[next++])), ...); },
               members(x));
  }
  return x;
}

template <class T>
void make_picklable() {
  nb::borrow<nb::class_<T>>(nb::type<T>())
      .def("__getstate__", save<T>)
      .def("__setstate__", [](T& self, nb::handle state) { new (&self) T(restore<T>(state)); });
}

}  // namespace

void bind_pickles() {
  make_picklable<TensorInfo>();
  make_picklable<Stats>();
  make_picklable<CheckFailure>();
  make_picklable<CheckedGroup>();
  make_picklable<PrecisionLoss>();
  make_picklable<CheckReport>();
}

}  // namespace cinter::python
