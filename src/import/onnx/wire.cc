#include "import/onnx/wire.h"

#include <array>

#include <google/protobuf/io/coded_stream.h>

#include "import/common/wire_format.h"

namespace cinter::onnx_import {

using namespace importing;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

Encoded rewrite_field(std::string_view message, int field,
                      const std::function<Encoded(std::string_view)>& change) {
  CodedInputStream in(reinterpret_cast<const std::uint8_t*>(message.data()),
                      static_cast<int>(message.size()));
  std::string result;
  for (int start = 0; start < std::ssize(message); start = in.CurrentPosition()) {
    const std::uint32_t tag = in.ReadTag();
    if (field_number(tag) != field || wire_type(tag) != WireType::kBytes) {
      if (!skip_value(in, tag)) return std::nullopt;
      result += message.substr(start, in.CurrentPosition() - start);
      continue;
    }
    int size = 0;
    if (!in.ReadVarintSizeAsInt(&size) || !in.Skip(size)) return std::nullopt;
    const Encoded contents = change(message.substr(in.CurrentPosition() - size, size));
    if (!contents) return std::nullopt;
    std::array<std::uint8_t, 10> head{};
    result.append(head.data(),
                  CodedOutputStream::WriteVarint32ToArray(
                      contents->size(), CodedOutputStream::WriteTagToArray(tag, head.data())));
    result += *contents;
  }
  return result;
}

}  // namespace cinter::onnx_import
