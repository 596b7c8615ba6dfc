// The cases of one op in one type for one backend. Most are fitted to what the backend takes, where
// it says so or declines much. The others stay as drawn, and so measure how much it declines.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "conformance/search/generator.hpp"
#include "conformance/search/learning.hpp"

namespace gradgate {

// Safe to share among threads. A case depends on its index and on the backend's answers, and not on
// the order in which cases are checked.
class CaseSource {
 public:
  explicit CaseSource(Generator generator) : generator_(std::move(generator)) {}

  // Throws an InputError for constraints that make no sense.
  void declare(const Op& op, const Declaration& declaration);

  // Call it before `plan`, for each index that is to be checked. It may put some questions.
  void prepare(std::int64_t index, const IsTaken& is_taken);
  void note(std::int64_t index, bool was_taken);

  Plan plan(std::int64_t index) const;
  bool is_fitted(std::int64_t index) const;
  const std::string& learnt_text() const { return learnt_text_; }  // Empty if nothing was.

  // By the constraints that the backend declares, so that it need not be asked.
  bool is_ruled_out(const Plan& plan) const { return declared_ && !plan.fits(*declared_); }

 private:
  void learn(const IsTaken& is_taken);

  Generator generator_;
  std::optional<Constraints> declared_;
  std::optional<Generator> fitted_, learnt_;
  std::string learnt_text_;
  bool works_in_place_ = false;

  std::once_flag has_learnt_;
  std::mutex mutex_;
  std::map<std::int64_t, bool> first_answers_;
};

}  // namespace gradgate
