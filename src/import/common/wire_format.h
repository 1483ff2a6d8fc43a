#pragma once

#include <cstdint>

#include <google/protobuf/io/coded_stream.h>

/// The tags of protobuf's encoding, for which its library has no public functions.
namespace cinter::importing {

enum class WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

constexpr int field_number(std::uint32_t tag) { return static_cast<int>(tag >> 3); }
constexpr WireType wire_type(std::uint32_t tag) { return static_cast<WireType>(tag & 7); }

/// Passes over the value that follows `tag`. False if it is malformed, or is one of proto2's
/// groups.
inline bool skip_value(google::protobuf::io::CodedInputStream& in, std::uint32_t tag) {
  std::uint64_t number = 0;
  int size = 0;
  if (field_number(tag) == 0) return false;
  switch (wire_type(tag)) {
    case WireType::kVarint: return in.ReadVarint64(&number);
    case WireType::kFixed64: return in.Skip(8);
    case WireType::kBytes: return in.ReadVarintSizeAsInt(&size) && in.Skip(size);
    case WireType::kFixed32: return in.Skip(4);
  }
  return false;
}

}  // namespace cinter::importing
