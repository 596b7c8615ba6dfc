// Every member of the zoo gets its verdict. `gradgate selftest` gives the honest ones more cases.
#include <gtest/gtest.h>

#include "conformance/session/selftest.hpp"
#include "conformance/workers/locate.hpp"

namespace gradgate {
namespace {

Results results_on(const ZooMember& member, const std::string& suffix, RunOptions options) {
  options.selection = {{member.ops}};
  options.investigates = false;
  const std::string name = std::string("zoo:") + member.name + suffix;
  return run(built_in_catalogue(), {backend_in_worker(name, {options.gate.memory_limit})}, options)
      .results;
}

TEST(Zoo, ADefaultRunCatchesEveryFault) {
  for (const ZooMember& member : zoo_members()) {
    if (!member.is_faulty) continue;
    EXPECT_EQ(exit_status(results_on(member, "", {.stops_at_first_failure = true})),
              kDoesNotConform)
        << member.name;
  }
}

TEST(Zoo, EveryHonestKernelConforms) {
  for (const ZooMember& member : zoo_members()) {
    if (member.is_faulty) continue;
    EXPECT_EQ(exit_status(results_on(member, "", {.level = Level::quick})), kConforms)
        << member.name;
  }
}

TEST(Zoo, AFaultyKernelConformsOnceItsFaultIsFixed) {
  int count = 0;
  for (const ZooMember& member : zoo_members()) {
    const Results results = results_on(member, ",fixed", {.level = Level::quick, .cases = 30});
    if (!results.backends[0].available) continue;
    EXPECT_EQ(exit_status(results), kConforms) << member.name;
    ++count;
  }
  EXPECT_GE(count, 38);
}

}  // namespace
}  // namespace gradgate
