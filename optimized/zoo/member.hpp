// The roster of zoo.so. `--backend zoo:NAME` runs a member like any other plugin.
#pragma once

#include <cstddef>

#include "gradgate/backend.h"

namespace gradgate {

struct ZooMember {
  const char* name;
  bool is_faulty;
  const char* description;
  const char* ops;  // A glob, in which ?(...) is optional.
};

}  // namespace gradgate

// Null past the last member. Only the self-test reads this; the checks never learn who is who.
extern "C" GRADGATE_EXPORT const gradgate::ZooMember* gradgate_zoo_member(std::size_t index);
