// One GoogleTest test for each op and type, named as in Plugin.Conforms/softmax_grad_f32:
//   GRADGATE_CONFORMANCE_TESTS(Plugin, "./my_kernels.so", {.ops = {"softmax*"}});
//   GRADGATE_CONFORMANCE_TESTS(Lambdas, my_kernels(), {.level = "quick"});
// What follows the suite's name goes to gradgate::conformance_tests, once main has begun.
#pragma once

#include <gtest/gtest.h>

#include <iostream>

#include "gradgate/conformance.hpp"

namespace gradgate::detail {

class ConformanceFixture : public testing::TestWithParam<ConformanceTest> {
 protected:
  static void check(const char* file, int line) {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    const ConformanceResult result = GetParam().run(
        {std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()});
    if (result.passed) {
      std::cout << result.report;
    } else {
      ADD_FAILURE_AT(file, line) << result.report;
    }
  }
};

}  // namespace gradgate::detail

#define GRADGATE_CONFORMANCE_TESTS(Suite, ...)                                              \
  class Suite : public ::gradgate::detail::ConformanceFixture {};                           \
  TEST_P(Suite, Conforms) { check(__FILE__, __LINE__); }                                    \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                                         \
                           ::testing::ValuesIn(::gradgate::conformance_tests(__VA_ARGS__)), \
                           ::testing::PrintToStringParamName())
