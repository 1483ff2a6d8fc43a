#include "import/paddle/message.h"

#include <algorithm>

#include <google/protobuf/io/coded_stream.h>

#include "base/error.h"
#include "import/common/wire_format.h"

namespace cinter::paddle_import {
namespace {

using namespace importing;
using google::protobuf::io::CodedInputStream;

CodedInputStream stream_of(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

[[noreturn]] void refuse() { fail("it is truncated, or is not in Paddle's format"); }

}  // namespace

Message::Message(std::string_view bytes) {
  CodedInputStream in = stream_of(bytes);
  while (in.CurrentPosition() < std::ssize(bytes)) {
    const std::uint32_t tag = in.ReadTag();
    const bool has_length = wire_type(tag) == WireType::kBytes;
    int length = 0;
    if (has_length && !in.ReadVarintSizeAsInt(&length)) refuse();
    const int start = in.CurrentPosition();
    if (!(has_length ? in.Skip(length) : skip_value(in, tag))) refuse();
    fields_.push_back({tag, bytes.substr(start, in.CurrentPosition() - start)});
  }
}

std::vector<std::string_view> Message::find(int number, WireType wanted) const {
  std::vector<std::string_view> found;
  for (const auto& [tag, bytes] : fields_) {
    if (field_number(tag) != number) continue;
    const WireType type = wire_type(tag);
    if (type != wanted && type != WireType::kBytes) refuse();
    found.push_back(bytes);
  }
  return found;
}

std::vector<std::string_view> Message::texts(int number) const {
  return find(number, WireType::kBytes);
}

Ints Message::integers(int number) const {
  Ints values;
  for (const std::string_view bytes : find(number, WireType::kVarint)) {
    for (CodedInputStream in = stream_of(bytes); in.CurrentPosition() < std::ssize(bytes);) {
      std::uint64_t value = 0;
      if (!in.ReadVarint64(&value)) refuse();
      values.push_back(static_cast<int64_t>(value));
    }
  }
  return values;
}

template <class Real>
std::vector<double> Message::reals(int number) const {
  std::vector<double> values;
  for (std::string_view bytes :
       find(number, sizeof(Real) == 4 ? WireType::kFixed32 : WireType::kFixed64)) {
    if (bytes.size() % sizeof(Real) != 0) refuse();
    for (Real value = 0; !bytes.empty(); bytes.remove_prefix(sizeof value)) {
      bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
      values.push_back(value);
    }
  }
  return values;
}

template std::vector<double> Message::reals<float>(int number) const;
template std::vector<double> Message::reals<double>(int number) const;

Declared tensor_type(const Message& message) {
  Ints shape = message.integers(2);
  // Paddle 2 does arithmetic on the -1 of an unknown size, and declares what comes out.
  for (int64_t& size : shape) size = std::max<int64_t>(size, -1);
  return {dtype_numbered(message.integer(1)), shape};
}

}  // namespace cinter::paddle_import
