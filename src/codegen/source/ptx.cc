#include "codegen/source/ptx.h"

#include <span>

#include <fmt/format.h>

#include "base/dim_bounds.h"

namespace cinter::source_backend::ptx {
namespace {

using enum DType;
using Printer = std::function<std::string(const loop::Buffer&, const Dim&)>;

/// One register of a fragment. It takes one load where its elements lie side by side.
Code word_of(Prelude& prelude, const loop::Buffer& buffer, std::span<const Dim> elements,
             const Printer& element) {
  const DType dtype = buffer->type.dtype;
  if (dtype == kF32) {
    return prelude.call({"uint32_t", "tf32_from_f32", "float a",
                         "uint32_t x;\n  "
                         R"(asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(x) : "f"(a));)"
                         "\n  return x;"},
                        {{element(buffer, elements[0])}});
  }
  bool is_whole = divide_exactly(elements[0], std::ssize(elements)).has_value();
  std::vector<std::string> parts;
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    is_whole &= elements[i] == elements[0] + i;
    parts.push_back(fmt::format("(uint32_t)({}){} << {}", dtype == kI8 ? "uint8_t" : "uint16_t",
                                element(buffer, elements[i]), i * info(dtype).bits));
  }
  return {is_whole ? "*(const uint32_t *)&" + element(buffer, elements[0])
                   : fmt::format("{}", fmt::join(parts, " | "))};
}

}  // namespace

Code convert(Prelude& prelude, const Code& x, DType from, DType to) {
  const bool widens = to == kF32;
  const std::string body = fmt::format(
      "{} x;\n  "
      R"(asm("cvt{}.{}.{} %0, %1;" : "={}"(x) : "{}"(a));)"
      "\n  return x;",
      type_name(to), widens ? "" : ".rn", name_of(to), name_of(from), widens ? 'f' : 'h',
      widens ? 'h' : 'f');
  return prelude.call({type_name(to), fmt::format("{}_from_{}", name_of(to), name_of(from)),
                       type_name(from) + " a", body},
                      {x});
}

Code shuffle(Prelude& prelude, const Code& x, DType dtype, const loop::Shuffle& how) {
  const std::string type = type_name(dtype);
  const std::string whole = is_float(dtype) ? type : size_of(dtype) == 8 ? "long long" : "int";
  // Other teams of the warp may be elsewhere, so the mask names just this one.
  return prelude.call(
      {type, fmt::format("shuffle_{}", name_of(dtype)), type + " a, int distance, int team",
       fmt::format(
           "const unsigned lanes = 0xffffffffu >> (32 - team) << (threadIdx.x & 31 & -team);"
           "\n  return ({})__shfl_xor_sync(lanes, ({})a, distance);",
           type, whole)},
      {x, {std::to_string(how.distance)}, {std::to_string(how.team)}});
}

Code copy_async(Prelude& prelude, const Code& to, const Code& from) {
  return prelude.call({"void", "copy_async", "void *to, const void *from",
                       R"(asm volatile("cp.async.cg.shared.global [%0], [%1], 16;")"
                       "\n               "
                       R"(:: "l"(__cvta_generic_to_shared(to)), "l"(from) : "memory");)"},
                      {to, from});
}

Code await_copies(Prelude& prelude) {
  return prelude.call(
      {"void", "await_copies", "", R"(asm volatile("cp.async.wait_all;" ::: "memory");)"}, {});
}

Code mma(Prelude& prelude, const loop::Fragments& fragments, const Printer& element) {
  const MmaInstruction& row = *fragments.instruction;
  std::vector<Code> operands;
  for (const Dim& place : fragments.sums.elements)
    operands.push_back({element(fragments.sums.buffer, place)});
  for (const auto& [buffer, elements] : {fragments.a, fragments.b}) {
    for (std::size_t i = 0; i < elements.size(); i += row.k_pack)
      operands.push_back(
          word_of(prelude, buffer, std::span(elements).subspan(i, row.k_pack), element));
  }
  return prelude.call(
      {"void", fmt::format("mma_{}", name_of(row.a)),
       fmt::format("{0} &c0, {0} &c1, {0} &c2, {0} &c3, uint32_t a0, uint32_t a1, uint32_t a2, "
                   "uint32_t a3, uint32_t b0, uint32_t b1",
                   type_name(row.sum)),
       fmt::format(
           R"(asm volatile("{0} {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};")"
           "\n               "
           R"(: "+{1}"(c0), "+{1}"(c1), "+{1}"(c2), "+{1}"(c3))"
           "\n               "
           R"(: "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));)",
           row.name, row.sum == kF32 ? 'f' : 'r')},
      operands);
}

}  // namespace cinter::source_backend::ptx
