# gradgate_add_conformance_test(NAME name BACKEND target|name|path [BACKEND_OPTIONS text]
#                               [OPS glob...] [DTYPES type...] [ARGUMENTS argument...])
# Adds a CTest test, labelled gradgate, that passes only if `gradgate run` exits 0. ARGUMENTS go to
# that command, and its reports go to <name>-results in the current build folder.
function(gradgate_add_conformance_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;BACKEND;BACKEND_OPTIONS" "OPS;DTYPES;ARGUMENTS")
  if(DEFINED test_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "gradgate_add_conformance_test: unknown argument ${test_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED test_NAME OR NOT DEFINED test_BACKEND)
    message(FATAL_ERROR "gradgate_add_conformance_test needs a NAME and a BACKEND")
  endif()

  set(backend "${test_BACKEND}")
  if(TARGET "${backend}")
    get_target_property(type ${backend} TYPE)
    if(NOT type MATCHES "^(MODULE|SHARED|UNKNOWN)_LIBRARY$")
      message(FATAL_ERROR "gradgate_add_conformance_test: ${backend} is a ${type}, and a plugin "
                          "must be a MODULE or SHARED library")
    endif()
    set(backend "$<TARGET_FILE:${backend}>")
  endif()
  if(DEFINED test_BACKEND_OPTIONS)
    string(APPEND backend ":${test_BACKEND_OPTIONS}")
  endif()
  list(TRANSFORM test_OPS PREPEND --op=)
  list(TRANSFORM test_DTYPES PREPEND --dtype=)

  add_test(NAME ${test_NAME}
           COMMAND gradgate::program run --backend "${backend}" ${test_OPS} ${test_DTYPES}
                   --out "${CMAKE_CURRENT_BINARY_DIR}/${test_NAME}-results" ${test_ARGUMENTS})
  set_tests_properties(${test_NAME} PROPERTIES LABELS gradgate)
endfunction()
