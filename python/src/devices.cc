#include "devices.h"

#include <bit>
#include <map>
#include <utility>

#include "base/hazards.h"
#include "base/tensor.h"
#include "devices/library.h"
#include "devices/open.h"

namespace cinter::python {
namespace {

constexpr int kCuda = nb::device::cuda::value;

/// Devices are never closed. The GIL guards this.
std::map<const Device*, int>& device_numbers() {
  static std::map<const Device*, int> numbers;
  return numbers;
}

DeviceArray* as_device_array(nb::handle array) {
  return nb::isinstance<DeviceArray>(array) ? nb::inst_ptr<DeviceArray>(array) : nullptr;
}

// ---- DLPack ----

bool is_on_cuda(nb::handle array) {
  return !is_numpy(array) && nb::hasattr(array.type(), "__dlpack_device__") &&
         array.attr("__dlpack_device__")()[0].equal(nb::int_(kCuda));
}

/// The producer makes the `consumer` stream wait for the elements. That is a stream of the array's
/// own device, and PyTorch refuses unless that device is the current one.
nb::object capsule_of(nb::handle array, std::uintptr_t consumer) {
  const nb::object get = array.attr("__dlpack__");
  const int number = nb::cast<int>(array.attr("__dlpack_device__")()[1]);
  nb::object capsule;
  devices::as_current(*open_numbered(fmt::format("cuda:{}", number)), [&] {
    try {
      capsule = get("stream"_a = consumer, "max_version"_a = nb::make_tuple(1, 0));
    } catch (const nb::python_error& error) {
      // By the DLPack standard, a TypeError means an older producer without `max_version`.
      if (!error.matches(PyExc_TypeError)) throw;
      capsule = get("stream"_a = consumer);
    }
  });
  return capsule;
}

template <class... Constraints>
Tensor import_cuda(nb::handle capsule, std::string_view wanted) {
  nb::ndarray<nb::device::cuda, Constraints...> foreign;
  if (!nb::try_cast(capsule, foreign, /*convert=*/false)) fail("DLPack gave no {}", wanted);
  std::vector<int64_t> shape(foreign.shape_ptr(), foreign.shape_ptr() + foreign.ndim());
  int64_t stride = 1;
  for (std::size_t axis = shape.size(); foreign.size() > 0 && axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] != 1 && foreign.stride(axis) != stride)
      fail("a CUDA tensor must be dense and row-major: make it contiguous first");
  }
  const std::shared_ptr<Device> device = open_numbered(fmt::format("cuda:{}", foreign.device_id()));
  // The producer may reuse the memory as soon as we release it, whatever our streams are doing.
  // nanobind takes the GIL to drop it.
  const auto release = [device, bytes = foreign.nbytes(),
                        owner = std::make_shared<decltype(foreign)>(foreign)](void* data) {
    Hazards::of(device)->keep_while_in_use({static_cast<std::byte*>(data), bytes}, owner);
  };
  return {from_dlpack(foreign.dtype()),
          std::move(shape),
          {const_cast<void*>(static_cast<const void*>(foreign.data())), release},
          device};
}

std::pair<int, int> dlpack_device(const DeviceArray& array) {
  const Device* device = array.tensor.device().get();
  const bool is_cuda = device->info().dialect == DeviceInfo::Dialect::kCuda;
  return {is_cuda ? kCuda : nb::device::opencl::value, device_numbers().at(device)};
}

/// Every consumer takes a capsule without a version, so `max_version` needs no answer.
nb::object export_cuda(const DeviceArray& array, std::optional<std::intptr_t> stream,
                       std::optional<std::pair<int, int>> /*max_version*/,
                       std::optional<std::pair<int, int>> dl_device, std::optional<bool> copy) {
  const std::pair<int, int> place = dlpack_device(array);
  if (place.first != kCuda || dl_device.value_or(place) != place || copy.value_or(false))
    throw nb::buffer_error("a DeviceArray is only shared on its own CUDA device: use numpy()");
  const Tensor& tensor = array.tensor;
  const std::shared_ptr<Device>& device = tensor.device();
  struct Loan {
    Tensor tensor;
    std::shared_ptr<void> borrower;
  };
  const auto lend = [&] {
    const std::intptr_t handle = stream == -1 ? 1 : stream.value_or(1);
    const std::unique_ptr<Stream> consumer = device->adopt_stream(std::bit_cast<void*>(handle));
    if (stream != -1)
      Hazards::of(device)->await(*consumer, {bytes_of(tensor), Hazards::Access::kRead});
    consumer->expose(tensor.data());
    return new Loan{tensor, Hazards::lend(device, bytes_of(tensor))};
  };
  const nb::capsule owner(without_gil(lend),
                          [](void* kept) noexcept { delete static_cast<Loan*>(kept); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<>(tensor.data(), shape.size(), shape.data(), owner, nullptr,
                                to_dlpack(tensor.dtype()), kCuda, place.second));
}

// ---- Classes ----

Tensor on_host(const DeviceArray& array) {
  return without_gil([array] { return array.tensor.to(nullptr); });
}

void assign(const DeviceArray& array, nb::handle source) {
  const Tensor& to = array.tensor;
  const Tensor given = Queue().tensor(source, Access::kRead);
  if (given.dtype() != to.dtype() || given.shape() != to.shape()) {
    fail("expected {}, got {}", describe(to.dtype(), to.shape()),
         describe(given.dtype(), given.shape()));
  }
  if (to.size() == 0) return;
  without_gil([&] {
    const Tensor from = given.device() == to.device() ? given : given.to(nullptr);
    const std::unique_ptr<Stream> stream = to.device()->new_stream();
    const std::shared_ptr<Hazards> hazards = Hazards::of(to.device());
    if (from.device()) hazards->await(*stream, {bytes_of(from), Hazards::Access::kRead});
    hazards->await(*stream, {bytes_of(to), Hazards::Access::kWrite});
    stream->copy(to.data(), from.data(), to.bytes(),
                 from.device() ? CopyDirection::kOnDevice : CopyDirection::kToDevice);
    stream->synchronize();
  });
}

void bind_array(nb::module_& core) {
  using A = const DeviceArray&;
  nb::class_<DeviceArray>(core, "DeviceArray", "A dense row-major array on a device.")
      .def_prop_ro("shape", [](A a) { return as_tuple(a.tensor.shape()); })
      .def_prop_ro("dtype", [](A a) { return a.tensor.dtype(); })
      .def_prop_ro("device", [](A a) { return DeviceObject{a.tensor.device()}; })
      .def(
          "numpy", [](A a) { return to_numpy(on_host(a)); },
          "A copy in host memory, once the elements are written.")
      .def_prop_ro("_address", [](A a) { return std::bit_cast<std::uintptr_t>(a.tensor.data()); })
      .def("_assign", assign, "source"_a)
      .def("__dlpack_device__", dlpack_device)
      .def("__dlpack__", export_cuda, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__str__", [](A a) { return to_str(summarize(on_host(a))); })
      .def("__repr__", [](A a) {
        return to_str(fmt::format("<DeviceArray {} on {}>",
                                  describe(a.tensor.dtype(), a.tensor.shape()),
                                  a.tensor.device()->info().name));
      });
}

using D = const DeviceObject&;

DeviceArray put(D d, nb::handle array) {
  const Tensor tensor = Queue().tensor(array, Access::kRead);
  return {without_gil([&] { return tensor.to(d.device); })};
}

DeviceArray empty(D d, const std::vector<int64_t>& shape, DType dtype) {
  const int64_t bytes = checked_size(dtype, shape) * size_of(dtype);
  return {Tensor(dtype, shape, d.device->allocate(bytes), d.device)};
}

/// An array over the caller's memory on a CUDA device, which it does not keep alive.
DeviceArray borrow(D d, std::uintptr_t address, const std::vector<int64_t>& shape, DType dtype) {
  const std::shared_ptr<void> unowned(std::bit_cast<void*>(address), [](void* /*data*/) {});
  return {Tensor(dtype, shape, unowned, d.device)};
}

}  // namespace

std::shared_ptr<Device> open_numbered(const std::string& name) {
  std::shared_ptr<Device> device = without_gil([&] { return open_device(name); });
  const std::size_t colon = name.find(':');
  device_numbers()[device.get()] =
      colon == std::string::npos ? 0 : std::stoi(name.substr(colon + 1));
  return device;
}

Queue::Queue(nb::handle stream, const std::shared_ptr<Device>& device) {
  if (stream.is_none()) return;
  if (!device) fail("a stream is for a model on a device, and this one is on the CPU");
  if (nb::isinstance<StreamObject>(stream)) {
    auto& ours = nb::cast<StreamObject&>(stream);
    if (ours.device != device) fail("the stream belongs to another device than the model");
    claim_.emplace(ours.in_use, "stream");
    stream_ = ours.stream;
    return;
  }
  const auto handle =
      expect<std::uintptr_t>(stream, "stream", "a Stream or a CUDA stream's handle");
  stream_ = device->adopt_stream(std::bit_cast<void*>(handle));
  // To DLPack, CUDA's 0 is ambiguous.
  if (handle != 0) consumer_ = handle;
}

Tensor Queue::tensor(nb::handle array, Access access) const {
  if (const DeviceArray* ours = as_device_array(array)) return ours->tensor;
  if (!is_on_cuda(array)) return host_tensor(array, access);
  const nb::object capsule = capsule_of(array, consumer_);
  return access == Access::kWrite ? import_cuda(capsule, "writable CUDA tensor")
                                  : import_cuda<nb::ro>(capsule, "CUDA tensor");
}

Tensor Queue::tensor(nb::handle array, Access access, std::string_view role,
                     std::string_view name) const try {
  return tensor(array, access);
} catch (const Error& error) {
  throw Error(fmt::format("{} '{}': {}", role, name, error.what()), error.kind());
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw;
  throw Error(fmt::format("{} '{}': {}", role, name, nb::str(error.value()).c_str()),
              error.matches(PyExc_MemoryError) ? Error::Kind::kResources : Error::Kind::kBadInput);
}

void Queue::wait_for(nb::handle array) const {
  if (!as_device_array(array) && is_on_cuda(array)) capsule_of(array, consumer_);
}

nb::object to_python(const Tensor& tensor) {
  return tensor.device() ? nb::cast(DeviceArray{tensor}) : to_numpy(tensor);
}

void bind_devices(nb::module_& core) {
  const nb::module_ os = nb::module_::import_("os");
  // Relative entries would let the working folder supply a driver's library.
  for (const nb::handle folder : nb::module_::import_("sys").attr("path")) {
    const nb::bytes path(os.attr("fsencode")(folder));
    if (*path.c_str() == '/') devices::Library::search_packages_in(path.c_str());
  }
  nb::class_<StreamObject>(core, "Stream", "Work that a device does in order.")
      .def("synchronize", [](StreamObject& s) {
        const Claim claim(s.in_use, "stream");
        without_gil([&] {
          s.stream->synchronize();
          Hazards::of(s.device)->retire();
          Outcome::deliver_unread();
        });
      });
  nb::class_<DeviceObject>(core, "Device", "An accelerator.")
      .def_prop_ro("name", [](D d) { return to_str(d.device->info().name); })
      .def("new_stream", [](D d) { return StreamObject{d.device, d.device->new_stream()}; })
      .def("put", put, "array"_a, "The array on this device: a copy, unless it lies there.")
      .def("empty", empty, "shape"_a, "dtype"_a = "f32", "An array whose elements are unset.")
      .def("_borrow", borrow, "address"_a, "shape"_a, "dtype"_a)
      .def(
          "__eq__", [](D a, D b) { return a.device == b.device; }, nb::is_operator())
      .def("__hash__", [](D d) { return std::hash<Device*>()(d.device.get()); })
      .def("__repr__", [](D d) { return to_str("<Device " + d.device->info().name + ">"); });
  bind_array(core);
  core.def(
      "open_device", [](const std::string& name) { return DeviceObject{open_numbered(name)}; },
      "name"_a, "'cuda' or 'opencl', which a number may follow, as in 'cuda:1'.");
}

}  // namespace cinter::python
