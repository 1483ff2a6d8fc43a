#include "codegen/llvm/jit.h"

#include <optional>
#include <utility>

#include <dlfcn.h>
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Object/ObjectFile.h>

#include "base/error.h"
#include "base/large_stack.h"
#include "codegen/llvm/setup.h"
#include "host/registry.h"

namespace cinter::llvm_backend {
namespace {

void check(llvm::Error error) {
  if (!error) return;
  bool lacks_memory = false;
  llvm::visitErrors(error, [&](const llvm::ErrorInfoBase& info) {
    lacks_memory |= info.convertToErrorCode() == std::errc::not_enough_memory;
  });
  throw Error("can't link: " + llvm::toString(std::move(error)),
              lacks_memory ? Error::Kind::kResources : Error::Kind::kBadInput);
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

void* host_address(const std::string& name) {
  void* address = find_symbol(name) ? nullptr : dlsym(RTLD_DEFAULT, name.c_str());
  return address ? address : expect_symbol(name).address;
}

}  // namespace

struct Jit::State {
  std::unique_ptr<llvm::orc::LLJIT> jit;
  /// Why linking failed. A lookup's own error only names the symbols that it lacks.
  std::optional<llvm::Error> cause;
};

template <class Body>
auto Jit::guarded(const Body& body) {
  return on_large_stack([&] {
    if (!state_) throw std::bad_alloc();
    return abandoning_on_bad_alloc(state_, body);
  });
}

Jit::Jit() : state_(std::make_unique<State>()) {
  guarded([&] {
    set_up_llvm();
    expect_headroom();
    // Kernels have no static constructors, so they need no platform to run any.
    state_->jit = checked(llvm::orc::LLJITBuilder()
                              .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                              .setLinkProcessSymbolsByDefault(false)
                              .create());
    state_->jit->getExecutionSession().setErrorReporter(
        [&cause = state_->cause](llvm::Error error) {
          cause = cause ? llvm::joinErrors(*std::move(cause), std::move(error)) : std::move(error);
        });
  });
}

Jit::~Jit() = default;

void Jit::add(std::string_view object) {
  guarded([&] { add_to(*state_->jit, object); });
}

void Jit::add_to(llvm::orc::LLJIT& jit, std::string_view object) {
  using llvm::object::SymbolRef;
  auto bytes = llvm::MemoryBuffer::getMemBufferCopy(object);
  if (!bytes) throw std::bad_alloc();
  const auto file = checked(llvm::object::ObjectFile::createObjectFile(*bytes));
  std::set<std::string> added;
  llvm::orc::SymbolMap imports;
  for (const SymbolRef& symbol : file->symbols()) {
    const std::uint32_t flags = checked(symbol.getFlags());
    const std::string name = checked(symbol.getName()).str();
    if ((flags & SymbolRef::SF_Global) == 0 || name == "_GLOBAL_OFFSET_TABLE_") continue;
    const bool is_needed = (flags & SymbolRef::SF_Undefined) != 0;
    if (defines(name)) {
      if (is_needed || (flags & SymbolRef::SF_Weak) != 0) continue;
      fail("the symbol '{}' is already defined", name);
    }
    added.insert(name);
    if (is_needed) {
      imports[jit.mangleAndIntern(name)] = {llvm::orc::ExecutorAddr::fromPtr(host_address(name)),
                                            llvm::JITSymbolFlags::Exported};
    }
  }
  if (!imports.empty())
    check(jit.getMainJITDylib().define(llvm::orc::absoluteSymbols(std::move(imports))));
  check(jit.addObjectFile(std::move(bytes)));
  defined_.merge(added);
}

void* Jit::find(const std::string& name) {
  return guarded([&] {
    llvm::Expected<llvm::orc::ExecutorAddr> address = state_->jit->lookup(name);
    if (!address && state_->cause)
      check(llvm::joinErrors(*std::exchange(state_->cause, {}), address.takeError()));
    return checked(std::move(address)).toPtr<void*>();
  });
}

}  // namespace cinter::llvm_backend
