# A project of its own: cmake -S . -B build -DCMAKE_PREFIX_PATH=<where gradgate is installed>
cmake_minimum_required(VERSION 3.20)
project(kernels_test LANGUAGES CXX)

find_package(gradgate REQUIRED)
find_package(GTest REQUIRED)

add_executable(kernels_test kernels_test.cpp)
target_link_libraries(kernels_test PRIVATE gradgate::conformance GTest::gtest_main)

enable_testing()
include(GoogleTest)
gtest_discover_tests(kernels_test)
