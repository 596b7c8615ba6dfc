#include "conformance/search/generator.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include "conformance/search/case_factors.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

struct LevelFacts {
  const char* name;
  std::int64_t cases;
  std::int64_t block;  // The cases that are designed together.
};

constexpr std::array<LevelFacts, 3> kLevels = {
    {{"quick", 100, 100}, {"standard", 500, 500}, {"deep", 5000, 1000}}};

const LevelFacts& facts(Level level) { return kLevels[static_cast<std::size_t>(level)]; }

}  // namespace

struct Generator::State {
  // Each row depends on those before it, so they are made in order and kept.
  struct CaseBlock {
    Draw draw;
    std::vector<Sizing> sizings;
    std::optional<Design> design;  // Until the block is complete.
    std::map<Design::Row, bool> valid_options;
    std::vector<Design::Row> rows;
  };

  Plan plain;
  Level level;
  Pins pins;
  std::uint64_t key;
  CaseFactors factors{plain, level, pins, key};

  // For each call of a workload: cases of its own size, and of any.
  std::vector<Generator> at_size, around;

  std::mutex mutex;
  std::map<std::int64_t, CaseBlock> blocks;

  State(Plan plain_plan, Level own_level, Pins own_pins, std::uint64_t own_key)
      : plain(std::move(plain_plan)), level(own_level), pins(std::move(own_pins)), key(own_key) {}

  std::pair<Design::Row, Sizing> choices_of(std::int64_t index) {
    constexpr std::size_t kMostBlocks = 32;
    const std::int64_t size = facts(level).block, number = index / size, place = index % size;
    const std::lock_guard lock(mutex);
    if (!blocks.contains(number)) {
      if (blocks.size() == kMostBlocks) blocks.erase(blocks.begin());
      Draw draw{rc::Random(random_bits(~key, number))};
      std::vector<Sizing> sizings = schedule_of_sizes(draw, *plain.op, level, size);
      blocks.emplace(number, CaseBlock{draw, std::move(sizings), factors.design(size)});
    }
    CaseBlock& block = blocks.at(number);
    while (std::ssize(block.rows) <= place) {
      // The first case ignores its row's values and layouts, so the row must not count.
      const Sizing sizing = block.rows.empty() ? Sizing::empty : block.sizings[block.rows.size()];
      block.rows.push_back(
          factors.next_row(*block.design, sizing, block.draw, block.valid_options));
    }
    if (std::ssize(block.rows) == size) {
      block.design.reset();
      block.valid_options.clear();
    }
    return {block.rows[place], block.sizings[place]};
  }
};

std::string name_of(Level level) { return facts(level).name; }

Level parse_level(std::string_view name) {
  std::vector<std::string> known;
  for (std::size_t index = 0; index < kLevels.size(); ++index) {
    if (same_ignoring_case(name, kLevels[index].name)) return static_cast<Level>(index);
    known.emplace_back(kLevels[index].name);
  }
  throw_unknown("level", name, known);
}

std::int64_t default_case_count(Level level) { return facts(level).cases; }

void allow_rank(std::vector<AttributeRule>& settings, std::size_t rank) {
  const AttributeValue wanted = static_cast<std::int64_t>(rank);
  for (AttributeRule& rule : settings) {
    if (rule.name == "rank" && std::ranges::count(rule.choices, wanted) == 0)
      rule.choices = {wanted};
  }
}

void pin_extents(const Pins& pins, Plan& plan) {
  for (const auto& [name, extent] : pins.extents) plan.extents[name] = extent;
  if (!pins.shape) return;
  const AxisNames names = plan.op->first_axes(plan.attributes);
  for (std::size_t axis = 0; axis < pins.shape->size(); ++axis)
    plan.extents[names.at(axis)] = (*pins.shape)[axis];
}

Generator::Generator(const Op& op, DType dtype, Level level, const Pins& pins, std::uint64_t seed) {
  Plan plain = Plan::simplest(op, dtype);
  for (const auto& [name, values] : pins.attributes) {
    if (is_operand_type(name)) plain.attributes.set(name, values.front());
  }
  if (pins.constraints) plain = plain.constrained(*pins.constraints);
  state_ = std::make_shared<State>(std::move(plain), level, pins,
                                   stream_key(seed, op.name + " " + name_of(dtype)));
  for (const auto& [number, plan] : pins.calls) {
    Pins own{.constraints = pins.constraints};
    for (const auto& [name, value] : plan.attributes) own.attributes[name] = {value};
    state_->around.emplace_back(op, dtype, level, own, random_bits(seed, number));
    state_->at_size.emplace_back(op, dtype, level, Pins{own.attributes, {}, plan.extents}, seed);
  }
}

Generator Generator::constrained(const Constraints& further) const {
  return Generator(std::make_shared<State>(state_->plain.constrained(further), state_->level,
                                           state_->pins, stream_key(state_->key, "constrained")));
}

bool Generator::is_pinned() const {
  const Pins& pins = state_->pins;
  return pins.has_extents() || !pins.attributes.empty() || pins.constraints;
}

std::int64_t Generator::call_count() const { return std::ssize(state_->around); }

// The first case is an ordinary one, so that even the shortest run checks some numbers.
Plan Generator::draw(std::int64_t index) const {
  const Plan& plain = state_->plain;
  if (const auto& example = plain.op->cases.example; example && (index == 0 || example->is_alone)) {
    return Plan::of_example(*plain.op, plain.dtype);
  }
  if (const std::int64_t calls = call_count(); calls > 0) {
    constexpr std::int64_t kRoundsForEachAtSize = 8;
    const std::int64_t round = index / calls, call = index % calls;
    if (round == 0) return state_->pins.calls[call].plan;
    return (round % kRoundsForEachAtSize == 0 ? state_->at_size : state_->around)[call].draw(round);
  }
  const auto [row, sizing] = state_->choices_of(index);
  const rc::Gen<Plan> plans = drawing([&, &row = row, sizing = sizing](Draw& draw) {
    return state_->factors.plan_of(row, sizing, index == 0, draw);
  });
  return plans(rc::Random(random_bits(state_->key, index)), rc::kNominalSize).value();
}

}  // namespace gradgate
