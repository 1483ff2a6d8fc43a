// Models from bytes. tests/python/test_paddle.py has those that Paddle itself writes.

#include <span>
#include <string>

#include <gmock/gmock.h>

#include "base/refusal.h"
#include "import/paddle/import.h"
#include "reference/interpreter.h"

namespace cinter::paddle_import {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

/// y = x + w.
std::string json_program() {
  const std::string type = R"("TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [2]]})";
  return R"({"base_code": {}, "program": {"regions": [{"blocks": [{"ops": [
    {"#": "p", "A": [0, 1, 1, "w"], "O": {"%": 1, )" +
         type + R"(}},
    {"#": "1.data", "A": [{"N": "name", "AT": {"D": "x"}}], "O": [{"%": 2, )" +
         type + R"(}]},
    {"#": "1.add", "I": [{"%": 2}, {"%": 1}], "O": [{"%": 3, )" +
         type + R"(}]},
    {"#": "1.fetch", "I": [{"%": 3}],
     "A": [{"N": "name", "AT": {"D": "y"}}, {"N": "col", "AT": {"D": 0}}]}]}]}]}})";
}

/// f32[2], which holds 1 and 2.
std::string weights() {
  return std::string(16, '\0') + "\4\0\0\0"s + "\x08\x05\x10\x02" + "\0\0\x80\x3f\0\0\0\x40"s;
}

File parse(Format format, const std::string& program, const std::string& weights) {
  return File::parse(format, std::as_bytes(std::span(program)), std::as_bytes(std::span(weights)));
}

TEST(PaddleBytes, AreNotNeededAfterParsing) {
  std::string bytes = weights();
  const File file = parse(Format::kJson, json_program(), bytes);
  bytes.assign(bytes.size(), 'x');
  float x[] = {10, 20};
  const Tensor input = Tensor::view(DType::kF32, {2}, x);
  const Tensor y = reference::run(file.import(file.inputs()).program, {&input, 1}).at(0);
  EXPECT_THAT(y.elements<float>(), ElementsAre(11, 22));
}

TEST(PaddleBytes, ErrorsSayWhichPartIsWrong) {
  EXPECT_THAT(refusal([] { return parse(Format::kJson, json_program(), ""); }),
              StartsWith("Paddle weights: parameter 'w': the file ends too soon"));
  for (const Format format : {Format::kJson, Format::kPdmodel}) {
    for (const std::string& bytes : {""s, json_program().substr(0, 50), std::string(99, '\xff')})
      EXPECT_THAT(refusal([&] { return parse(format, bytes, ""); }), StartsWith("Paddle model: "));
  }
}

TEST(PaddleBytes, DeepNestingIsRefused) {
  EXPECT_THAT(refusal([] { return parse(Format::kJson, std::string(1 << 20, '['), ""); }),
              HasSubstr("nested more than"));
  // Each byte opens a group of protobuf.
  EXPECT_THAT(refusal([] { return parse(Format::kPdmodel, std::string(1 << 20, '\x0b'), ""); }),
              HasSubstr("not in Paddle's format"));
}

}  // namespace
}  // namespace cinter::paddle_import
