#include "conformance/search/sizes.hpp"

#include <algorithm>
#include <cmath>

namespace gradgate {
namespace {

struct SizingRule {
  Sizing sizing;
  std::array<double, 3> cases;  // In a thousand, at each level.
  double work;                  // The most that one may take. See Plan::work.
};

// Large cases are few, because they take most of a run's time.
constexpr SizingRule kSizingRules[] = {
    {Sizing::invalid, {30, 30, 30}, 0x1p13},      {Sizing::empty, {30, 24, 24}, 0x1p13},
    {Sizing::small, {220, 170, 170}, 0x1p14},     {Sizing::medium, {60, 50, 50}, 0x1p15},
    {Sizing::unit_axes, {120, 100, 100}, 0x1p14}, {Sizing::one_axis, {260, 270, 270}, 0x1p14},
    {Sizing::two_tails, {40, 36, 36}, 0x1p15},    {Sizing::long_sum, {80, 70, 70}, 0x1p15},
    {Sizing::longer_sum, {0, 20, 20}, 0x1p18},    {Sizing::past_16_bits, {0, 10, 10}, 0x1p18},
    {Sizing::millions, {0, 0, 2}, 0x1p18},        {Sizing::tiled, {130, 180, 180}, 0x1p15},
    {Sizing::large, {20, 24, 24}, 0x1p17},        {Sizing::largest, {10, 6, 6}, 0x1.4p19},
    {Sizing::wide_rows, {0, 4, 4}, 0x1.4p19},     {Sizing::scaled_layer, {10, 6, 6}, 0x1p18},
    {Sizing::model_layer, {0, 0, 3}, 0x1p27}};

constexpr std::int64_t kWidestTile = 128;

double quota_of(const SizingRule& rule, const Op& op, Level level) {
  const Sizing sizing = rule.sizing;
  const bool has_layers = !op.cases.model_layers.empty();
  if (op.reader) {
    // A file can be broken in many more ways than a shape can.
    if (sizing == Sizing::invalid) return 160;
    if (sizing >= Sizing::tiled) return 0;
  }
  if ((sizing == Sizing::millions && op.cases.is_costly) ||
      (sizing == Sizing::model_layer && !has_layers) ||
      (sizing == Sizing::scaled_layer && !has_layers && op.cases.timed_layers.empty())) {
    return 0;
  }
  return rule.cases[static_cast<std::size_t>(level)];
}

// From `octave`, a power of two, up to twice that. `bits` decide what the remainder leaves open.
std::int64_t extent_from(std::int64_t octave, Remainder remainder, std::uint32_t bits) {
  if (octave < 4) return octave;
  const std::int64_t tile = std::min(octave, kWidestTile);
  const std::int64_t whole = octave + (bits >> 8) % (octave / tile) * tile;
  const std::int64_t pairs = bits % (tile / 2);
  switch (remainder) {
    case Remainder::half:
      return octave == kWidestTile / 2 ? octave : whole + tile / 2;
    case Remainder::one_over:
      return whole + 1;
    case Remainder::one_under:
      return whole - 1;
    case Remainder::odd:
      return whole + 2 * pairs + 1;
    case Remainder::even:
      return whole + 2 * (pairs | 1);
    default:
      return whole;
  }
}

class Sizer {
 public:
  Sizer(Draw& draw, const SizeChoice& choice, Plan& plan)
      : draw_(draw), choice_(choice), plan_(plan) {
    is_restricted_ = !plan.extents.empty() || plan.op->cases.example;
    for (Axis& axis : plan.axes()) {
      if (!axis.is_drawn) plan.extents.try_emplace(axis.name, 2);
      is_restricted_ = is_restricted_ || axis.is_constrained();
      if (!plan.extents.contains(axis.name)) slots_.push_back({std::move(axis)});
    }
  }

  void draw(Level level) {
    if (slots_.empty()) return;
    double budget = kSizingRules[static_cast<std::size_t>(choice_.sizing)].work;
    // Products are few, are where kernels tile most, and have three axes or more to fill.
    if (plan_.op->multiply_adds && choice_.sizing < Sizing::largest) {
      budget *= choice_.sizing == Sizing::large || level == Level::quick ? 2 : 4;
    }
    // What is fixed may be large itself, and then leaves the other axes a little room.
    if (is_restricted_) {
      constexpr double kMostRoom = 0x1p22;
      const double room = choice_.sizing > Sizing::tiled    ? 48
                          : choice_.sizing == Sizing::tiled ? 8
                                                            : 3;
      budget = std::max({budget, 3 * work(), std::min(room * work(), kMostRoom)});
    }
    if (const CaseSpace& cases = plan_.op->cases;
        cases.example && choice_.sizing >= Sizing::largest) {
      constexpr double kMostAroundExample = 0x1p23;
      const double example = cases.work(plan_.dtype, plan_.attributes, cases.example->extents);
      budget = std::max(budget, std::min(2 * example, kMostAroundExample));
    }
    draw_slots();
    const bool is_tiny = choice_.sizing <= Sizing::small || choice_.sizing == Sizing::unit_axes;
    while ((is_restricted_ || !is_tiny) && work() > budget && halve_one()) {
    }
    // Attributes such as a large output size can make even the one long axis too costly.
    constexpr double kMostExcess = 8;
    for (Slot& slot : slots_) slot.is_kept = slot.is_kept && choice_.sizing == Sizing::millions;
    while (!is_tiny && work() > kMostExcess * budget && halve_one()) {
    }
    write();
  }

 private:
  struct Slot {
    Axis axis;
    std::int64_t size = 1;  // The extent, or its octave if it has a remainder.
    std::optional<Remainder> remainder;
    std::uint32_t bits = 0;
    bool is_kept = false;  // It is the point of the case, so the others give way.
  };

  void write() {
    for (const Slot& slot : slots_) {
      plan_.extents[slot.axis.name] = allowed_extent(
          slot.axis,
          slot.remainder ? extent_from(slot.size, *slot.remainder, slot.bits) : slot.size);
    }
  }

  double work() {
    write();
    // An empty axis must not let the others grow without limit.
    const auto is_empty = [](const auto& axis) { return axis.second == 0; };
    if (std::ranges::none_of(plan_.extents, is_empty)) return plan_.work();
    Plan filled = plan_;
    std::erase_if(filled.extents, is_empty);
    return filled.work();
  }

  void draw_slots() {
    switch (choice_.sizing) {
      case Sizing::invalid:
      case Sizing::small:
        return fill(2, 5);
      case Sizing::empty:
        fill(1, 4);
        any_slot(draw_.percent(50)).size = 0;
        return;
      case Sizing::medium:
        return fill(2, 12);
      case Sizing::unit_axes:
        fill(2, 7);
        for (Slot& slot : slots_) slot.size = draw_.percent(40) ? 1 : slot.size;
        return;
      case Sizing::one_axis:
        for (Slot& slot : slots_) slot.size = draw_.one_of({1, 2, 2, 3, 3});
        lengthen(any_slot(choice_.lengthens_sums), 4 << choice_.octave).is_kept = true;
        return;
      case Sizing::two_tails:
        fill(1, 3);
        lengthen(any_slot(choice_.lengthens_sums), 4 << draw_.between(0, 2)).is_kept = true;
        lengthen(any_slot(!choice_.lengthens_sums), 4 << draw_.between(0, 6)).is_kept = true;
        return;
      case Sizing::long_sum:
        // Past 256 and 2048, where adding 1 no longer changes a bf16 or an f16 accumulator.
        return add_long_sum(draw_.percent(50) ? draw_.between(257, 1100)
                                              : draw_.between(2049, 4096));
      case Sizing::longer_sum:
        return add_long_sum(draw_.between(4097, 1 << draw_.between(13, 16)));
      case Sizing::millions:
        return add_long_sum(draw_.between(1 << 20, 1 << 22));
      case Sizing::past_16_bits: {
        fill(1, 2);
        Slot& slot = any_slot(choice_.lengthens_sums);
        slot.size = 0x10000 + draw_.between(-1, 3);
        slot.is_kept = true;
        return;
      }
      case Sizing::wide_rows:
        return add_wide_rows();
      case Sizing::scaled_layer:
      case Sizing::model_layer:
        for (Slot& slot : slots_) {
          if (choice_.layer.contains(slot.axis.name)) slot.size = choice_.layer.at(slot.axis.name);
        }
        return;
      default:
        return add_tiles();
    }
  }

  void fill(std::int64_t low, std::int64_t high) {
    for (Slot& slot : slots_) slot.size = draw_.between(low, high);
  }

  std::vector<Slot*> slots_where(const std::function<bool(const Axis&)>& is_wanted) {
    std::vector<Slot*> some, all;
    for (Slot& slot : slots_) {
      if (is_wanted(slot.axis)) some.push_back(&slot);
      all.push_back(&slot);
    }
    return some.empty() ? all : some;
  }

  Slot& any_slot(bool is_reduced) {
    return *draw_.one_of(
        slots_where([&](const Axis& axis) { return axis.is_reduced == is_reduced; }));
  }

  Slot& lengthen(Slot& slot, std::int64_t octave) {
    const auto any = static_cast<Remainder>(draw_.index_below(kRemainderWeights.size() - 1));
    slot.size = octave;
    slot.remainder = choice_.remainder == Remainder::mixed ? any : choice_.remainder;
    slot.bits = draw_.between(0, 0xffff);
    return slot;
  }

  // The other reduced axes take a factor of the length, or 1. The longest takes the rest.
  void add_long_sum(std::int64_t length) {
    fill(1, 3);
    if (draw_.percent(25)) lengthen(any_slot(false), 4 << draw_.between(0, 3));
    const std::vector<Slot*> reduced =
        slots_where([](const Axis& axis) { return axis.is_reduced; });
    Slot* longest = draw_.one_of(reduced);
    const bool is_shared = draw_.percent(60);
    for (Slot* slot : reduced) {
      const auto root = static_cast<std::int64_t>(std::sqrt(static_cast<double>(length)));
      *slot = {.axis = slot->axis, .size = is_shared ? draw_.between(1, root) : 1, .is_kept = true};
      if (slot != longest) length = (length + slot->size - 1) / slot->size;
    }
    longest->size = length;
  }

  // Gives the others their usual extents.
  std::vector<Slot*> tiled_slots() {
    for (Slot& slot : slots_) {
      slot.size = slot.axis.usual.empty() ? draw_.between(1, 3) : draw_.one_of(slot.axis.usual);
    }
    return slots_where([](const Axis& axis) { return axis.usual.empty(); });
  }

  void add_tiles() {
    std::vector<Slot*> tiled = tiled_slots();
    const auto take_one = [&] {
      std::swap(tiled[draw_.index_below(tiled.size())], tiled.back());
      Slot* taken = tiled.back();
      tiled.pop_back();
      return taken;
    };
    const Proportions proportions =
        choice_.sizing == Sizing::largest ? Proportions::free : choice_.proportions;
    if (proportions == Proportions::one_row && tiled.size() > 1) take_one()->size = 1;
    while (proportions == Proportions::two_long && tiled.size() > 2) take_one();
    is_square_ = proportions == Proportions::equal;
    const std::int64_t octave = tiled.size() == 1                  ? 1 << draw_.between(8, 19)
                                : proportions == Proportions::free ? 2 * kWidestTile
                                                                   : 8 * kWidestTile;
    for (Slot* slot : tiled) {
      lengthen(*slot, octave);
      if (is_square_) *slot = {slot->axis, octave, tiled[0]->remainder, tiled[0]->bits};
    }
  }

  void add_wide_rows() {
    std::vector<Slot*> tiled = tiled_slots();
    for (Slot* slot : tiled) slot->size = 1;
    const auto reduced = std::find_if(tiled.rbegin(), tiled.rend(),
                                      [](const Slot* slot) { return slot->axis.is_reduced; });
    Slot* row = reduced == tiled.rend() ? tiled.back() : *reduced;
    std::erase(tiled, row);
    if (!tiled.empty()) lengthen(*draw_.one_of(tiled), 512);
    lengthen(*row, 512).is_kept = true;
  }

  // Long axes give way down to a tile of 64, then batches down to two, and then the rest.
  bool halve_one() {
    std::int64_t batch = 1;
    for (const Slot& slot : slots_) batch *= slot.axis.is_batch() ? slot.size : 1;
    const auto urgency = [&](const Slot& slot) -> std::int64_t {
      if (slot.size <= 1 || (slot.is_kept && !is_restricted_)) return 0;
      if (choice_.sizing < Sizing::tiled || slot.axis.usual.empty()) return slot.size;
      if (!slot.axis.is_batch()) return slot.size / 8;
      return choice_.sizing >= Sizing::largest || is_restricted_ ? 2 * kWidestTile + 1
             : batch > 2                                         ? 65
                                                                 : 33;
    };
    const std::size_t first = draw_.index_below(slots_.size());
    Slot* chosen = &slots_[first];
    for (std::size_t step = 1; step < slots_.size(); ++step) {
      Slot& slot = slots_[(first + step) % slots_.size()];
      if (urgency(slot) > urgency(*chosen)) chosen = &slot;
    }
    if (urgency(*chosen) == 0) return false;
    for (Slot& slot : slots_) {
      if (&slot == chosen || (is_square_ && chosen->remainder && slot.remainder)) {
        slot.size = (slot.size + 1) / 2;
      }
    }
    return true;
  }

  Draw& draw_;
  const SizeChoice& choice_;
  Plan& plan_;
  std::vector<Slot> slots_;
  bool is_restricted_;
  bool is_square_ = false;
};

}  // namespace

std::vector<Sizing> schedule_of_sizes(Draw& draw, const Op& op, Level level, std::int64_t cases) {
  double total = 0;
  for (const SizingRule& rule : kSizingRules) total += quota_of(rule, op, level);
  std::vector<std::pair<double, Sizing>> turns = {{-1, Sizing::small}};
  for (const SizingRule& rule : kSizingRules) {
    const double quota = quota_of(rule, op, level);
    const double start = static_cast<double>(draw.between(0, 899)) / 1000;
    for (int turn = 0; turn < quota / total * static_cast<double>(cases) * 2; ++turn) {
      turns.emplace_back((start + turn) / quota, rule.sizing);
    }
  }
  std::ranges::sort(turns);
  std::vector<Sizing> schedule;
  for (const auto& turn : std::span(turns).first(cases)) schedule.push_back(turn.second);
  return schedule;
}

void draw_extents(Draw& draw, const SizeChoice& choice, Level level, Plan& plan) {
  Sizer(draw, choice, plan).draw(level);
}

std::int64_t allowed_extent(const Axis& axis, std::int64_t drawn) {
  constexpr std::int64_t kLargestSmall = 12;
  constexpr std::int64_t kFirstFew = 4;
  const std::int64_t place = std::max<std::int64_t>(drawn - 1, 0);
  if (!axis.listed.empty()) {
    if (drawn <= kLargestSmall) return axis.listed[place % std::ssize(axis.listed)];
    return std::ranges::min(axis.listed, {}, [&](auto one) { return std::abs(one - drawn); });
  }
  const std::int64_t choices = (axis.most - axis.least) / axis.step + 1;
  std::int64_t steps = std::max<std::int64_t>(drawn - axis.least + axis.step / 2, 0) / axis.step;
  if (axis.is_constrained() && drawn <= kLargestSmall)
    steps = axis.step > kFirstFew ? place % kFirstFew : place;
  // Wrap around, since clamping would give most long axes one extent.
  const std::int64_t first = axis.least == 0 && choices > 1 ? 1 : 0;  // Never to an empty axis.
  if (steps >= choices) steps = first + (steps - choices) % (choices - first);
  return axis.least + steps * axis.step;
}

}  // namespace gradgate
