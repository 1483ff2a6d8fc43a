#include "driver/exported_library.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <utility>

#include <dlfcn.h>
#include <elf.h>

#include "base/error.h"
#include "base/memory_budget.h"
#include "base/tensor.h"
#include "base/watch.h"
#include "cinter/builder.h"
#include "driver/native.h"
#include "driver/options.h"
#include "driver/runner.h"
#include "driver/source.h"
#include "standalone/types.h"

namespace cinter {
namespace {

namespace fs = std::filesystem;

constexpr int32_t kApiVersion = 1;
constexpr std::string_view kPrefixSymbol = "cinter_library_prefix";

/// The system's loader would run another library's code, and crash on one that is cut short.
void expect_ours(const MappedFile& file) {
  Elf64_Ehdr header{};
  constexpr std::size_t kSymbolsWithin = 64 << 10;
  if (!file.text().starts_with(ELFMAG) || file.bytes().size() < sizeof header ||
      file.text().substr(0, kSymbolsWithin).find(kPrefixSymbol) == std::string_view::npos)
    fail("this is not a library that Cinter exported");
  std::memcpy(&header, file.data.get(), sizeof header);
  if (header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize > file.bytes().size())
    fail("the library is truncated");
  if (header.e_machine == EM_AARCH64 && !native::host_target().is_arm())
    fail("the library is for AArch64, and this CPU can't run it");
}

/// `dlopen` returns the library that it already loaded under a path, even if the file has changed.
/// So each call spells the path differently, by encoding a counter in binary as "/." and "//.".
std::string fresh_spelling_of(const fs::path& path) {
  static std::atomic<std::uint64_t> spellings = 0;
  std::string text = path.parent_path();
  for (std::uint64_t count = ++spellings; count != 0; count /= 2)
    text += count % 2 == 0 ? "/." : "//.";
  return text + '/' + path.filename().string();
}

CinterTensor as_c(const Tensor& tensor) {
  CinterTensor c{tensor.data(), tensor.bytes(), tensor.rank(), {}};
  std::copy_n(tensor.shape().begin(), std::min(tensor.rank(), kMaxRank), c.shape);
  return c;
}

class LibraryRunner : public Runner {
 public:
  LibraryRunner(const ExportedLibrary& library, const Options& options)
      : Runner(library.inputs(), library.outputs()),
        library_(library),
        memory_limit_(options.memory_limit),
        output_shapes_(library.function<Call>("output_shapes")),
        run_(library.function<Call>("run")),
        run_watched_(
            reinterpret_cast<WatchedCall*>(library.optional_symbol("cinter_library_run"))) {
    void* model = nullptr;
    check(library.function<int32_t(int32_t, int64_t, void**)>("create")(
        options.threads, options.memory_limit, &model));
    model_ = {model, library.function<void(void*)>("destroy")};
  }

  Usage run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
            Stream* stream) const override {
    if (stream != nullptr) fail("an exported library takes no stream");
    // For the dtypes, which the library can't see.
    std::ignore = bind_inputs(this->inputs(), inputs);
    std::vector<CinterTensor> in;
    for (const Tensor& input : inputs) in.push_back(as_c(input));
    std::vector<CinterTensor> out(outputs.size());
    check(output_shapes_(model_.get(), in.data(), out.data()));

    recycler_->age();
    std::vector<std::shared_ptr<void>> blocks(out.size());
    int32_t status = CINTER_TOO_SMALL;
    while (status == CINTER_TOO_SMALL) {
      checkpoint();
      const MemoryBudget budget(memory_limit_, MemoryBudget::balance());
      for (std::size_t i = 0; i < out.size(); ++i) blocks[i] = make_room(i, outputs[i], out[i]);
      status = call(in.data(), out.data());
    }
    check(status);
    checkpoint();
    for (std::size_t i = 0; i < out.size(); ++i) {
      const auto& [name, type] = this->outputs()[i];
      if (outputs[i].data() == nullptr) outputs[i] = {type.dtype, shape_of(out[i]), blocks[i]};
      expect_output_buffer(name, type.dtype, shape_of(out[i]), outputs[i]);
    }
    return {};
  }

  [[nodiscard]] Usage expected_usage() const override { return {}; }
  void release_memory() const override { recycler_->clear(); }
  [[nodiscard]] std::string explain(std::string_view /*stage*/) const override { refuse(); }
  [[nodiscard]] const Executable& executable() const override { refuse(); }

 private:
  using Call = int32_t(const void*, const CinterTensor*, CinterTensor*);
  using WatchedCall = int32_t(const void*, const CinterTensor*, CinterTensor*, int32_t (*)(void*),
                              void*);

  /// The library has a runtime of its own, whose checkpoints call back to ours.
  int32_t call(const CinterTensor* in, CinterTensor* out) const {
    if (run_watched_ == nullptr) return run_(model_.get(), in, out);
    const auto should_stop = [](void* interruption) -> int32_t {
      try {
        checkpoint();
        return 0;
      } catch (...) {
        *static_cast<std::exception_ptr*>(interruption) = std::current_exception();
        return 1;
      }
    };
    std::exception_ptr interruption;
    const int32_t status = run_watched_(model_.get(), in, out, should_stop, &interruption);
    if (interruption) std::rethrow_exception(interruption);
    return status;
  }

  [[noreturn]] static void refuse() {
    fail("an exported library only runs: for this, load the model that it came from");
  }

  static std::vector<int64_t> shape_of(const CinterTensor& c) {
    return {c.shape, c.shape + c.rank};
  }

  /// Gives `c` the caller's `buffer`, or else a new block. Where data decides the size, it guesses.
  std::shared_ptr<void> make_room(std::size_t output, const Tensor& buffer, CinterTensor& c) const {
    const auto& [name, type] = outputs()[output];
    const std::vector<int64_t> shape = shape_of(c);
    const bool is_known = std::ranges::count(shape, kUnknownSize) == 0;
    if (buffer.data() != nullptr) {
      if (is_known) expect_output_buffer(name, type.dtype, shape, buffer);
      c = as_c(buffer);
      return nullptr;
    }
    constexpr int64_t kGuess = 64 << 10;
    c.bytes = is_known ? checked_bytes(type.dtype, shape) : kGuess;
    if (is_known) MemoryBudget::charge(c.bytes);
    std::shared_ptr<void> block = recycler_->allocate(c.bytes);
    c.data = block.get();
    return block;
  }

  void check(int32_t status) const {
    if (status == CINTER_OK) return;
    throw Error(library_.function<const char*()>("last_error")(),
                static_cast<Error::Kind>(status - CINTER_BAD_INPUT));
  }

  ExportedLibrary library_;
  int64_t memory_limit_;
  Call* output_shapes_;
  Call* run_;
  WatchedCall* run_watched_;
  std::shared_ptr<Recycler> recycler_ = std::make_shared<Recycler>(2 * outputs().size(), nullptr);
  std::shared_ptr<void> model_;
};

}  // namespace

ExportedLibrary::ExportedLibrary(const MappedFile& bytes) {
  expect_ours(bytes);
  const UnnamedFile copy(bytes.bytes());
  bytes.expect_unchanged();
  file_ = map_file(copy.path());
  const std::string spelling = fresh_spelling_of(copy.path());
  void* handle = dlopen(spelling.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    std::string_view reason = dlerror();
    if (reason.starts_with(spelling + ": ")) reason.remove_prefix(spelling.size() + 2);
    fail("can't load it: {}", reason);
  }
  handle_ = {handle, dlclose};
  prefix_ = static_cast<const char*>(symbol(std::string(kPrefixSymbol)));
  if (const int32_t version = function<int32_t()>("api_version")(); version > kApiVersion)
    fail("its interface is of version {}, and this Cinter knows up to {}", version, kApiVersion);
}

ExportedLibrary ExportedLibrary::load(const fs::path& path) {
  const MappedFile file = map_file(path);
  return with_context(path.string(), [&] { return ExportedLibrary(file); });
}

void* ExportedLibrary::optional_symbol(const std::string& name) const {
  return dlsym(handle_.get(), name.c_str());
}

void* ExportedLibrary::symbol(const std::string& name) const {
  void* address = optional_symbol(name);
  if (address == nullptr) fail("the library lacks '{}'", name);
  return address;
}

/// Each size that varies is a symbol of its own. The library knows how they are related.
std::vector<Port> ExportedLibrary::ports(const std::string& list) const {
  const CinterPort* first = nullptr;
  const int32_t count = function<int32_t(const CinterPort**)>(list)(&first);
  std::vector<Port> all;
  for (const CinterPort& port : std::span(first, count)) {
    Shape shape;
    for (int axis = 0; axis < port.rank; ++axis)
      shape.push_back(port.sizes[axis] ? Symbol(port.sizes[axis]) : Dim(port.shape[axis]));
    all.push_back({port.name, {dtype_named(port.dtype).value(), shape}});
  }
  return all;
}

std::vector<std::pair<std::string, std::string>> ExportedLibrary::origin() const {
  std::vector<std::pair<std::string, std::string>> facts;
  for (const auto* texts =
           static_cast<const char* const*>(optional_symbol("cinter_library_origin"));
       texts != nullptr && **texts != '\0'; texts += 2)
    facts.emplace_back(texts[0], texts[1]);
  return facts;
}

Program ExportedLibrary::signature() const {
  if (const void* text = optional_symbol("cinter_library_signature"))
    return parse(static_cast<const char*>(text));
  Builder builder;
  for (const auto& [name, dtype, shape] : describe(inputs())) {
    std::vector<Builder::Size> sizes;
    for (const auto& size : shape) std::visit([&](const auto& x) { sizes.emplace_back(x); }, size);
    builder.input(name, dtype, sizes);
  }
  return builder.program();
}

std::unique_ptr<Runner> ExportedLibrary::open(const Options& o) const {
  refuse_options(
      o, {OptionKind::kImport, OptionKind::kCompile},
      "an exported library is compiled already, and takes only threads and a memory limit");
  return std::make_unique<LibraryRunner>(*this, o);
}

}  // namespace cinter
