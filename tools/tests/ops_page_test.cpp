// docs/ops.md ends with a table that is made from the op records and the backends' declarations.
#include "conformance/cases/case.hpp"
#include "conformance/tests/folder.hpp"
#include "conformance/workers/locate.hpp"
#include "reference/catalogue/catalogue.hpp"
#include "reference/core/errors.hpp"
#include "tools/tests/onednn.hpp"

namespace gradgate::tests {
namespace {

const std::string kHead =
    "| Op | What it is | `cpu` | `cuda` | `cudnn` | `onednn` |\n|---|---|---|---|---|---|\n";

std::string types_of(Backend& backend, const std::string& name, const Op& op) {
  std::vector<std::string> names;
  for (const DType dtype : op.dtypes) {
    if (backend.declare(name, dtype)) names.push_back(name_of(dtype));
  }
  return names.size() == op.dtypes.size() ? "yes" : join(names, " ");
}

// A forward op's row stands for its gradient too, so the two must agree unless it has none.
std::string support_of(Backend& backend, const Op& op) {
  std::string forward = types_of(backend, op.name, op);
  const std::string gradient = op.name + "_grad";
  if (std::ranges::count(built_in_catalogue(), gradient, &Op::name) == 0) return forward;
  const std::string backward = types_of(backend, gradient, op);
  if (backward.empty() && !forward.empty()) return forward + ", forward";
  EXPECT_EQ(forward, backward) << op.name;
  return forward;
}

TEST(OpsPage, IsCurrent) {
  const std::string emulations = GRADGATE_BUILD_DIRECTORY "/tests/";
  if (!std::filesystem::exists(emulations + "cudnn_emulation.so")) {
    GTEST_SKIP() << "the cudnn backend is not built";
  }
  std::vector<std::unique_ptr<Backend>> backends;
  for (const std::string& name :
       {std::string("cpu"), emulations + "cuda_emulation.so", emulations + "cudnn_emulation.so"}) {
    backends.push_back(backend_in_worker(name, {kDefaultMemoryLimit}).open());
  }
  const std::string version = pinned_onednn();
  if (!version.starts_with("oneDNN 2.6.")) GTEST_SKIP() << "the page is of oneDNN 2.6: " << version;
  backends.push_back(backend_in_worker("onednn", {kDefaultMemoryLimit}).open());
  const std::string page = text_of(GRADGATE_SOURCE_DIRECTORY "/docs/ops.md");
  std::string current = page.substr(0, page.find("| Op | What it is |")) + kHead;
  for (const Op& op : built_in_catalogue()) {
    if (op.gradient || op.name.ends_with("_grad")) continue;
    current += "| `" + op.name + "` | " + op.summary + " |";
    for (const auto& backend : backends) current += " " + support_of(*backend, op) + " |";
    current += "\n";
  }
  write_file(GRADGATE_BUILD_DIRECTORY "/ops.md", {current});
  EXPECT_TRUE(page == current) << "copy " GRADGATE_BUILD_DIRECTORY "/ops.md to docs/";
}

}  // namespace
}  // namespace gradgate::tests
