#include <fstream>
#include <numeric>
#include <string>

#include <gmock/gmock.h>

#include "base/dtype.h"
#include "cinter/error.h"
#include "cinter/files.h"
#include "formats/mapped_file.h"

namespace cinter {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

class Npy : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "npy-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
    path = folder / "x.npy";
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  Tensor read(const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    return read_npy(path);
  }

  void expect_refused(const std::string& bytes, const std::string& cause) {
    EXPECT_THAT([&] { read(bytes); },
                ThrowsMessage<Error>(AllOf(StartsWith(path.string()), HasSubstr(cause))));
  }

  std::filesystem::path folder;
  std::filesystem::path path;
};

std::string npy(const std::string& descr, const std::string& shape, const std::string& elements,
                const std::string& fortran = "False", char version = 1) {
  const std::string dict =
      "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(dict.size());
  return "\x93NUMPY"s + version + '\0' + length + dict + elements;
}

template <class T>
std::vector<T> values(const Tensor& tensor) {
  return {tensor.elements<T>().begin(), tensor.elements<T>().end()};
}

TEST_F(Npy, EveryDTypeAndRankComesBack) {
  for (const DTypeInfo& row : kDTypes) {
    if (!is_in_numpy(row.dtype)) continue;
    for (const std::vector<int64_t>& shape : {std::vector<int64_t>{}, {5}, {2, 0}, {2, 3, 4}}) {
      const Tensor tensor(row.dtype, shape);
      const int limit = row.dtype == DType::kBool ? 2 : 251;
      for (int i = 0; i < tensor.bytes(); ++i) tensor.data()[i] = std::byte(i % limit);
      write_npy(path, tensor);
      EXPECT_EQ(read_npy(path), tensor) << row.name;
    }
  }
}

TEST_F(Npy, WritesTheHeaderThatNumpyDoes) {
  const Tensor tensor(DType::kU8, {3});
  std::iota(tensor.elements<char>().begin(), tensor.elements<char>().end(), 'a');
  write_npy(path, tensor);
  std::string header =
      "\x93NUMPY\1\0\x76\0{'descr': '|u1', 'fortran_order': False, 'shape': (3,), }"s;
  header.resize(127, ' ');
  const MappedFile file = map_file(path);
  EXPECT_EQ(std::string(static_cast<const char*>(file.data.get()), file.size), header + "\nabc");
}

TEST_F(Npy, ReadsEachVersion) {
  for (const char version : {1, 2, 3}) {
    EXPECT_THAT(values<std::int16_t>(read(npy("'<i2'", "(2L,)", "\1\0\0\1"s, "False", version))),
                ElementsAre(1, 256));
  }
  expect_refused(npy("'<i2'", "()", "ab", "False", 4), "version 4");
}

TEST_F(Npy, ReadsFortranOrder) {
  const Tensor tensor = read(npy("'|u1'", "(2, 3, 2)", "agciekbhdjfl", "True"));
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 3, 2));
  EXPECT_EQ(std::string(tensor.elements<char>().data(), 12), "abcdefghijkl");
}

TEST_F(Npy, ReadsBigEndian) {
  EXPECT_THAT(values<float>(read(npy("'>f4'", "(2,)", "\x3f\x80\0\0\xc0\x20\0\0"s))),
              ElementsAre(1, -2.5));
}

TEST_F(Npy, ABoolIsZeroOrOne) {
  EXPECT_THAT(values<std::uint8_t>(read(npy("'|b1'", "(3,)", "\0\1\xff"s))), ElementsAre(0, 1, 1));
}

TEST_F(Npy, EveryTruncationIsNamed) {
  const std::string whole = npy("'<i4'", "(2,)", "abcdefgh");
  for (std::size_t size = 1; size < whole.size(); ++size) {
    expect_refused(whole.substr(0, size), "truncated");
  }
}

TEST_F(Npy, BadFilesAreNamed) {
  expect_refused("", "empty");
  expect_refused("1,2,3\n4,5,6\n", "not a .npy file");
  expect_refused("PK\3\4", ".npz");
  expect_refused(npy("'<c8'", "()", "abcdefgh"), "'<c8'");
  expect_refused(npy("'|O'", "()", "abcdefgh"), "'|O'");
  expect_refused(npy("[('a', '<f4')]", "()", "abcd"), "structured");
  expect_refused(npy("'<f4'", "(-1,)", ""), "negative");
  expect_refused(npy("'<f4'", "(2, x)", ""), "shape");
  expect_refused(npy("'<f4'", "(4294967296, 4294967296)", ""), "limit");
  EXPECT_THAT([&] { return read_npy(folder / "none.npy"); },
              ThrowsMessage<Error>(HasSubstr("none.npy: can't open it")));
  EXPECT_THAT([&] { return read_npy(folder); }, ThrowsMessage<Error>(HasSubstr("folder")));
}

TEST_F(Npy, AFailedWriteLeavesNothingBehind) {
  std::filesystem::create_directory(path);
  float one = 1;
  EXPECT_THAT([&] { write_npy(path, Tensor::view(DType::kF32, {}, &one)); },
              ThrowsMessage<Error>(HasSubstr("x.npy: can't write it")));
  EXPECT_THAT([&] { write_npy(folder / "y.npy", Tensor(DType::kBF16, {0})); },
              ThrowsMessage<Error>(HasSubstr("bf16")));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

}  // namespace
}  // namespace cinter
