#include "base/signature.h"

#include <vector>

#include <gtest/gtest.h>

#include "base/refusal.h"

namespace cinter {
namespace {

using enum DType;

class Signature : public testing::Test {
 protected:
  std::string bind(const std::vector<Tensor>& tensors) const {
    return refusal([&] { return bind_inputs(ports, tensors); });
  }

  const Symbol batch{"batch"};
  const Symbol length{"length", {1, 512}};
  const std::vector<Port> ports = {{"mask", {kF32, {2 * batch}}}, {"ids", {kI64, {batch, length}}}};
  const Tensor mask{kF32, {6}};
};

TEST_F(Signature, BindsSymbolsFromAnyInput) {
  const Bindings expected = {{batch, 3}, {length, 7}};
  EXPECT_EQ(bind_inputs(ports, std::vector{mask, Tensor(kI64, {3, 7})}), expected);
}

TEST_F(Signature, NamesTheInputAtFault) {
  const std::string start = "input 'ids': expected i64[batch, length], got ";
  EXPECT_EQ(bind({mask}), "expected 2 inputs, got 1");
  EXPECT_EQ(bind({mask, Tensor(kI32, {3, 7})}), start + "i32[3, 7]: the dtype is int32, not int64");
  EXPECT_EQ(bind({mask, Tensor(kI64, {3})}), start + "i64[3]: the rank is 1, not 2");
  EXPECT_EQ(bind({mask, Tensor(kI64, {3, 513})}),
            start + "i64[3, 513]: axis 1 must be from 1 to 512");
  EXPECT_EQ(bind({mask, Tensor(kI64, {4, 7})}),
            "input 'mask': expected f32[2*batch], got f32[6]: axis 0 is 6, not 8; "
            "batch = 4 is axis 0 of input 'ids'");
}

TEST_F(Signature, AFailedGuardSaysWhereItsSizesCameFrom) {
  const Guard guard{length, Guard::Relation::kBroadcastsTo, batch, "sizes differ", "add"};
  EXPECT_TRUE(holds(guard, {{batch, 3}, {length, 1}}));
  EXPECT_TRUE(holds(guard, {{batch, 3}, {length, 3}}));
  EXPECT_EQ(refusal([&] { enforce(guard, {{batch, 3}, {length, 2}}, ports); }),
            "input 'ids' [3, 2] does not fit: "
            "node 'add': sizes differ: needs length broadcasts_to batch, got 2 and 3; "
            "length = 2 is axis 1 of input 'ids'; batch = 3 is axis 0 of input 'ids'");
}

}  // namespace
}  // namespace cinter
