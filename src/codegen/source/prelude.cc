#include "codegen/source/prelude.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/error.h"
#include "host/registry.h"

namespace cinter::source_backend {

std::string type_name(DType dtype) {
  if (dtype == DType::kBool) return "bool";
  if (dtype == DType::kF32) return "float";
  if (dtype == DType::kF64) return "double";
  return fmt::format("{}int{}_t", is_signed(dtype) ? "" : "u", info(dtype).bits);
}

std::string stored_type_name(DType dtype) {
  return type_name(dtype == DType::kBool ? DType::kU8 : dtype);
}

Code call(std::string_view function, const std::vector<Code>& operands) {
  std::vector<std::string_view> texts;
  texts.reserve(operands.size());
  for (const Code& operand : operands) texts.emplace_back(operand.text);
  return {fmt::format("{}({})", function, fmt::join(texts, ", "))};
}

Code Prelude::call(const Helper& helper, const std::vector<Code>& operands) {
  if (const auto [entry, added] = definitions_.try_emplace(helper.name); added) {
    entry->second = fmt::format("{} {} {}({}) {{\n  {}\n}}\n", dialect.helper, helper.result,
                                helper.name, helper.parameters, helper.body);
  }
  return source_backend::call(helper.name, operands);
}

Code Prelude::call_math(const std::string& name, DType dtype,
                        const std::vector<Code>& operands) const {
  return source_backend::call(dtype == DType::kF32 && !dialect.is_opencl ? name + "f" : name,
                              operands);
}

Code Prelude::call_external(DType result, const std::string& name,
                            const std::vector<DType>& parameters,
                            const std::vector<Code>& operands) {
  if (is_libm(name))
    return call_math(name.substr(0, name.size() - (result == DType::kF32 ? 1 : 0)), result,
                     operands);
  std::vector<std::string> types;
  for (const DType parameter : parameters) types.push_back(type_name(parameter));
  if (types.empty()) types.emplace_back("void");
  if (const void* address = address_of(name)) {
    return source_backend::call(
        fmt::format("(({} (*)({})){}u)", type_name(result), fmt::join(types, ", "), address),
        operands);
  }
  definitions_[name] = fmt::format("{} {}({});\n", type_name(result), name, fmt::join(types, ", "));
  return source_backend::call(name, operands);
}

Code Prelude::variable(DType dtype, const std::string& name) {
  if (const void* address = address_of(name))
    return {fmt::format("(*(const {} *){}u)", type_name(dtype), address)};
  definitions_[name] = fmt::format("extern {} {};\n", type_name(dtype), name);
  return {name};
}

void* Prelude::address_of(const std::string& name) const {
  if (dialect.is_gpu()) fail("'{}' is a symbol of the host, which a GPU's kernel can't use", name);
  return address_of_ ? address_of_(name) : nullptr;
}

std::string Prelude::pack(DType dtype, int lanes) {
  constexpr int64_t kWidestAccess = 16;
  std::string name = fmt::format("{}x{}", name_of(dtype), lanes);
  definitions_[name] = fmt::format(
      "typedef struct __attribute__((aligned({}))) {{ {} x[{}]; }} {};\n",
      std::min(lanes * size_of(dtype), kWidestAccess), stored_type_name(dtype), lanes, name);
  return name;
}

Code Prelude::load(DType dtype, const Code& buffer, const Code& index) {
  return call(
      {type_name(dtype), fmt::format("load_{}", name_of(dtype)), "const char *buffer, int64_t i",
       fmt::format("{} x;\n  memcpy(&x, buffer + i * {}, sizeof x);\n  return x;",
                   stored_type_name(dtype), size_of(dtype))},
      {buffer, index});
}

Code Prelude::store(DType dtype, const Code& buffer, const Code& index, const Code& value) {
  return call({"void", fmt::format("store_{}", name_of(dtype)),
               fmt::format("char *buffer, int64_t i, {} x", type_name(dtype)),
               fmt::format("memcpy(buffer + i * {}, &x, sizeof x);", size_of(dtype))},
              {buffer, index, value});
}

Code Prelude::check(const Code& index, const Code& extent, int site) {
  // On a GPU the first thread to get there reports, in the layout that the runtime reads.
  const std::string report =
      dialect.is_gpu()
          ? fmt::format(
                "if ({}(({}int32_t *)fault, 0, site + 1) == 0) {{\n    fault[1] = index;\n"
                "    fault[2] = extent;\n  }}{}",
                dialect.exchange, dialect.global,
                dialect.has_ptx ? "\n  if (fault[3] != 0) __trap();" : "")
          : "call->fault_site = site;\n  call->fault_index = index;\n  call->fault_extent = "
            "extent;";
  const std::string slot = dialect.is_gpu() ? fmt::format("{}int64_t *fault", dialect.global)
                                            : "cinter_kernel_call *call";
  return call(
      {"int64_t", "checked", slot + ", int64_t index, int64_t extent, int32_t site",
       "if (-extent <= index && index < extent) return index < 0 ? index + extent : index;\n  " +
           report + "\n  return 0;"},
      {{dialect.is_gpu() ? "fault" : "call"}, index, extent, {std::to_string(site)}});
}

std::string Prelude::text() const {
  std::string text(dialect.header);
  if (!dialect.is_gpu()) text += fmt::format("\n{}", c_abi());
  for (const auto& [name, definition] : definitions_) text += "\n" + definition;
  return text;
}

}  // namespace cinter::source_backend
