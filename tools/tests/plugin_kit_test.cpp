// What a plugin's author relies on: the interface stays, and new-backend does no harm.
#include <gmock/gmock.h>

#include "tools/tests/command.hpp"

namespace gradgate::tests {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

using PluginKit = CommandTest;

TEST_F(PluginKit, APluginOfTheFirstInterfaceStillRuns) {
  const CommandResult run =
      gradgate_run("--strict --op leaky_relu --dtype f64 --cases 60 --backend " +
                   built("tests/interface_1.so:board"));
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_GT(verdicts().pass, 5);
  EXPECT_EQ(result("/backends/0/description"), "first interface, board");
  EXPECT_EQ(result("/groups/0/declined"), "vectors only");
  EXPECT_EQ(result("/groups/0/declared/1"), "in place");
}

// The body of each struct and enum, without comments and spacing.
std::vector<std::string> bodies_of(const std::string& header) {
  std::string text = text_of(GRADGATE_SOURCE_DIRECTORY "/" + header);
  for (std::size_t at = text.find("/*"); at != std::string::npos; at = text.find("/*")) {
    text.erase(at, text.find("*/", at) + 2 - at);
  }
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  std::vector<std::string> bodies;
  for (std::size_t end = text.find('}'); end != text.rfind('}'); end = text.find('}', end + 1)) {
    const std::size_t start = text.rfind(';', text.rfind('{', end)) + 1;
    bodies.push_back(text.substr(start, end - start));
  }
  return bodies;
}

TEST(Interface, OnlyGrowsAtTheEndOfAStructOrAnEnum) {
  const auto first = bodies_of("tools/tests/data/interface_1/gradgate/backend.h");
  const auto current = bodies_of("include/gradgate/backend.h");
  ASSERT_EQ(first.size(), 14);
  for (const std::string& body : first) {
    // Those without a size cannot grow.
    const bool is_fixed = body.starts_with("typedef") && body.find("struct_size") == body.npos;
    if (is_fixed) {
      EXPECT_THAT(current, testing::Contains(body));
    } else {
      EXPECT_THAT(current, testing::Contains(StartsWith(body)));
    }
  }
}

TEST_F(PluginKit, NewBackendOverwritesNothing) {
  ASSERT_EQ(shell("mkdir mine empty && echo kernel >mine/backend.c && echo text >file").status, 0);
  for (const auto& [name, cause] : {std::pair{"mine", "mine: is not empty"},
                                    {"file", "file: cannot create the folder"},
                                    {"file/inner", "file/inner: cannot create the folder"},
                                    {"'a\"b'", "must be 1 to 64 ASCII letters"},
                                    {"''", "must be 1 to 64 ASCII letters"}}) {
    const CommandResult run = gradgate(std::string("new-backend ") + name);
    EXPECT_EQ(run.status, 2) << name;
    EXPECT_THAT(run.output, HasSubstr(cause));
  }
  EXPECT_EQ(shell("ls . mine; cat mine/backend.c file").output,
            ".:\nempty\nfile\nmine\n\nmine:\nbackend.c\nkernel\ntext\n");
  EXPECT_EQ(gradgate("new-backend empty/").status, 0);
  EXPECT_THAT(text_of(folder_ / "empty/backend.c"), HasSubstr(".name = \"empty\""));
}

TEST_F(PluginKit, NewBackendLeavesNothingOnAFullDisk) {
  // The last file is the only one past this many blocks of 512 bytes.
  const CommandResult run = shell("ulimit -f 14; " + built("bin/gradgate") + " new-backend a/b/c");
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.output, HasSubstr("a/b/c/gradgate/backend.h: cannot write: File too large"));
  EXPECT_EQ(shell("ls").output, "");
}

}  // namespace
}  // namespace gradgate::tests
