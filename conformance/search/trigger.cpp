#include "conformance/search/trigger.hpp"

#include <algorithm>
#include <set>

namespace gradgate {
namespace {

// No run has cases here, and it is the start of a block at every level.
constexpr std::int64_t kFirstFreshCase = 4'000'000'000;
constexpr std::int64_t kFreshCases = 60;
constexpr std::size_t kMostWitnesses = 8;
constexpr double kLeastWitnessWork = 1 << 14;
constexpr std::size_t kFewestTests = 16;  // For each topic.
constexpr int kMostRounds = 4;

Plan with_room(Plan plan) {
  for (const Axis& axis : plan.axes()) {
    if (plan.extent(axis.name) == 1) plan.extents[axis.name] = 2;
  }
  return plan;
}

// Where a failure needs unusual values, those of another scenario may show it more readily.
std::vector<Plan> with_other_values(const Plan& failing, Prober& prober) {
  const Op& op = *failing.op;
  const Plan plain = Plan::simplest_like(failing);
  std::vector<Plan> found;
  if (failing.recipes == plain.recipes || !op.cases.scenarios) return found;
  for (const Scenario& scenario : op.cases.scenarios(failing.dtype, failing.attributes)) {
    Plan plan = failing;
    plan.recipes = plain.recipes;
    for (const auto& [name, recipe] : scenario.recipes) plan.recipes[op.input_index(name)] = recipe;
    if (plan != failing && prober.probe(plan) == Probe::fails) found.push_back(std::move(plan));
  }
  return found;
}

// A shrunk case often fails only just, and then every change seems to matter.
std::optional<Plan> steadier(const std::vector<Plan>& marginal, Prober& prober) {
  for (const Plan& start : marginal) {
    for (const std::int64_t factor : {2, 8}) {
      for (const Axis& axis : start.axes()) {
        Plan longer = start;
        longer.extents[axis.name] = factor * start.extent(axis.name);
        if (prober.fails_on_every_seed(longer)) return longer;
      }
    }
  }
  return std::nullopt;
}

using Topics = std::set<std::string>;

template <class Predicate>
Topics topics_where(const std::vector<Clause>& clauses, Predicate is_wanted) {
  Topics topics;
  for (const Clause& clause : clauses) {
    if (is_wanted(clause)) topics.insert(clause.topic);
  }
  return topics;
}

bool is_nested(const Topics& a, const Topics& b) {
  return std::ranges::includes(a, b) || std::ranges::includes(b, a);
}

}  // namespace

Trigger::Trigger(const Plan& shrunk, const Plan& original, const PlanSource& plans,
                 Prober& prober) {
  Plan base = shrunk;
  is_marginal_ = !prober.fails_on_every_seed(shrunk);
  std::vector<Plan> alike = with_other_values(shrunk, prober);
  alike.insert(alike.begin(), shrunk);
  const std::optional<Plan> steady = is_marginal_ ? steadier(alike, prober) : shrunk;
  if (steady) base = *steady;
  if (!steady) prober.expect_luck();

  std::vector<Plan> larger;
  if (const Plan roomy = with_room(base); roomy != base && prober.probe(roomy) == Probe::fails) {
    larger.push_back(roomy);
  }
  // The original's other choices are left out, since a second fault may lie in them.
  Plan stretched = original;
  stretched.layouts = base.layouts;
  stretched.in_place = base.in_place;
  stretched.threads = base.threads;
  if (stretched != base && stretched.work() <= std::max(4 * base.work(), kLeastWitnessWork) &&
      prober.probe(stretched) == Probe::fails) {
    larger.push_back(stretched);
  }
  clauses_ = choice_clauses(base, larger, prober);
  if (steady) std::ranges::move(extent_clauses(base, prober), std::back_inserter(clauses_));
  // Where rounding hides a fault in smaller cases, their size is no threshold.
  if (is_marginal_)
    std::erase_if(clauses_, [](auto& one) { return one.kind == Clause::threshold; });
  for (const Clause& clause : clauses_) {
    if (clause.kind == Clause::values) needed_values_.push_back(clause.condition);
  }
  for (const Plan& plan : alike) widen_to(Facts(plan));
  if (clauses_.empty()) return;

  prober.renew_budget();
  std::vector<Plan> all = witnesses(base, plans, prober);
  all.insert(all.end(), larger.begin(), larger.end());
  all.insert(all.end(), alike.begin() + 1, alike.end());
  all.push_back(base);
  test(all, prober);

  const Facts facts(original);
  for (const Clause& clause : clauses_) {
    const bool is_cause = clause.tells_faults_apart() && clause.kind != Clause::values;
    if (is_cause && !facts.meet(clause.condition)) unmet_by_original_.push_back(clause.condition);
  }
  widen_to(facts);
}

bool Trigger::has_a_cause() const {
  return std::ranges::any_of(
      clauses_, [](auto& one) { return one.tells_faults_apart() && one.kind != Clause::values; });
}

// Failing cases with fresh extents and attributes, as far as the clauses leave those free.
std::vector<Plan> Trigger::witnesses(const Plan& shrunk, const PlanSource& plans,
                                     Prober& prober) const {
  const double most_work = std::max(16 * shrunk.work(), kLeastWitnessWork);
  std::vector<Plan> found;
  for (std::int64_t index = 0; index < kFreshCases && found.size() < kMostWitnesses; ++index) {
    const Plan fresh = plans(kFirstFreshCase + index);
    Plan plan = shrunk;
    plan.attributes = fresh.attributes;
    plan.extents = fresh.extents;
    plan.seed = fresh.seed;
    impose_unmet(plan, nullptr);
    if (plan.work() <= most_work && Facts(plan).meet_all(conditions()) &&
        prober.probe(plan) == Probe::fails) {
      found.push_back(std::move(plan));
    }
  }
  return found;
}

// Attributes come first, since they decide which axes there are.
void Trigger::impose_unmet(Plan& plan, const Clause* varied) const {
  for (const bool takes_attributes : {true, false}) {
    const Facts facts(plan);
    for (const Clause& clause : clauses_) {
      if ((clause.kind == Clause::attribute) == takes_attributes &&
          (varied == nullptr || clause.topic != varied->topic) && !facts.meet(clause.condition)) {
        clause.impose(plan);
      }
    }
  }
}

// A topic is tested again after each change to its clauses, and dropped if they never settle.
void Trigger::test(const std::vector<Plan>& witnesses, Prober& prober) {
  for (const std::string& topic : topics_where(clauses_, [](auto&) { return true; })) {
    bool is_settled = false;
    for (int round = 0; round < kMostRounds && !is_settled; ++round) {
      const auto clause = std::ranges::find(clauses_, topic, &Clause::topic);
      is_settled = clause == clauses_.end() || test_topic(Clause(*clause), witnesses, prober);
    }
    if (!is_settled || prober.is_exhausted()) {
      std::erase_if(clauses_, [&](const Clause& one) { return one.topic == topic; });
    }
  }
  std::erase_if(clauses_, [](const Clause& one) { return !one.is_confirmed; });
}

// False if some case that breaks a clause has failed.
bool Trigger::test_topic(const Clause& varied, const std::vector<Plan>& witnesses, Prober& prober) {
  const std::size_t choices = varied.variations.size();
  // The first variation is the plainest, so it meets every witness. The others take turns.
  const std::size_t repeats = choices == 0 ? 0 : std::max<std::size_t>(3, kFewestTests / choices);
  bool has_held = true;
  for (std::size_t choice = 0; choice < choices; ++choice) {
    const std::size_t count = choice == 0 ? std::max(repeats, 2 * witnesses.size()) : repeats;
    for (std::size_t turn = 0; turn < count; ++turn) {
      // The last witness is the one that the clauses came from, and the surest to show a pass.
      Plan plan =
          turn == 0 ? witnesses.back() : witnesses[(choice * repeats + turn) % witnesses.size()];
      plan.seed += turn;
      varied.variations[choice](plan);
      impose_unmet(plan, &varied);
      const Facts facts(plan);
      std::vector<Clause*> broken;
      for (Clause& clause : clauses_) {
        if (!facts.meet(clause.condition)) broken.push_back(&clause);
      }
      if (broken.empty()) break;
      const Probe result = prober.probe(plan);
      if (result == Probe::passes && broken.size() == 1) broken[0]->is_confirmed = true;
      if (result == Probe::fails) widen_to(facts);
      has_held = has_held && result != Probe::fails;
    }
  }
  return has_held;
}

void Trigger::widen_to(const Facts& facts) {
  std::vector<Clause> kept;
  for (Clause& clause : clauses_) {
    if (clause.widen_to(facts)) kept.push_back(std::move(clause));
  }
  clauses_ = std::move(kept);
}

bool Trigger::stretch_to(const Facts& facts) {
  const auto stands = [&](auto& one) {
    return one.kind == Clause::threshold || facts.meet(one.condition);
  };
  // A NaN or an overflow may fail at any size, for a reason of its own.
  const bool has_other_cause = needed_values_.empty() && facts.may_have_extreme_values();
  if (has_other_cause || !std::ranges::all_of(clauses_, stands)) return false;
  widen_to(facts);
  return true;
}

bool Trigger::merge(const Trigger& other, const Plan& others_plan, const Plan& others_original) {
  const auto compare = [&](auto is_wanted) {
    return std::pair(topics_where(clauses_, is_wanted), topics_where(other.clauses_, is_wanted));
  };
  const auto [mine, theirs] = compare(std::mem_fn(&Clause::tells_faults_apart));
  const auto [my_attributes, their_attributes] =
      compare([](auto& one) { return one.kind == Clause::attribute; });
  const auto [my_rest, their_rest] =
      compare([](auto& one) { return one.tells_faults_apart() && one.kind != Clause::values; });
  const Facts shrunk(others_plan);
  const bool has_own_cause = !mine.empty() && !theirs.empty();
  // One fault may show in several kinds of values, and a fault of rounding in any by chance.
  const bool is_same =
      has_own_cause ? is_nested(mine, theirs) || (!my_rest.empty() && my_rest == their_rest)
                    : shrunk.meet_all(conditions()) ||
                          (is_nested(my_attributes, their_attributes) &&
                           (mine == theirs ||
                            (my_rest == their_rest && (is_marginal_ || other.is_marginal_))));
  if (!is_same) return false;
  widen_to(shrunk);
  widen_to(Facts(others_original));
  return true;
}

Conditions Trigger::conditions() const {
  Conditions all;
  for (const Clause& clause : clauses_) all.push_back(clause.condition);
  return all;
}

Conditions Trigger::aggravating() const {
  Conditions all = needed_values_;
  std::erase_if(all, [&](const Condition& needed) {
    return std::ranges::any_of(clauses_, [&](const Clause& clause) {
      return std::ranges::count(clause.condition.facts, needed.facts[0]) > 0;
    });
  });
  return all;
}

}  // namespace gradgate
