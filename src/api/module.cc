#include <algorithm>
#include <utility>

#include "base/dim_text.h"
#include "base/error.h"
#include "cinter/engine.h"
#include "codegen/source/c_functions.h"
#include "host/registry.h"

namespace cinter {
namespace {

bool is_keyword(const std::string& name) {
  constexpr std::string_view kKeywords =
      " auto bool break case char const continue default do double else enum extern false float for"
      " goto if inline int long register restrict return short signed sizeof static struct switch"
      " true typedef union unsigned void volatile while ";
  return kKeywords.find(' ' + name + ' ') != std::string_view::npos;
}

}  // namespace

Module::Module(const std::vector<loop::Function>& functions) {
  for (const loop::Function& function : functions) add(function);
}

void Module::add(loop::Function function) {
  const std::string& name = function.name;
  // Generated code calls these, and would reach the wrong one.
  if (!is_identifier(name) || is_libm(name) || name == "fma" || name == "fmaf" ||
      name == "memcpy" || name == "memset" || name == "memmove") {
    fail("a function can't be called '{}': it needs a C identifier that the C library lacks", name);
  }
  if (is_keyword(name)) fail("a function can't be called '{}', which is a keyword of C", name);
  if (std::ranges::count(functions_, name, &loop::Function::name) > 0)
    fail("the module already has a function '{}'", name);
  functions_.push_back(std::move(function));
}

std::string Module::c_source() const { return source_backend::print_c_functions(functions_); }

std::string Module::c_header() const { return source_backend::print_c_declarations(functions_); }

}  // namespace cinter
