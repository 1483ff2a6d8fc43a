// Runs a model inside another framework, PyTorch: on its tensors, and on its OpenMP threads.

#include <bit>

#include "base/dim.h"
#include "base/hash.h"
#include "base/scalar_op.h"
#include "driver/options.h"
#include "front_end.h"
#include "passes/cleanup.h"
#include "passes/precision.h"
#include "runtime/thread_pool.h"
#include "values.h"

namespace cinter::python {
namespace {

using Dense = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Order = std::vector<int>;

Tensor view_of(const Dense& array) {
  return Tensor::view(from_dlpack(array.dtype()),
                      {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                      const_cast<void*>(array.data()));
}

/// A DLPack capsule, whose axis `order[i]` is axis `i` of the tensor.
nb::object capsule_of(const Tensor& tensor, const Order& order) {
  std::vector<std::size_t> shape(order.size());
  std::vector<int64_t> strides(order.size());
  int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    shape.at(order[i]) = tensor.shape().at(i);
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(tensor.shape()[i], 1);
  }
  const nb::capsule owner(new Tensor(tensor),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  return nb::cast(nb::ndarray<>(tensor.data(), shape.size(), shape.data(), owner, strides.data(),
                                to_dlpack(tensor.dtype()), nb::device::cpu::value));
}

/// From the addresses of `GOMP_parallel`, which the runtimes of GCC, LLVM and Intel all have, and
/// of `omp_get_thread_num`.
HostThreads openmp_team(std::uintptr_t parallel, std::uintptr_t thread_number) {
  using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  return [=](int size, const std::function<void(int)>& member) {
    auto body = [&] { member(std::bit_cast<int (*)()>(thread_number)()); };
    std::bit_cast<Parallel*>(parallel)([](void* call) { (*static_cast<decltype(body)*>(call))(); },
                                       &body, size, 0);
  };
}

struct HostedModel {
  Model model;
  std::vector<Order> orders;  ///< For each output.
  HostThreads host;

  [[nodiscard]] nb::list run(const nb::list& capsules) const {
    std::vector<Dense> arrays(capsules.size());
    NamedTensors inputs;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const std::string& name = model.inputs().at(i).name;
      if (!nb::try_cast(capsules[i], arrays[i], /*convert=*/false))
        fail("input '{}' is no dense tensor on the CPU", name);
      inputs.emplace(name, view_of(arrays[i]));
    }
    const std::vector<Tensor> results = without_gil([&] {
      const BorrowedThreads threads(host);
      return model.run(inputs);
    });
    nb::list outputs;
    for (std::size_t i = 0; i < results.size(); ++i)
      outputs.append(capsule_of(results[i], orders.at(i)));
    return outputs;
  }
};

}  // namespace

void bind_guest(nb::module_& core) {
  core.def("_has_layer", [](const Program& program, const std::string& pattern) {
    return passes::has_layer(program, pattern);
  });
  core.def("_has_layers", [](const Program& program, const Options& options) {
    return has_layers(passes::remove_dead_code(program), options);
  });
  core.def("_expect_consistent", expect_consistent);
  core.def(
      "_parameter_at",
      [](const BuilderObject& b, const std::string& name, const Type& type,
         std::uintptr_t address) {
        const Tensor view =
            Tensor::view(type.dtype, evaluate(type.shape, {}), std::bit_cast<void*>(address));
        return Call(b).wrap(b.draft->builder().parameter(name, view));
      },
      "A constant over the host's memory, which must hold these same bytes whenever it is used.");
  core.def("_checksum", [](std::uintptr_t address, std::size_t size) {
    const std::span bytes(std::bit_cast<const std::byte*>(address), size);
    const auto sum = without_gil([&] { return checksum(bytes); });
    return nb::bytes(sum.data(), sizeof sum);
  });
  nb::list functions;
  for (const ScalarOpInfo& row : kScalarOps) {
    if (row.function) functions.append(nb::str(row.name.data(), row.name.size()));
  }
  core.attr("_LIBM_FUNCTIONS") = functions;
  nb::class_<HostedModel>(core, "_Guest")
      .def("__init__",
           [](HostedModel* self, const Model& model, const std::vector<Order>& orders,
              std::uintptr_t parallel, std::uintptr_t thread_number) {
             new (self) HostedModel{model, orders, openmp_team(parallel, thread_number)};
           })
      .def("run", &HostedModel::run,
           "From DLPack capsules to DLPack capsules, in the model's order.");
}

}  // namespace cinter::python
