#include "conformance/search/constraints.hpp"

#include <algorithm>
#include <numeric>

#include "conformance/search/plan.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

constexpr std::size_t kLongestConstraint = 1 << 14;  // In bytes.
constexpr std::string_view kAnyAxes = "...";
constexpr std::string_view kAnyExtent = "_";
constexpr std::string_view kAnyValue = "...";

std::string_view stripped(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

// Without their spaces, and without the empty ones.
std::vector<std::string> words_between(std::string_view text, char separator) {
  if (text.size() > kLongestConstraint) throw InputError("is longer than 16 KiB");
  std::vector<std::string> words;
  for (const std::string_view part : split(text, separator)) {
    if (!stripped(part).empty()) words.emplace_back(stripped(part));
  }
  return words;
}

std::pair<std::string, std::string> assignment(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos) throw InputError(quote(text) + " is not NAME=VALUE");
  if (text.rfind('=') != equals)
    throw InputError(quote(text) + " needs a ';' before each further name");
  return {std::string(stripped(text.substr(0, equals))),
          std::string(stripped(text.substr(equals + 1)))};
}

// "32,64,128", or in even steps "64,128,...,512" and "64,128,...". One number first steps by 1.
Axis parse_size(std::string name, const std::string& text) {
  const std::vector<std::string> words = words_between(text, ',');
  const auto dots = std::ranges::find(words, kAnyAxes);
  const auto extent = [](const std::string& word) { return element_count({parse_integer(word)}); };
  Axis size{std::move(name)};
  std::transform(words.begin(), dots, std::back_inserter(size.listed), extent);
  const std::vector<std::int64_t>& first = size.listed;
  if (first.empty()) throw InputError(size.name + " has no extent");
  if (dots == words.end()) {
    std::ranges::sort(size.listed);
    return size;
  }
  size.least = first[0];
  size.step = first.size() > 1 ? first[1] - first[0] : 1;
  if (dots + 1 != words.end()) size.most = extent(words.back());
  const auto is_uneven = [&](std::int64_t a, std::int64_t b) { return b - a != size.step; };
  if (size.step < 1 || size.most < first.back() || words.end() - dots > 2 ||
      std::ranges::adjacent_find(first, is_uneven) != first.end()) {
    throw InputError(quote(text) + " does not rise in even steps, as 64,128,...,512 does");
  }
  size.listed.clear();
  return size;
}

std::size_t first_forward_input(const Op& op) {
  return op.gradient && op.inputs.size() > 1 ? 1 : op.leading_upstreams;
}

// Calls visit(label, input, axis) for each labelled axis. False if a rank does not fit.
template <class Visit>
bool for_each_label(const Op& op, const std::vector<AxisNames>& patterns, const TensorTypes& types,
                    Visit visit) {
  std::size_t input = first_forward_input(op);
  for (auto pattern = patterns.begin(); pattern != patterns.end() && input < types.size();
       ++pattern, ++input) {
    const Shape& shape = types[input].shape;
    if (op.inputs[input].is_optional && is_absent(shape)) continue;
    const std::ptrdiff_t run = std::ssize(shape) - std::ssize(*pattern) + 1;
    if (std::ranges::count(*pattern, kAnyAxes) > 0 ? run < 0 : run != 1) return false;
    std::size_t axis = 0;
    for (const std::string& label : *pattern) {
      if (label != kAnyAxes && label != kAnyExtent) visit(label, input, axis);
      axis += label == kAnyAxes ? run : 1;
    }
  }
  return true;
}

// Finds the op's axes behind each label, by seeing which extents of the inputs follow which axis.
std::multimap<std::string, std::string> labelled_axes(const Op& op, DType dtype,
                                                      const Attributes& drawn,
                                                      const std::vector<AxisNames>& patterns) {
  constexpr std::int64_t kMarked = 96;  // Usual groups divide it, so that it is not rounded up.
  const std::vector<Axis> axes = op.cases.axes(drawn);
  std::multimap<std::string, std::string> found;
  for (const Axis& marked : patterns.empty() ? std::vector<Axis>() : axes) {
    Extents extents;
    for (const Axis& axis : axes) extents[axis.name] = axis.name == marked.name ? kMarked : 2;
    const TensorTypes types = op.drawn_types(dtype, drawn, extents);
    for_each_label(op, patterns, types, [&](auto& label, std::size_t input, std::size_t axis) {
      if (types[input].shape[axis] == kMarked) found.emplace(label, marked.name);
    });
  }
  return found;
}

// The op's own upper limit only keeps cases small, so it gives way.
void intersect(Axis& axis, const Axis& size) {
  axis.is_drawn = true;
  if (!axis.listed.empty() || !size.listed.empty()) {
    std::vector<std::int64_t> both = axis.listed.empty() ? size.listed : axis.listed;
    axis.most = kMostElements;
    std::erase_if(both, [&](auto extent) { return !axis.allows(extent) || !size.allows(extent); });
    if (both.empty()) throw InputError("no extent fits " + axis.name);
    axis.listed = std::move(both);
    return;
  }
  constexpr int kMostSteps = 1 << 12;
  std::int64_t least = size.least;
  const std::int64_t most = std::exchange(axis.most, kMostElements);
  if (least < axis.least) least += (axis.least - least) / size.step * size.step;
  for (int step = 0; step < kMostSteps && !axis.allows(least); ++step) least += size.step;
  if (!axis.allows(least) || least > size.most) throw InputError("no extent fits " + axis.name);
  axis.least = least;
  axis.step = std::max(axis.step, size.step) > kMostSteps ? std::max(axis.step, size.step)
                                                          : std::lcm(axis.step, size.step);
  axis.most = std::max(least, std::min(most, size.most));
}

}  // namespace

Constraints Constraints::parse(const Op& op, const ConstraintText& text) {
  Constraints all;
  for_option("shapes", [&] {
    for (const std::string& part : words_between(text.shapes, ',')) {
      const AxisNames& labels =
          all.shapes.emplace_back(part == "()" ? AxisNames() : words_between(part, ' '));
      if (labels.size() > kLargestRank + 1 || std::ranges::count(labels, kAnyAxes) > 1) {
        throw InputError(quote(part) + " must have at most 8 axes and one \"...\"");
      }
      const std::size_t input = first_forward_input(op) + all.shapes.size() - 1;
      if (part == "0" && input < op.inputs.size() && op.inputs[input].is_optional) {
        all.absent_inputs.insert(op.inputs[input].name);
        all.shapes.back() = {std::string(kAnyAxes)};
      }
      for (const std::string& label : labels) {
        if (label.find(';') != std::string::npos || label[0] == '[') {
          throw InputError(quote(text.shapes) + " is not written as 'B H L E, B H S E' is");
        }
        if (label[0] == '-' || (label[0] >= '0' && label[0] <= '9')) {
          all.sizes.push_back(parse_size(label, label));
        }
      }
    }
  });
  for_option("sizes", [&] {
    for (const std::string& part : words_between(text.sizes, ';')) {
      const auto [name, extents] = assignment(part);
      all.sizes.push_back(parse_size(name, extents));
    }
  });
  for_option("attr", [&] {
    for (const std::string& part : words_between(text.attributes, ';')) {
      const auto [name, value] = assignment(part);
      for (const AttributeRule& rule : op.drawn_rules()) {
        if (!rule.goes_by(name)) continue;
        all.named_attributes.insert(rule.name);
        if (value != kAnyValue) all.attributes[rule.name].push_back(rule.accept(value));
      }
    }
  });
  for (const auto* operands : {&op.inputs, &op.outputs}) {
    for (const OperandRule& operand : *operands) {
      if (text.is_dense_only) all.dense_operands.insert(operand.name);
    }
  }
  return all;
}

std::string Constraints::text() const {
  std::vector<std::string> parts;
  for (const auto& [follower, leader] : ties) parts.push_back(follower + "=" + leader);
  for (const Axis& size : sizes) {
    const bool is_listed = !size.listed.empty();
    parts.push_back(
        size.name + "=" +
        integers_text(is_listed ? size.listed : Shape{size.least, size.least + size.step}, ","));
    if (!is_listed)
      parts.back() += size.most == kMostElements ? ",..." : ",...," + std::to_string(size.most);
  }
  for (const auto& [name, choices] : attributes) {
    std::set<std::string> values;
    for (const AttributeValue& choice : choices) values.insert(attribute_text(choice));
    parts.push_back(name + "=" + join({values.begin(), values.end()}, " or "));
  }
  for (const std::string& input : absent_inputs) parts.push_back("no " + input);
  if (!dense_operands.empty())
    parts.push_back("dense " + join({dense_operands.begin(), dense_operands.end()}, ", "));
  return join(parts, "; ");
}

bool Constraints::has_label(const std::string& name) const {
  return std::ranges::any_of(shapes, [&](auto& one) { return std::ranges::count(one, name) > 0; });
}

void Constraints::narrow(const Op& op, DType dtype, const Attributes& drawn,
                         std::vector<Axis>& axes, AxisTies& all_ties) const {
  const auto leader_of = [&](const std::string& name) {
    const auto tied = std::ranges::find(all_ties, name, &AxisTies::value_type::first);
    return std::ranges::find(axes, tied == all_ties.end() ? name : tied->second, &Axis::name);
  };
  const auto tie = [&](const std::string& one, const std::string& other) {
    const auto follower = std::max(leader_of(one), leader_of(other));
    const auto leader = std::min(leader_of(one), leader_of(other));
    if (follower == axes.end() || follower == leader) return;
    intersect(*leader, *follower);
    for (auto& [name, its_leader] : all_ties) {
      if (its_leader == follower->name) its_leader = leader->name;
    }
    all_ties.emplace_back(follower->name, leader->name);
    axes.erase(follower);
  };
  const auto labelled = labelled_axes(op, dtype, drawn, shapes);
  for (const auto& [label, axis] : labelled) tie(axis, labelled.lower_bound(label)->second);
  for (const auto& [one, other] : ties) tie(one, other);
  for (const Axis& size : sizes) {
    const auto label = labelled.find(size.name);
    if (label == labelled.end() && has_label(size.name)) continue;
    const auto axis = leader_of(label == labelled.end() ? size.name : label->second);
    if (axis != axes.end()) intersect(*axis, size);
  }
}

bool Constraints::takes(const Op& op, const Attributes& drawn, const Extents& extents,
                        const TensorTypes& inputs) const {
  bool fits = std::ranges::all_of(attributes, [&](const auto& entry) {
    return std::ranges::any_of(entry.second, std::bind_front(is_same_value, drawn.at(entry.first)));
  });
  for (const std::string& name : absent_inputs)
    fits = fits && is_absent(inputs[op.input_index(name)].shape);
  Extents labelled;
  const bool has_ranks =
      for_each_label(op, shapes, inputs, [&](auto& label, auto input, auto axis) {
        const std::int64_t extent = inputs[input].shape[axis];
        fits = labelled.try_emplace(label, extent).first->second == extent && fits;
      });
  return fits && has_ranks && std::ranges::all_of(sizes, [&](const Axis& size) {
           const Extents& known = has_label(size.name) ? labelled : extents;
           return !known.contains(size.name) || size.allows(known.at(size.name));
         });
}

void require_known_names(const std::vector<const Op*>& ops, const ConstraintText& text) {
  const auto require = [](const char* kind, const std::string& list,
                          const std::set<std::string>& known) {
    for (const std::string& part : words_between(list, ';')) {
      const std::string name = assignment(part).first;
      if (!known.contains(name)) throw_unknown(kind, name, {known.begin(), known.end()});
    }
  };
  std::set<std::string> axes, attributes;
  for (const Op* op : ops) {
    for (const AxisNames& labels : Constraints::parse(*op, text).shapes)
      axes.insert(labels.begin(), labels.end());
    if (!text.sizes.empty()) axes.merge(axis_names(*op));
    for (const Measure& measure :
         op->measures(Plan::simplest(*op, op->dtypes.front()).attributes)) {
      axes.erase(measure.name);
    }
    for (const AttributeRule& rule : op->drawn_rules())
      attributes.insert({rule.name, rule.torch_name});
  }
  attributes.erase("");
  for_option("sizes", [&] { require("axis", text.sizes, axes); });
  for_option("attr", [&] { require("attribute", text.attributes, attributes); });
}

std::set<std::string> axis_names(const Op& op) {
  std::set<std::string> names;
  const auto add = [&](const Attributes& drawn) {
    for (const Axis& axis : op.cases.axes(drawn)) names.insert(axis.name);
    for (const Measure& measure : op.measures(drawn)) names.insert(measure.name);
  };
  const Attributes usual = Plan::simplest(op, op.dtypes.front()).attributes;
  add(usual);
  for (const AttributeRule& rule : op.drawn_rules()) {
    for (const AttributeValue& choice : rule.distinct_choices()) {
      Attributes drawn = usual;
      drawn.set(rule.name, choice);
      add(drawn);
    }
  }
  return names;
}

}  // namespace gradgate
