// Serialises a plan, for the code cache and for exported libraries. Numbers take 8 bytes, lists and
// strings follow their length, and sizes are written as text. Tensor data is aligned, so that a
// loaded plan can use it in place.

#include <cstring>
#include <map>
#include <tuple>
#include <type_traits>

#include "base/error.h"
#include "base/memory.h"
#include "base/tensor.h"
#include "runtime/plan.h"

namespace cinter::plan {
namespace {

constexpr std::string_view kMagic = "cinter plan 0";

/// The members of each record, for both directions. `T` is const for writing.
template <class T>
auto members(T& x) {
  using Record = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Record, Plan>) {
    return std::tie(x.kernels, x.code, x.constants, x.prepare, x.main, x.tf32);
  } else if constexpr (std::is_same_v<Record, Procedure>) {
    return std::tie(x.inputs, x.outputs, x.output_buffers, x.buffers, x.body, x.caches);
  } else if constexpr (std::is_same_v<Record, Cache>) {
    return std::tie(x.input, x.output, x.axis, x.is_scattered, x.held, x.spare);
  } else if constexpr (std::is_same_v<Record, Launch>) {
    return std::tie(x.kernel, x.buffers, x.results, x.continued, x.sizes, x.tasks, x.threads,
                    x.scratch_bytes, x.work, x.fault_sites, x.sources, x.group, x.cache);
  } else if constexpr (std::is_same_v<Record, Guard>) {
    return std::tie(x.lhs, x.relation, x.rhs, x.what, x.source);
  } else if constexpr (std::is_same_v<Record, HostCall>) {
    return std::tie(x.name, x.operands, x.results, x.source, x.message, x.only_warning, x.group);
  } else if constexpr (std::is_same_v<Record, Buffer> || std::is_same_v<Record, If> ||
                       std::is_same_v<Record, While> || std::is_same_v<Record, Stack>) {
    auto& [a, b, c] = x;
    return std::tie(a, b, c);
  } else if constexpr (std::is_same_v<Record, Instruction> || std::is_same_v<Record, Allocate>) {
    auto& [a] = x;
    return std::tie(a);
  } else {
    auto& [a, b] = x;
    return std::tie(a, b);
  }
}

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class Writer {
 public:
  explicit Writer(std::span<const Tensor> known) {
    for (const Tensor& tensor : known) number(tensor);
  }

  template <class T>
  void put(const T& x) {
    if constexpr (Number<T>) {
      const auto wide = static_cast<int64_t>(x);
      append(&wide, sizeof wide);
    } else {
      std::apply([&](const auto&... member) { (put(member), ...); }, members(x));
    }
  }
  template <class T>
  void put(const std::vector<T>& list) {
    put(list.size());
    for (const T& item : list) put(item);
  }
  template <class... T>
  void put(const std::variant<T...>& x) {
    put(x.index());
    std::visit([&](const auto& held) { put(held); }, x);
  }
  void put(const std::string& text) {
    put(text.size());
    bytes += text;
  }
  /// Elements that several tensors share are written where they first appear.
  void put(const Tensor& tensor) {
    const std::size_t fresh = tensor_count_;
    const std::size_t first = number(tensor);
    put(first);
    put(tensor.shape());
    if (first != fresh) return;
    put(tensor.dtype());
    bytes.resize((bytes.size() + kAlignment - 1) / kAlignment * kAlignment);
    append(tensor.data(), tensor.bytes());
  }
  /// A symbol is defined where it first appears.
  void put(const Symbol& symbol) {
    const auto [entry, added] = symbols_.try_emplace(symbol, symbols_.size());
    put(entry->second);
    if (!added) return;
    put(symbol.name());
    put(symbol.range());
  }
  void put(const Dim& dim) {
    put(symbols_in(dim));
    put(to_string(dim,
                  [&](const Symbol& symbol) { return fmt::format("s{}", symbols_.at(symbol)); }));
  }

  std::string bytes;

 private:
  void append(const void* data, std::size_t size) {
    if (size > 0) bytes.append(static_cast<const char*>(data), size);
  }

  /// Counts the tensor, and gives the number of the first that had its elements.
  std::size_t number(const Tensor& tensor) {
    return tensors_.try_emplace({tensor.data(), tensor.dtype(), tensor.size()}, tensor_count_++)
        .first->second;
  }

  std::map<Symbol, std::size_t> symbols_;
  std::map<std::tuple<const std::byte*, DType, int64_t>, std::size_t> tensors_;
  std::size_t tensor_count_ = 0;
};

class Reader {
 public:
  Reader(std::span<const std::byte> bytes, std::shared_ptr<void> owner,
         std::span<const Tensor> known)
      : bytes_(bytes), owner_(std::move(owner)), tensors_(known.begin(), known.end()) {}

  template <class T>
  T next() {
    T x{};
    get(x);
    return x;
  }

 private:
  template <class T>
  void get(T& x) {
    if constexpr (Number<T>) {
      int64_t wide = 0;
      std::memcpy(&wide, take(sizeof wide), sizeof wide);
      x = static_cast<T>(wide);
    } else {
      std::apply([&](auto&... member) { (get(member), ...); }, members(x));
    }
  }
  template <class T>
  void get(std::vector<T>& list) {
    for (auto left = next<std::size_t>(); left > 0; --left) list.push_back(next<T>());
  }
  template <class... T>
  void get(std::variant<T...>& x) {
    auto skip = next<std::size_t>();
    if (skip >= sizeof...(T)) fail("the plan is damaged");
    ((skip-- == 0 ? get(x.template emplace<T>()) : void()), ...);
  }
  void get(std::string& text) {
    const auto size = next<std::size_t>();
    text.assign(reinterpret_cast<const char*>(take(size)), size);
  }
  void get(Tensor& tensor) {
    const auto first = next<std::size_t>();
    auto shape = next<std::vector<int64_t>>();
    if (first < tensors_.size()) {
      tensor = tensors_[first].reshaped(std::move(shape));
    } else {
      const auto dtype = next<DType>();
      take(-position_ % kAlignment);
      auto* data = const_cast<std::byte*>(take(checked_bytes(dtype, shape)));
      tensor = Tensor(dtype, std::move(shape), std::shared_ptr<void>(owner_, data));
    }
    tensors_.push_back(tensor);
  }
  void get(std::vector<Symbol>& list) {
    for (auto left = next<std::size_t>(); left > 0; --left) list.push_back(next_symbol());
  }
  void get(Symbol& symbol) { symbol = next_symbol(); }
  void get(Dim& dim) {
    for (auto left = next<std::size_t>(); left > 0; --left) next_symbol();
    const auto text = next<std::string>();
    std::string_view rest = text;
    dim = parse_dim(rest, [&](std::string_view name) {
      const auto found = symbols_.find(name);
      if (found == symbols_.end()) fail("the plan is damaged");
      return found->second;
    });
  }

  Symbol next_symbol() {
    const std::string key = fmt::format("s{}", next<std::size_t>());
    if (!symbols_.contains(key)) {
      auto name = next<std::string>();
      symbols_.emplace(key, Symbol(std::move(name), next<Range>()));
    }
    return symbols_.at(key);
  }

  const std::byte* take(std::size_t size) {
    if (size > bytes_.size() - position_) fail("the plan is cut short");
    position_ += size;
    return bytes_.data() + position_ - size;
  }

  std::span<const std::byte> bytes_;
  std::shared_ptr<void> owner_;
  std::vector<Tensor> tensors_;
  std::size_t position_ = 0;
  std::map<std::string, Symbol, std::less<>> symbols_;
};

}  // namespace

std::string save(const Plan& plan, std::span<const Tensor> known) {
  Writer writer(known);
  writer.put(std::string(kMagic));
  writer.put(plan);
  return std::move(writer.bytes);
}

Plan load(std::span<const std::byte> bytes, const std::shared_ptr<void>& owner,
          std::span<const Tensor> known) {
  Reader reader(bytes, owner, known);
  if (reader.next<std::string>() != kMagic) fail("this is not a plan of this version of Cinter");
  return reader.next<Plan>();
}

}  // namespace cinter::plan
