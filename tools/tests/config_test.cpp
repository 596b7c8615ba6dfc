#include "tools/tests/gate_test.hpp"

namespace gradgate::tests {
namespace {

class Configs : public GateTest {
 protected:
  CommandResult with(const std::string& text, const std::string& arguments = "run") const {
    write_file(folder_ / "gate.toml", {text});
    return gradgate(arguments + " --config gate.toml");
  }
};

const std::string kMatmul =
    "op = \"matmul\"\ndtype = [\"f32\", \"f64\"]\ncases = 3\nout = \"results\"\n";

TEST_F(Configs, HoldAnyOptionAndGiveWayToSectionsAndTheCommandLine) {
  const std::string text =
      kMatmul +
      "shapes = \"M 7, 7 M\"  # Square.\nstrict = true\n[run]\ncases = 5\n[bench]\ntime = 1\n";
  EXPECT_TRUE(exits(with(text), 0, "10 cases"));
  EXPECT_EQ(result("/strict"), "true");
  EXPECT_EQ(result("/groups/0/reached/extents/K"), "[7,7]");
  EXPECT_TRUE(exits(with(text, "run --cases 2 --dtype f32"), 0, "2 cases"));
  EXPECT_TRUE(
      exits(with("out = \"x\"\nop = \"relu\"\ncases = 1\njobs = 2", "export"), 0, "4 cases"));
}

TEST_F(Configs, MayBeSavedAsOnWindows) {
  EXPECT_TRUE(
      exits(with("\xef\xbb\xbfop = 'relu'\r\nmemory_limit = 99\r\ncases = 2\r\n"), 0, "8 cases"));
}

TEST_F(Configs, AreRefusedWhereAKeyWouldBeLost) {
  EXPECT_TRUE(exits(with("stirct = true"), 2, "gate.toml: unknown option 'stirct'"));
  EXPECT_TRUE(exits(with("[rnu]\nstrict = true"), 2, "unknown command 'rnu'"));
  EXPECT_TRUE(exits(with("[verify]\ncases = 3"), 2, "unknown option 'cases'"));
  EXPECT_TRUE(exits(with(kMatmul + "op = \"relu\""), 2, "op is given twice"));
  EXPECT_TRUE(exits(with("cases = many"), 2, "--cases"));
  EXPECT_TRUE(exits(gradgate("run --config none.toml"), 2, "none.toml"));
}

}  // namespace
}  // namespace gradgate::tests
