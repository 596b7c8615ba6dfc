cmake_minimum_required(VERSION 3.16)
project(@NAME@ LANGUAGES C)

add_library(@NAME@_plugin MODULE backend.c)
target_link_libraries(@NAME@_plugin PRIVATE m)
set_target_properties(@NAME@_plugin PROPERTIES PREFIX "" OUTPUT_NAME @NAME@)

find_package(gradgate REQUIRED)
enable_testing()
# Every op that the plugin has is checked. To fail when one is lost, list them after OPS.
gradgate_add_conformance_test(NAME conformance BACKEND @NAME@_plugin)
