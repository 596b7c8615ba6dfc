#include "reference/catalogue.hpp"

#include "reference/errors.hpp"
#include "reference/text.hpp"

namespace gradgate {

// Each is defined by a file in ops/.
void add_activations(Catalogue& catalogue);
void add_attention(Catalogue& catalogue);
void add_rope(Catalogue& catalogue);
void add_elementwise(Catalogue& catalogue);
void add_indexed_ops(Catalogue& catalogue);
void add_linear_ops(Catalogue& catalogue);
void add_normalisations(Catalogue& catalogue);
void add_pooling(Catalogue& catalogue);
void add_rearrangements(Catalogue& catalogue);
void add_reductions(Catalogue& catalogue);
void add_softmaxes(Catalogue& catalogue);
void add_coco_read(Catalogue& catalogue);
void add_constant_pad(Catalogue& catalogue);
void add_fused_batch_norm(Catalogue& catalogue);
void add_image_flip(Catalogue& catalogue);
void add_ofrecord_raw_decode(Catalogue& catalogue);
void add_network_layers(Catalogue& catalogue);

const Catalogue& built_in_catalogue() {
  static const Catalogue catalogue = [] {
    Catalogue ops;
    add_fused_batch_norm(ops);
    add_normalisations(ops);
    add_softmaxes(ops);
    add_linear_ops(ops);
    add_attention(ops);
    add_rope(ops);
    add_pooling(ops);
    add_activations(ops);
    add_elementwise(ops);
    add_reductions(ops);
    add_rearrangements(ops);
    add_indexed_ops(ops);
    add_constant_pad(ops);
    add_image_flip(ops);
    add_ofrecord_raw_decode(ops);
    add_coco_read(ops);
    add_network_layers(ops);
    return ops;
  }();
  return catalogue;
}

NamedOp find_op(const Catalogue& catalogue, std::string_view name) {
  for (const Op& op : catalogue) {
    if (same_ignoring_case(op.name, name)) return {&op, nullptr};
    for (const Alias& alias : op.aliases) {
      if (same_ignoring_case(alias.name, name)) return {&op, &alias};
    }
  }
  std::vector<std::string> known;
  for (const Op& op : catalogue) {
    known.push_back(op.name);
    for (const Alias& alias : op.aliases) known.push_back(alias.name);
  }
  throw_unknown("op", name, known);
}

}  // namespace gradgate
