#pragma once

#include <functional>
#include <memory>

#include "api/model_impl.h"
#include "cli/request.h"
#include "report/profile.h"

namespace cinter::cli {

/// The program of `source`, for the values in `given` of any input that its shapes depend on.
[[nodiscard]] Program program_given(const Source& source, const Options& options,
                                    const NamedTensors& given);

/// The model of a request, compiled, and inputs for it.
class Trial {
 public:
  /// Reads the files of `--input`.
  Trial(const Request& request, Options options);
  /// The same model again, compiled afresh so that its stages can be shown.
  Trial(const Model& model, NamedTensors inputs);

  [[nodiscard]] Model model() const { return Model(impl_); }
  [[nodiscard]] bool is_library() const { return source_.library() != nullptr; }
  /// Refuses an exported library.
  void expect_program() const;
  [[nodiscard]] const NamedTensors& inputs() const { return inputs_; }
  void set_inputs(NamedTensors inputs) { inputs_ = std::move(inputs); }
  [[nodiscard]] const Options& options() const { return impl_->options(); }
  [[nodiscard]] const Source& source() const { return source_; }
  /// The model, compiled with other options.
  [[nodiscard]] Model variant(const std::function<void(Options&)>& change) const;

  /// Calls `use` once every input has a value. With `random`, those that had no file are made up,
  /// and an error that they may have caused says so.
  void with_inputs(bool random, const std::function<void()>& use);

  /// The compilation that suits `feeds`, with them in its order.
  [[nodiscard]] Model::Impl::Call call(const NamedTensors& feeds) const {
    return impl_->arrange(feeds, {}, impl_->latest_assumptions());
  }
  /// What that was compiled from.
  [[nodiscard]] Program program(const NamedTensors& feeds) const {
    return impl_->program_for(feeds, impl_->latest_assumptions());
  }
  /// Gives those two to `attempt`, until the import's assumptions hold for `feeds`.
  using Attempt = std::function<void(const Model::Impl::Call&, const std::function<Program()>&)>;
  void retry(const NamedTensors& feeds, const Attempt& attempt) const;
  /// The compilation to show when there are no inputs.
  [[nodiscard]] std::shared_ptr<const Runner> runner() const;
  [[nodiscard]] report::Profile profile() const;

 private:
  Clock::time_point start_ = Clock::now();
  Source source_;
  Options options_;
  std::shared_ptr<Model::Impl> impl_;
  std::optional<Program> ports_;  ///< Stands in for the program of an exported library.
  NamedTensors inputs_;
};

}  // namespace cinter::cli
