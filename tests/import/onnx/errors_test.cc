// Models and options that are refused, and the files that external data may lie in.

#include <fstream>

#include <gmock/gmock.h>

#include "cinter/error.h"
#include "import/onnx/onnx_text.h"

namespace cinter::onnx_import {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::StartsWith;

template <class Action>
std::string error_of(Action action) {
  try {
    std::ignore = action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::kBadInput) << error.what();
    return error.what();
  }
  return "no error";
}

std::string error_in(const std::string& nodes, const Options& options = {}) {
  return error_of([&] {
    return import_text("(float[n, 4] x, float[5, 3] w, int64[2] s) => (float y) {" + nodes + "}",
                       options);
  });
}

TEST(Errors, NameTheNodeAndItsShapes) {
  EXPECT_EQ(error_in("y = MatMul (x, w)"),
            "ONNX model: node 'y' (MatMul): inner sizes differ: f32[n, 4] x f32[5, 3]");
}

TEST(Errors, ListEveryUnsupportedOp) {
  EXPECT_THAT(error_in("a = Foo (x)  b = Gelu (a)  c = Foo (b)  y = com.acme.Relu (c)"),
              HasSubstr("at opset 18: Foo (2 nodes), Gelu (1 node), com.acme.Relu (1 node)"));
}

TEST(Errors, NothingOnANodeIsIgnored) {
  EXPECT_THAT(error_in("y = Relu <slope = 2> (x)"),
              HasSubstr("attribute 'slope' is not supported"));
  EXPECT_THAT(error_in("y = ReduceSum <axes = [0]> (x)"), HasSubstr("attribute 'axes'"));
  EXPECT_THAT(error_in("y = Softmax <axis = 1.0> (x)"), HasSubstr("'axis' has the wrong type"));
  EXPECT_THAT(error_in("y = Pad <mode = \"mirror\"> (s, w)"), HasSubstr("must hold integers"));
  EXPECT_THAT(error_in("y = Relu (x, w)"), HasSubstr("input 1 ('w') is not supported"));
  EXPECT_THAT(error_in("y, z = Relu (x)"), HasSubstr("output 1 ('z') is not supported"));
  EXPECT_THAT(error_in("y = Add (x)"), HasSubstr("input 1 is missing"));
  EXPECT_THAT(error_in("y = Cast <to = 8> (x)"), HasSubstr("string"));
}

TEST(Errors, AnAxisFromDataNamesTheInput) {
  EXPECT_THAT(error_in("t = Abs (s)  y = Unsqueeze (x, t)"),
              HasSubstr("depends on the value of input 's'"));
}

TEST(Errors, BrokenGraphs) {
  EXPECT_THAT(error_in("y = Relu (ghost)"), HasSubstr("'ghost' is not defined"));
  EXPECT_THAT(error_in("y = Relu (z)  z = Relu (y)"), HasSubstr("the graph has a cycle"));
  EXPECT_THAT(error_in("y = Relu (x)  y = Neg (x)"), HasSubstr("'y' is defined twice"));
  EXPECT_THAT(error_in("z = Relu (x)"), HasSubstr("outputs: 'y' is not defined"));
  EXPECT_THAT(error_of([] { return import_text("() => (float w) <float[3] w = {1, 2}> {}"); }),
              HasSubstr("initializer 'w': f32[3] takes 12 bytes, but its data has 8"));
}

TEST(Errors, OptionsThatDoNotFit) {
  const auto error_with = [](auto change) {
    Options options;
    change(options);
    return error_in("y = Relu (x)", options);
  };
  EXPECT_THAT(error_with([](Options& o) { o.dims["m"] = 1; }),
              HasSubstr("no dimension 'm': the model has 'n'"));
  EXPECT_THAT(error_with([](Options& o) { o.dims["n"] = -1; }), HasSubstr("the size -1 for 'n'"));
  EXPECT_THAT(error_with([](Options& o) { o.shapes["x"] = {2}; }), HasSubstr("has rank 2"));
  EXPECT_THAT(error_with([](Options& o) { o.shapes["x"] = {2, 5}; }),
              HasSubstr("size 4 on axis 1"));
}

TEST(Errors, EveryTruncationIsRefused) {
  const std::string bytes =
      parse_model("(float x) => (float y) { y = Relu (x) }").SerializeAsString();
  for (std::size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_THAT(error_of([&] { return File::parse(std::as_bytes(std::span(bytes).first(size))); }),
                HasSubstr("truncated"));
  }
}

class ExternalData : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "onnx-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    root = name;
    // As in a model cache, both files are links to blobs in another folder.
    fs::create_directories(root / "snapshot");
    fs::create_symlink("../model-blob", path());
    fs::create_symlink("../data-blob", root / "snapshot/weights");
    std::ofstream(root / "data-blob") << "abcdefghijkl";
  }
  void TearDown() override { fs::remove_all(root); }

  [[nodiscard]] fs::path path() const { return root / "snapshot/model.onnx"; }

  /// The bytes of an i32[2].
  std::string load(const std::string& location, const std::string& offset) {
    onnx::ModelProto model = parse_model("() => (int32[2] w) <int32[2] w = {0, 0}> {}");
    onnx::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair("location", location), {"offset", offset}}) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    std::ofstream(root / "model-blob") << model.SerializeAsString();
    const Tensor weights =
        File::open(path()).import().program.nodes.front().as<op::Constant>()->value;
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(weights.data()) % 4, 0);
    return {reinterpret_cast<const char*>(weights.data()), 8};
  }

  std::string error_at(const std::string& location, const std::string& offset = "0") {
    return error_of([&] { return load(location, offset); });
  }

  fs::path root;
};

TEST_F(ExternalData, FollowsLinksAtAnyOffset) {
  EXPECT_EQ(load("weights", "4"), "efghijkl");
  EXPECT_EQ(load("./weights", "1"), "bcdefghi");
}

TEST_F(ExternalData, StaysInsideTheFolder) {
  EXPECT_THAT(error_at("../data-blob"), HasSubstr("not a path inside the model's folder"));
  EXPECT_THAT(error_at(root / "data-blob"), HasSubstr("not a path inside the model's folder"));
}

TEST_F(ExternalData, StaysInsideTheFile) {
  EXPECT_THAT(error_at("weights", "5"), HasSubstr("past the end of 'weights'"));
  EXPECT_THAT(error_at("weights", "9223372036854775807"), HasSubstr("past the end"));
  EXPECT_THAT(error_at("weights", "-4"), HasSubstr("not a count of bytes"));
}

TEST_F(ExternalData, AMissingFileIsNamedAfterTheModel) {
  EXPECT_THAT(error_at("lost"), StartsWith(path().string() + ": "));
  EXPECT_THAT(error_at("lost"), HasSubstr("lost: can't open it"));
}

}  // namespace
}  // namespace cinter::onnx_import
