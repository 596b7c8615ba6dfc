#include "conformance/search/case_source.hpp"

#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

// If under a third of these cases are taken, the later ones are fitted to the backend.
constexpr std::int64_t kSurveyedCases = 36;
constexpr std::int64_t kCasesForEachUnfitted = 4;

}  // namespace

void CaseSource::declare(const Op& op, const Declaration& declaration) {
  works_in_place_ = declaration.works_in_place;
  if (declaration.takes == ConstraintText()) return;
  try {
    declared_ = Constraints::parse(op, declaration.takes);
    require_known_names({&op}, declaration.takes);
    fitted_ = generator_.constrained(*declared_);
  } catch (const NoCaseError& error) {
    // If only the user's pins are in the way, every case is declined.
    if (generator_.is_pinned()) return;
    throw InputError(std::string("the backend's constraints fit no case of ") + error.cases.what());
  } catch (const OptionError& error) {
    throw InputError("the backend's declaration of " + op.name + ": " + error.cause);
  }
}

void CaseSource::prepare(std::int64_t index, const IsTaken& is_taken) {
  if (index >= kSurveyedCases && generator_.call_count() == 0)
    std::call_once(has_learnt_, [&] { learn(is_taken); });
}

void CaseSource::note(std::int64_t index, bool was_taken) {
  if (index >= kSurveyedCases) return;
  const std::lock_guard lock(mutex_);
  first_answers_[index] = was_taken;
}

void CaseSource::learn(const IsTaken& is_taken) {
  std::vector<Plan> taken, declined;
  std::unique_lock lock(mutex_);
  const std::map<std::int64_t, bool> answers = first_answers_;
  lock.unlock();
  const auto was_taken = [](const auto& answer) { return answer.second; };
  if (3 * std::ranges::count_if(answers, was_taken) >= 2 * kSurveyedCases) return;
  for (std::int64_t index = 0; index < kSurveyedCases; ++index) {
    const Plan one = plan(index);
    if (one.violation || one.op->reader) continue;
    // Another job may still be checking it.
    const std::optional<bool> answer = answers.contains(index) ? answers.at(index) : is_taken(one);
    if (answer) (*answer ? taken : declined).push_back(one);
  }
  if (2 * taken.size() >= declined.size()) return;
  try {
    if (const std::optional<Constraints> found = learn_constraints(taken, declined, is_taken)) {
      learnt_ = fitted_.value_or(generator_).constrained(*found);
      learnt_text_ = found->text();
    }
  } catch (const NoCaseError&) {
    // What it takes lies outside the user's pins.
  }
}

// A workload's cases stay like its calls.
bool CaseSource::is_fitted(std::int64_t index) const {
  return generator_.call_count() == 0 && (fitted_ || (index >= kSurveyedCases && learnt_)) &&
         index % kCasesForEachUnfitted != kCasesForEachUnfitted - 1;
}

Plan CaseSource::plan(std::int64_t index) const {
  const auto fitted_before = [](std::int64_t end) { return end - end / kCasesForEachUnfitted; };
  Plan plan;
  if (!is_fitted(index)) {
    plan = generator_.draw(index);
    // If it fails, shrinking is to stay within the constraints.
    if (declared_ && plan.fits(*declared_) && plan.constrained(*declared_).makes_a_case()) {
      plan = plan.constrained(*declared_);
    }
  } else if (index >= kSurveyedCases && learnt_) {
    plan = learnt_->draw(fitted_before(index) - fitted_before(kSurveyedCases));
  } else {
    plan = fitted_->draw(fitted_before(index));
  }
  // In-place forms are an offer, so a backend that does not take it gets the same case without.
  plan.in_place = plan.in_place && works_in_place_;
  return plan;
}

}  // namespace gradgate
