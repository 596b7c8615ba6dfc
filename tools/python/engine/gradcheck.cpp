// Finite differences over functions that the caller runs.

#include "gradgate/gradcheck.hpp"

#include "tools/python/engine/caller.hpp"

namespace gradgate {

// Here so that the archives find them by their arguments.
template <class Archive>
static void fields(Archive& archive, GradcheckResult::WrongElement& value) {
  archive(value.input, value.element, value.output, value.output_element, value.backward,
          value.differences, value.uncertainty);
}

template <class Archive>
static void fields(Archive& archive, GradcheckResult::Coverage& value) {
  archive(value.confirmed, value.nonsmooth, value.unresolved, value.resolution);
}

namespace python {
namespace {

enum class Request : std::uint8_t { forward, backward, result };

// An array with its values as one block of bytes, which is far quicker than number by number.
struct Packed {
  DType dtype = DType::f64;
  Shape shape;
  std::string bytes;
};

template <class Archive>
void fields(Archive& archive, Packed& value) {
  archive(value.dtype, value.shape, value.bytes);
}

std::vector<Packed> pack(const Arrays& arrays) {
  std::vector<Packed> packed;
  for (const Array& array : arrays) {
    const auto* bytes = reinterpret_cast<const char*>(array.values.data());
    packed.push_back({array.dtype, array.shape, {bytes, array.values.size() * sizeof(double)}});
  }
  return packed;
}

Arrays unpack(wire::Reader& reader) {
  Arrays arrays;
  for (const Packed& packed : reader.next<std::vector<Packed>>()) {
    std::vector<double> values(packed.bytes.size() / sizeof(double));
    packed.bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(double));
    arrays.push_back({std::move(values), packed.shape, packed.dtype});
  }
  return arrays;
}

Arrays call(Caller& caller, Request request, const Arrays& inputs, const Arrays& upstream) {
  try {
    caller.tell(request, pack(inputs), pack(upstream));
    wire::Reader reader = caller.listen();
    if (const auto error = reader.next<std::string>(); !error.empty()) {
      throw std::runtime_error(error);
    }
    return unpack(reader);
  } catch (const CallerGone&) {
    throw GradcheckInterruption();
  }
}

}  // namespace

int serve_gradcheck(Caller& caller) {
  wire::Reader reader = caller.listen();
  const GradcheckOptions options{.seed = reader.next<std::uint64_t>()};
  const Arrays point = unpack(reader);
  try {
    const GradcheckResult result =
        gradcheck([&](const Arrays& inputs) { return call(caller, Request::forward, inputs, {}); },
                  [&](const Arrays& inputs, const Arrays& upstream) {
                    return call(caller, Request::backward, inputs, upstream);
                  },
                  point, options);
    caller.tell(Request::result, result.verdict, result.cause, result.message,
                result.wrong_elements, result.inputs);
  } catch (const GradcheckInterruption&) {
    throw CallerGone();
  }
  return 0;
}

}  // namespace python
}  // namespace gradgate
