// Finds the compilation whose assumptions about the data hold for a run, by trial. For example, a
// program that was imported for the likely rank of a value fails a guard on other data, and the run
// is repeated on one imported for the other rank. `importing::Assumptions` has the details.

#include <utility>

#include "api/model_impl.h"
#include "base/guard_error.h"
#include "host/entropy.h"

namespace cinter {

Assumptions Model::Impl::latest_assumptions() const {
  const std::lock_guard lock(specializations_mutex_);
  return latest_assumed_;
}

Assumptions Model::Impl::first_guess() const {
  // Programs with plain reshapes are faster, so one unusual run must not disable them for later
  // runs.
  return {asks_questions_ ? latest_assumptions().unlikely : std::set<int>()};
}

Assumptions Model::Impl::retry(const Attempt& attempt, Assumptions assumed,
                               const std::function<NamedTensors()>& feeds) {
  // Two compilations that round differently could send a run back and forth for ever.
  constexpr int kMaxAttempts = 1000;
  bool may_probe = asks_questions_ && !assumed.probe;
  std::optional<std::uint64_t> seed;
  for (int attempts = 1;; ++attempts) {
    try {
      const EntropyReplay replay(seed);
      attempt(assumed);
      break;
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::kBadInput || attempts == kMaxAttempts) throw;
      const auto* broken = dynamic_cast<const GuardError*>(&error);
      std::optional<Assumptions> next = broken ? assumed.revised(broken->guard) : std::nullopt;
      // Any other error may follow from a wrong answer too: the import may have failed on it, or a
      // later op's guard may have run before the one that checks it.
      if (!next && std::exchange(may_probe, false)) next = probe(feeds(), assumed, seed);
      if (!next || *next == assumed) throw;
      assumed = *std::move(next);
    }
  }
  if (const std::lock_guard lock(specializations_mutex_); !assumed.probe) latest_assumed_ = assumed;
  return assumed;
}

Assumptions Model::Impl::probe(const NamedTensors& feeds, Assumptions assumed,
                               std::optional<std::uint64_t>& seed) {
  assumed.unlikely.clear();
  for (int question = 0;; ++question) {
    Tensor is_unlikely;
    const auto ask = [&](const Assumptions& so_far) {
      const EntropyReplay replay(seed);
      Call call = arrange(feeds, {}, so_far);
      if (call.runner) call.runner->run(call.inputs, {&is_unlikely, 1}, nullptr);
    };
    assumed.probe = question;
    assumed = retry(ask, assumed, nullptr);
    if (is_unlikely.data() == nullptr) break;
    if (*is_unlikely.to(nullptr).data() != std::byte{0}) assumed.unlikely.insert(question);
  }
  assumed.probe.reset();
  return assumed;
}

}  // namespace cinter
