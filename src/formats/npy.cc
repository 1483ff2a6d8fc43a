// A .npy file is a magic string, a version, a length, a Python dict literal of that length, and
// then the elements.

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "base/error.h"
#include "base/tensor.h"
#include "cinter/files.h"
#include "formats/mapped_file.h"
#include "formats/text.h"

namespace cinter {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  DType dtype = DType::kF32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

/// As in "f4".
std::string type_code(DType dtype) {
  const char kind = is_float(dtype) ? 'f' : is_signed(dtype) ? 'i' : is_unsigned(dtype) ? 'u' : 'b';
  return fmt::format("{}{}", kind, size_of(dtype));
}

DType dtype_of(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const DTypeInfo& row : kDTypes) {
    if (is_in_numpy(row.dtype) && type_code(row.dtype) == code) return row.dtype;
  }
  fail("the dtype '{}' is not supported: save bools, integers or floats of 16 to 64 bits", descr);
}

/// Removes the first `count` bytes of `text`, and gives them.
std::string_view take(std::string_view& text, std::size_t count) {
  if (text.size() < count) fail("the file is truncated: it ends inside its header");
  const std::string_view front = text.substr(0, count);
  text.remove_prefix(count);
  return front;
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The text from the value of `key` on.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const std::size_t place = dict.find(key);
  const std::size_t colon = dict.find(':', place);
  if (colon == std::string_view::npos) fail("the header has no '{}'", key);
  return skip(dict.substr(colon + 1), " ");
}

Header parse_dict(std::string_view dict) {
  std::string_view descr = value_of(dict, "descr");
  if (descr.starts_with('[')) fail("structured dtypes are not supported: save each field alone");
  descr = skip(descr, "'\"");
  descr = descr.substr(0, descr.find_first_of("'\""));
  const std::string_view order = value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) {
    fail("the header's fortran_order is neither True nor False");
  }
  std::string_view shape = value_of(dict, "shape");
  return {dtype_of(descr), descr.starts_with('>'), order.starts_with("True"), take_tuple(shape)};
}

/// Leaves the elements in `file`.
Header take_header(std::string_view& file) {
  if (file.empty()) fail("the file is empty");
  if (file.starts_with("PK")) fail("this is a zip or .npz archive: unzip it to get .npy files");
  if (!kMagic.starts_with(file.substr(0, kMagic.size()))) fail("this is not a .npy file");
  take(file, kMagic.size());
  const int version = static_cast<unsigned char>(take(file, 2).front());
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
  const DType length_type = version == 1 ? DType::kU16 : DType::kU32;
  const Scalar length = Scalar::load(length_type, take(file, size_of(length_type)).data());
  return parse_dict(take(file, length.to_int()));
}

/// Fills `tensor` from elements whose first axis varies fastest.
void copy_column_major(const std::byte* from, const Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  std::vector<int64_t> strides(tensor.rank(), width);
  for (int axis = tensor.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * tensor.shape()[axis];
  }
  for (int64_t position = 0; position < tensor.size(); ++position) {
    int64_t offset = 0;
    for (int64_t axis = 0, rest = position; axis < tensor.rank(); rest /= tensor.shape()[axis++]) {
      offset += rest % tensor.shape()[axis] * strides[axis];
    }
    std::copy_n(from + position * width, width, tensor.data() + offset);
  }
}

Tensor parse_npy(std::string_view file) {
  const Header header = take_header(file);
  const int64_t width = size_of(header.dtype);
  const int64_t bytes = checked_size(header.dtype, header.shape) * width;
  if (std::ssize(file) < bytes) {
    fail("the file is truncated: {} takes {} bytes, and {} are there",
         describe(header.dtype, header.shape), bytes, file.size());
  }

  Tensor tensor(header.dtype, header.shape);
  const auto* elements = reinterpret_cast<const std::byte*>(file.data());
  if (header.fortran_order) {
    copy_column_major(elements, tensor);
  } else {
    std::copy_n(elements, bytes, tensor.data());
  }
  for (int64_t offset = 0; header.big_endian && offset < bytes; offset += width) {
    std::reverse(tensor.data() + offset, tensor.data() + offset + width);
  }
  return with_plain_bools(tensor);
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  Tensor tensor = with_context(path.string(), [&] { return parse_npy(file.text()); });
  file.expect_unchanged();
  return tensor;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (!is_in_numpy(tensor.dtype())) {
    fail("{}: the .npy format has no {}: cast the tensor to {}", path.string(),
         name_of(tensor.dtype()), name_of(arithmetic_type(tensor.dtype())));
  }
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                                 size_of(tensor.dtype()) == 1 ? '|' : '<',
                                 type_code(tensor.dtype()), as_tuple(tensor.shape()));
  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  const std::size_t preamble = kMagic.size() + 4;
  dict.append(63 - (preamble + dict.size()) % 64, ' ').push_back('\n');
  const std::string header =
      fmt::format("{}\x01{}{}{}{}", kMagic, '\0', static_cast<char>(dict.size() & 0xff),
                  static_cast<char>(dict.size() >> 8), dict);
  write_file_atomically(path, {std::as_bytes(std::span(header)), bytes_of(tensor.to(nullptr))});
}

}  // namespace cinter
