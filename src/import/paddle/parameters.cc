#include "import/paddle/parameters.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/tensor.h"
#include "import/paddle/message.h"

namespace cinter::paddle_import {
namespace {

class Records {
 public:
  explicit Records(const MappedFile& file) : file_(file), rest_(file.text()) {}

  [[nodiscard]] std::size_t bytes_left() const { return rest_.size(); }

  Tensor next(const Declared& expected) {
    expect_version();
    // Skip the LoD (level-of-detail) tables, which split a batch into sequences. A weight needs
    // none.
    for (auto levels = number<std::uint64_t>(); levels > 0; --levels) take(number<std::uint64_t>());
    expect_version();
    const auto [dtype, shape] = tensor_type(Message(take(number<std::uint32_t>())));
    const auto fits = [](int64_t size, int64_t wanted) { return size == wanted || wanted == -1; };
    if (dtype != expected.dtype || !std::ranges::equal(shape, expected.shape, fits)) {
      fail("the program has it as {}, but the file has {}: are both from the same export?",
           describe(*expected.dtype, expected.shape),
           dtype ? describe(*dtype, shape) : "an unknown dtype");
    }
    const std::string_view data = take(checked_size(*dtype, shape) * size_of(*dtype));
    // A record lies at any address. Of a large one, only what needs it aligned takes a copy.
    constexpr std::size_t kLarge = 64 << 10;
    const int64_t offset = data.data() - file_.text().data();
    if (data.size() < kLarge) return tensor_in(file_, offset, *dtype, shape);
    return with_plain_bools(
        {*dtype, shape, {file_.data, static_cast<std::byte*>(file_.data.get()) + offset}});
  }

 private:
  std::string_view take(std::uint64_t bytes) {
    if (bytes > rest_.size()) fail("the file ends too soon: it is truncated, or another model's");
    const std::string_view part = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return part;
  }

  template <class T>
  T number() {
    T value = 0;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  void expect_version() {
    if (number<std::uint32_t>() != 0) fail("its record is not in Paddle's format");
  }

  const MappedFile& file_;
  std::string_view rest_;
};

}  // namespace

NamedTensors read_parameters(const Description& program, const MappedFile& file) {
  Records records(file);
  NamedTensors tensors;
  for (const std::string& name : std::set(program.parameters.begin(), program.parameters.end())) {
    tensors[name] = with_context(fmt::format("parameter '{}'", name),
                                 [&] { return records.next(program.type_of(name)); });
  }
  if (records.bytes_left() > 0 && !tensors.empty()) {
    fail("{} bytes follow the last parameter, '{}': are both files from the same export?",
         records.bytes_left(), tensors.rbegin()->first);
  }
  return tensors;
}

}  // namespace cinter::paddle_import
