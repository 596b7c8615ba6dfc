#include "gradcheck/search.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "gradcheck/function_pair.hpp"
#include "gradcheck/sparsity.hpp"
#include "reference/core/dtype.hpp"
#include "reference/core/recipe.hpp"

namespace gradgate::differences {
namespace {

using Elements = std::vector<std::int64_t>;

constexpr double kSharpResolution = 1e-3;
constexpr std::size_t kMostWrongElements = 4;
constexpr std::int64_t kUsualCallsForGroup = 12;
// What it takes to measure every column at once, and the fewest elements for which that pays.
constexpr std::int64_t kCallsForAllColumns = 120;
constexpr std::int64_t kFewestColumnsAtOnce = 1 << 14;

// Steps that are powers of two would be whole periods of sin(2^k pi x), which then looks flat.
constexpr double kIrregular = 0.97;

// Only a cautious estimate may report an element as wrong. A bold one uses only the measured noise
// and starts from larger steps, so it can confirm elements that a cautious one cannot.
enum class NoiseModel : std::uint8_t { cautious, bold };

enum class State : std::uint8_t { open, examined, nonsmooth, wrong };

bool any_has_moved(const std::vector<Slope>& slopes) {
  return std::any_of(slopes.begin(), slopes.end(), [](auto& slope) { return slope.has_moved; });
}

class Search {
 public:
  Search(const Survey& survey, std::size_t input, GradcheckResult& result)
      : survey_(survey),
        functions_(survey.functions),
        input_(input),
        scales_(survey.scales[input]),
        result_(result),
        perturber_(survey.functions),
        key_(random_bits(survey.key, input)),
        first_call_(functions_.forward_calls()),
        states_(scales_.size(), State::open),
        resolutions_(scales_.size(), HUGE_VAL) {}

  GradcheckResult::Coverage run(const Budget& budget, std::string& doubt) {
    for (std::size_t element = 0; element < scales_.size(); ++element) {
      if (scales_[element] == 0) states_[element] = State::nonsmooth;
    }
    if (std::ssize(scales_) <= kSmall) {
      for (std::int64_t element = 0; element < std::ssize(scales_) && !is_full(); ++element) {
        if (states_[element] == State::open) examine(element);
      }
    } else {
      examine_jumps(budget);
      refine(budget);
    }
    if (!has_failed()) doubt += examine_ties();
    for (const std::int64_t element : pending_ties_) reopen(element);
    // NaN is never right, even where nothing can be measured.
    const Vector& gradient = survey_.probes[0].claims[input_].gradient;
    for (std::int64_t element = 0; element < std::ssize(gradient); ++element) {
      if (std::isnan(gradient[element]) && states_[element] == State::nonsmooth) reopen(element);
    }
    return coverage();
  }

 private:
  std::int64_t spent() const { return functions_.forward_calls() - first_call_; }
  bool has_failed() const { return !result_.wrong_elements.empty(); }
  bool is_full() const { return result_.wrong_elements.size() >= kMostWrongElements; }

  void reopen(std::int64_t element) {
    states_[element] = State::examined;
    resolutions_[element] = HUGE_VAL;
  }

  // Functions vary on the scale of their argument, as log does, or of 1, as exp does. Steps start
  // from the larger and go down to the smaller.
  double length_of(std::int64_t element) const { return std::max(scales_[element], 1.0); }

  std::vector<Slope> differentiate(std::span<const Component> components, NoiseModel manner,
                                   const Vector* cautious_noise = nullptr) {
    double finest = 1;
    for (const Component& component : components) {
      finest = std::min(finest, scales_[component.element] / length_of(component.element));
    }
    const double epsilon = functions_.epsilon();
    const double anchor = finest_step(epsilon) * (components.size() == 1 ? finest : 1);
    const double bottom = epsilon * finest;
    if (manner == NoiseModel::bold) {
      return perturber_.differentiate({input_, components}, {16 * kIrregular, anchor, bottom},
                                      survey_.noise.measured, survey_.noise.measured);
    }
    // An error estimate of order h^4 meets noise of order epsilon / h near epsilon^(1/5).
    const double top = std::min(16 * std::pow(epsilon, 0.2), kIrregular / 2);
    return perturber_.differentiate(
        {input_, components}, {top, anchor, bottom},
        cautious_noise != nullptr ? *cautious_noise : survey_.noise.cautious,
        survey_.noise.measured);
  }

  // Records that an error larger than `visible` along this direction would have been detected.
  void confirm(const Claim& claim, std::span<const Component> components, double visible,
               bool has_moved) {
    // A flat function's zero gradient has no scale, so measure the resolution against 1.
    const double least_size = claim.typical == 0 && !has_moved ? 1 : 0;
    for (const auto& [element, length] : components) {
      const double size = std::max(claim.size(element), least_size) * std::fabs(length);
      const double resolution = visible == 0 ? 0 : visible / size;
      if (resolution < resolutions_[element]) resolutions_[element] = resolution;
    }
  }

  bool blames(const Probe& probe, const Component& component, const std::vector<Slope>& slopes) {
    const Claim& claim = probe.claims[input_];
    const Comparison comparison =
        compare(probe, {input_, {&component, 1}}, slopes, kDeviationsForBlame);
    const bool is_finite = std::isfinite(comparison.claimed);
    double allowed = is_finite ? comparison.uncertainty : comparison.forward_uncertainty;
    // In a tie, such as the median of three equal numbers, perturbing one element may change
    // nothing although it may take a share of the gradient. widest_spread bounds that share.
    if (claim.jumps(component.element)) allowed += claim.widest_spread * component.length;
    if (comparison.is_within(allowed) || !(allowed < HUGE_VAL)) return false;
    // NaN is no subgradient, but an infinity may be the slope of a cusp.
    if (std::isnan(comparison.claimed) && is_at_edge(slopes)) return false;
    if (std::isinf(comparison.claimed) && is_nonsmooth(slopes)) return false;
    if (!is_finite && is_infinitely_steep(component)) return false;
    const double steepest = (std::fabs(comparison.measured) + allowed) / component.length;
    const bool may_overflow = steepest > facts(functions_.inputs()[input_].dtype).largest;
    if (std::isinf(comparison.claimed) && may_overflow) return false;
    // With no kink to explain the scatter, the function may vary faster than the finest step.
    if (is_finite && claim.scatters(component.element) && !is_nonsmooth(slopes)) return false;
    if (comparison.claimed == 0 && is_on_a_plateau(component, slopes)) return false;

    GradcheckResult::WrongElement wrong{.input = input_,
                                        .element = component.element,
                                        .backward = claim.gradient[component.element],
                                        .differences = comparison.measured / component.length,
                                        .uncertainty = allowed / component.length};
    if (probe.unit_at >= 0) {
      const auto [output, element] = functions_.locate_output(probe.unit_at);
      wrong.output = static_cast<std::int64_t>(output);
      wrong.output_element = element;
    }
    result_.wrong_elements.push_back(wrong);
    states_[component.element] = State::wrong;
    return true;
  }

  // Whether the forward is exactly constant over a step that the slopes predict would change it, as
  // floor is. Large steps see only the average slope of such a step function.
  bool is_on_a_plateau(const Component& component, const std::vector<Slope>& slopes) {
    double step = HUGE_VAL;
    for (std::size_t output = 0; output < slopes.size(); ++output) {
      const double rounding =
          functions_.epsilon() * (std::fabs(functions_.outputs()[output]) + survey_.reach[output]);
      step = std::min(step, 2 * rounding / std::fabs(slopes[output].value));
    }
    step = std::max(step, 2 * functions_.epsilon() * scales_[component.element] / component.length);
    return perturber_.evaluate({input_, {&component, 1}}, step) == functions_.outputs() ||
           perturber_.evaluate({input_, {&component, 1}}, -step) == functions_.outputs();
  }

  // Whether the difference quotient keeps growing as the step shrinks, as for cbrt at 0.
  bool is_infinitely_steep(const Component& component) {
    const double step =
        finest_step(functions_.epsilon()) * scales_[component.element] / component.length;
    for (const double side : {step, -step}) {
      const std::optional<Vector> near = perturber_.evaluate({input_, {&component, 1}}, side);
      const std::optional<Vector> far = perturber_.evaluate({input_, {&component, 1}}, 64 * side);
      for (std::size_t output = 0; near && far && output < near->size(); ++output) {
        const double centre = functions_.outputs()[output];
        const double rise = std::fabs((*near)[output] - centre) -
                            4 * functions_.epsilon() * (std::fabs(centre) + survey_.reach[output]);
        if (rise > std::fabs((*far)[output] - centre) / 48) return true;
      }
    }
    return false;
  }

  static bool is_at_edge(const std::vector<Slope>& slopes) {
    return std::any_of(slopes.begin(), slopes.end(), [](auto& slope) { return slope.is_edge; });
  }

  static bool is_nonsmooth(const std::vector<Slope>& slopes) {
    return std::any_of(slopes.begin(), slopes.end(),
                       [](auto& slope) { return slope.is_kink || slope.is_edge; });
  }

  // Whether every upstream gradient agrees with the slopes, in which case they confirm the group.
  bool accept(std::span<const Component> components, const std::vector<Slope>& slopes,
              std::span<const std::int64_t> outputs = {}) {
    const bool is_single = components.size() == 1;
    std::vector<std::pair<const Claim*, double>> detectable_errors;
    for (const Probe& probe : survey_.probes) {
      const Comparison comparison =
          compare(probe, {input_, components}, slopes,
                  is_single ? kDeviationsForBlame : kDeviationsForSuspicion, outputs);
      if (!comparison.is_within(comparison.uncertainty)) return false;
      if (probe.unit_at >= 0) continue;
      detectable_errors.emplace_back(
          &probe.claims[input_],
          std::max(comparison.sharp_uncertainty, std::fabs(comparison.discrepancy())));
    }
    const bool has_moved = !outputs.empty() || any_has_moved(slopes);
    for (const auto& [claim, visible] : detectable_errors)
      confirm(*claim, components, visible, has_moved);
    return true;
  }

  // At a discontinuity of the backward, its measured scatter is not rounding error.
  double rounding_at_a_jump(const Probe& probe, std::int64_t element) const {
    return std::sqrt(functions_.epsilon()) * probe.claims[input_].size(element);
  }

  bool lies_between_slopes(const Component& component, const std::vector<Slope>& slopes) const {
    return std::ranges::all_of(survey_.probes, [&](const Probe& probe) {
      const Comparison comparison =
          compare(probe, {input_, {&component, 1}}, slopes, kDeviationsForBlame);
      const double rounding = rounding_at_a_jump(probe, component.element) * component.length;
      return comparison.is_within(comparison.forward_uncertainty + rounding);
    });
  }

  // A forward that adds a large constant is piecewise constant, on pieces wider than the steps that
  // measured its noise. So before an element is reported, the jumps between pieces count as noise.
  std::vector<Slope> column(const Component& component, bool is_suspect) {
    const Direction direction{input_, {&component, 1}};
    std::vector<Slope> slopes = differentiate(direction.components, NoiseModel::cautious);
    const auto agrees = [&](const Probe& probe) {
      const Comparison comparison = compare(probe, direction, slopes, kDeviationsForBlame);
      return comparison.is_within(comparison.uncertainty);
    };
    if (std::ranges::none_of(slopes, &Slope::has_plateau)) return slopes;
    if (!is_suspect && std::ranges::all_of(survey_.probes, agrees)) return slopes;
    const double epsilon = functions_.epsilon();
    const double finest = finest_step(epsilon) * scales_[component.element] / component.length;
    Vector noise = perturber_.plateau_heights(direction, finest, balanced_step(epsilon), slopes);
    for (std::size_t output = 0; output < noise.size(); ++output) {
      noise[output] = std::max(noise[output], survey_.noise.cautious[output]);
    }
    if (noise == survey_.noise.cautious) return slopes;
    return differentiate(direction.components, NoiseModel::cautious, &noise);
  }

  // Checks one column of the Jacobian. Only this can report an element as wrong.
  void examine(std::int64_t element, const Probe* suspicious = nullptr) {
    const Component component{element, length_of(element)};
    std::vector<Slope> slopes = column(component, suspicious != nullptr);
    states_[element] = State::examined;
    if (suspicious != nullptr && blames(*suspicious, component, slopes)) return;
    // Try the unit upstream gradients (stored last) first, since they also identify the output.
    for (auto probe = survey_.probes.rbegin(); probe != survey_.probes.rend(); ++probe) {
      if (blames(*probe, component, slopes)) return;
    }
    if (suspicious != nullptr) {
      // The outputs that this element does not move add only noise.
      Vector upstream = suspicious->upstream;
      for (std::size_t output = 0; output < upstream.size(); ++output) {
        if (!slopes[output].has_moved) upstream[output] = 0;
      }
      const Probe narrowed = probe_backward(functions_, survey_.scales, upstream, key_);
      if (blames(narrowed, component, slopes)) return;
    }

    accept({&component, 1}, slopes);
    if (resolutions_[element] <= kConfirmingResolution && !is_nonsmooth(slopes)) return;
    const double cautious_resolution = resolutions_[element];
    // Bold steps may be wider than the distance to the next kink.
    const bool fits_a_kink = is_nonsmooth(slopes) && lies_between_slopes(component, slopes);
    slopes = differentiate({&component, 1}, NoiseModel::bold);
    const bool agrees = accept({&component, 1}, slopes);
    if (!is_nonsmooth(slopes)) {
      // A disagreement too small to report still prevents confirming the element.
      if (!agrees && cautious_resolution > kConfirmingResolution) resolutions_[element] = HUGE_VAL;
      return;
    }
    if (fits_a_kink || is_at_edge(slopes) || lies_between_slopes(component, slopes)) {
      states_[element] = State::nonsmooth;
    } else if (survey_.probes[0].claims[input_].is_among_neighbours(element)) {
      states_[element] = State::nonsmooth;
      pending_ties_.push_back(element);
    }
  }

  // Handles elements where the backward is discontinuous first, since they would spoil any group.
  void examine_jumps(const Budget& budget) {
    const Claim& claim = survey_.probes[0].claims[input_];
    Elements plausible;
    for (std::int64_t element = 0; element < std::ssize(scales_); ++element) {
      if (states_[element] != State::open || !claim.jumps(element)) continue;
      if (claim.is_among_neighbours(element)) {
        plausible.push_back(element);
      } else if (spent() < budget.in_all / 2 && !is_full()) {
        examine(element);
      } else {
        states_[element] = State::examined;
      }
    }
    // Examine a sample of the rest. If the forward has a kink at each, assume that it has at all.
    const std::int64_t count = std::ssize(plausible);
    const std::int64_t samples = std::min<std::int64_t>(count, 8);
    bool are_kinks = true;
    for (std::int64_t sample = 0; sample < samples && !is_full(); ++sample) {
      const std::int64_t element = plausible[sample * count / samples];
      examine(element);
      are_kinks = are_kinks && states_[element] == State::nonsmooth;
    }
    for (const std::int64_t element : plausible) {
      if (are_kinks && states_[element] == State::open) states_[element] = State::nonsmooth;
    }
  }

  // A direction that moves each set of tied elements together, for ties with a nonsmooth element.
  std::vector<Component> along_ties() const {
    const Vector& values = functions_.inputs()[input_].values;
    std::map<double, Elements> ties;
    for (std::size_t element = 0; element < states_.size(); ++element) {
      if (states_[element] == State::nonsmooth && scales_[element] != 0) ties[values[element]];
    }
    for (std::int64_t element = 0; !ties.empty() && element < std::ssize(values); ++element) {
      const auto tie = scales_[element] == 0 ? ties.end() : ties.find(values[element]);
      if (tie != ties.end()) tie->second.push_back(element);
    }
    std::vector<Component> components;
    for (const auto& [value, elements] : ties) {
      if (elements.size() == 1) continue;
      const double length = length_of(elements[0]) * random_weight(key_, elements[0]);
      for (const std::int64_t element : elements) components.push_back({element, length});
    }
    return components;
  }

  // Each tied element may take any share of the gradient, but the shares must sum to the derivative
  // along the tie. Returns a description of any mismatch.
  std::string examine_ties() {
    const std::vector<Component> components = along_ties();
    if (components.empty()) return "";
    const std::vector<Slope> slopes = differentiate(components, NoiseModel::cautious);
    const Probe& probe = survey_.probes[0];
    const Comparison comparison = compare(probe, {input_, components}, slopes, kDeviationsForBlame);
    if (is_nonsmooth(slopes) || !std::isfinite(comparison.claimed)) return "";
    double allowed = comparison.forward_uncertainty;
    for (const auto& [element, length] : components) {
      allowed += rounding_at_a_jump(probe, element) * std::fabs(length);
    }
    if (comparison.is_within(allowed)) {
      std::erase_if(pending_ties_, [&](std::int64_t element) {
        return std::ranges::find(components, element, &Component::element) != components.end();
      });
      return "";
    }
    for (const Component& component : components) reopen(component.element);
    return describe_ties(functions_, input_, comparison.claimed, comparison.measured);
  }

  void pursue(const Probe& probe, std::vector<Component> components, const Comparison& comparison) {
    const Measure rough = [&](std::span<const Component> some) {
      return rough_discrepancy(functions_, perturber_, probe, {input_, some});
    };
    const Measure careful = [&](std::span<const Component> some) {
      return compare(probe, {input_, some}, differentiate(some, NoiseModel::cautious), 0)
          .discrepancy();
    };
    double discrepancy = comparison.discrepancy();
    double allowed = comparison.sharp_uncertainty;
    while (std::fabs(discrepancy) > allowed && !components.empty() && !is_full()) {
      const std::size_t known = result_.wrong_elements.size();
      std::size_t suspect = 0;
      for (const Measure* measure : {&rough, &careful}) {
        suspect = locate(components, discrepancy, *measure);
        if (states_[components[suspect].element] == State::open) {
          examine(components[suspect].element, &probe);
        }
        if (result_.wrong_elements.size() > known) break;
      }
      if (result_.wrong_elements.size() == known) return;
      const GradcheckResult::WrongElement& wrong = result_.wrong_elements.back();
      discrepancy -= (wrong.backward - wrong.differences) * components[suspect].length;
      allowed += wrong.uncertainty * std::fabs(components[suspect].length);
      components.erase(components.begin() + static_cast<std::ptrdiff_t>(suspect));
    }
  }

  void project(std::span<const std::int64_t> group) {
    if (group.size() == 1) return examine(group[0]);
    key_ = random_bits(key_, 0);
    std::vector<Component> components;
    components.reserve(group.size());
    for (const std::int64_t element : group) {
      components.push_back({element, length_of(element) * random_weight(key_, element)});
    }
    const std::vector<Slope> slopes = differentiate(components, NoiseModel::cautious);
    for (const Probe& probe : survey_.probes) {
      const Comparison comparison =
          compare(probe, {input_, components}, slopes, kDeviationsForSuspicion);
      // If pursue finds no wrong element, the group stays open and is split later.
      if (!comparison.is_within(comparison.sharp_uncertainty)) {
        return pursue(probe, std::move(components), comparison);
      }
    }
    accept(components, slopes);
    if (std::any_of(group.begin(), group.end(),
                    [&](auto element) { return resolutions_[element] > kConfirmingResolution; })) {
      accept(components, differentiate(components, NoiseModel::bold));
    }
  }

  // Where each output depends on one element, confirms the elements one by one from a single
  // direction. Groups would need calls in proportion to the elements. It blames none.
  void confirm_columns_at_once(const Elements& open) {
    std::vector<Component> components;
    for (const std::int64_t element : open) components.push_back({element, length_of(element)});
    const double step = balanced_step(functions_.epsilon());
    const auto sources =
        sources_of_outputs(perturber_, functions_.outputs(), {input_, components}, 16 * step);
    if (!sources) return;
    const std::vector<Slope> slopes = differentiate(components, NoiseModel::cautious);
    Elements moved;
    for (std::int64_t output = 0; output < std::ssize(slopes); ++output) {
      if (!slopes[output].has_moved || (*sources)[output] == kNoSource) continue;
      moved.push_back(output);
    }
    const auto source_of = [&](std::int64_t output) { return (*sources)[output]; };
    std::ranges::stable_sort(moved, {}, source_of);
    for (auto first = moved.begin(), end = first; first != moved.end(); first = end) {
      while (end != moved.end() && source_of(*end) == source_of(*first)) ++end;
      const bool is_smooth = std::none_of(first, end, [&](auto output) {
        return slopes[output].is_kink || slopes[output].is_edge;
      });
      if (is_smooth) accept({&components[source_of(*first)], 1}, slopes, {first, end});
    }
  }

  // Starts with all elements in one group. Noise grows as the square root of a group's size, so
  // unresolved groups shrink by the square of their shortfall, and are sorted by magnitude.
  void refine(Budget budget) {
    std::int64_t group_size = 0;
    bool has_tried_columns = false;
    while (!has_failed()) {
      const bool is_sharpening = group_size > 0 && spent() < budget.for_sharpening / 2;
      const double goal = is_sharpening ? kSharpResolution : kConfirmingResolution;
      Elements open;
      Vector shortfalls;
      for (std::int64_t element = 0; element < std::ssize(scales_); ++element) {
        if (states_[element] != State::open || resolutions_[element] <= goal) continue;
        open.push_back(element);
        if (group_size > 0) shortfalls.push_back(resolutions_[element] / goal);
      }
      if (open.empty()) return;

      const std::int64_t count = std::ssize(open);
      if (group_size > 0 && count >= kFewestColumnsAtOnce &&
          spent() + kCallsForAllColumns < budget.in_all &&
          !std::exchange(has_tried_columns, true)) {
        confirm_columns_at_once(open);
        continue;
      }
      const std::int64_t limit = is_sharpening ? budget.for_sharpening : budget.in_all;
      if (group_size == 0) {
        group_size = count;
      } else {
        const std::int64_t affordable = (limit - spent()) / kUsualCallsForGroup;
        const double shortfall = std::max(median_magnitude(shortfalls), 2.0);
        const auto wanted = static_cast<std::int64_t>(
            static_cast<double>(std::min(group_size, count)) / (2 * shortfall * shortfall));
        const std::int64_t smallest = affordable > 0 ? (count - 1) / affordable + 1 : group_size;
        if (smallest >= group_size) {
          if (!is_sharpening) return;
          budget.for_sharpening = 0;
          continue;
        }
        group_size = std::max(wanted, smallest);
        // Sort only coarsely, to keep neighbours together: they tend to affect the same outputs.
        const auto band = [&](auto element) { return std::ilogb(scales_[element]) / 8; };
        std::stable_sort(open.begin(), open.end(),
                         [&](auto a, auto b) { return band(a) < band(b); });
      }
      for (std::int64_t first = 0; first < count && !has_failed(); first += group_size) {
        if (group_size < count && spent() >= budget.in_all) return;
        project(std::span(open).subspan(first, std::min(group_size, count - first)));
      }
    }
  }

  GradcheckResult::Coverage coverage() const {
    GradcheckResult::Coverage coverage;
    for (std::size_t element = 0; element < states_.size(); ++element) {
      if (states_[element] == State::wrong) continue;
      if (states_[element] == State::nonsmooth) {
        ++coverage.nonsmooth;
      } else if (resolutions_[element] <= kConfirmingResolution) {
        ++coverage.confirmed;
        coverage.resolution = std::max(coverage.resolution, resolutions_[element]);
      } else if (!has_failed()) {
        ++coverage.unresolved;
      }
    }
    return coverage;
  }

  const Survey& survey_;
  FunctionPair& functions_;
  std::size_t input_;
  const Vector& scales_;
  GradcheckResult& result_;
  Perturber perturber_;
  std::uint64_t key_;
  std::int64_t first_call_;
  std::vector<State> states_;
  Vector resolutions_;
  // Nonsmooth elements whose gradient matches only the backward's own values at nearby points, as
  // for the median of three equal numbers. They stay unresolved unless examine_ties accepts them.
  Elements pending_ties_;
};

}  // namespace

void search_input(const Survey& survey, std::size_t input, const Budget& budget,
                  GradcheckResult& result, std::string& doubt) {
  result.inputs[input] = Search(survey, input, result).run(budget, doubt);
}

}  // namespace gradgate::differences
