# The Python package's engine, and the adapters that the program runs for the frameworks.

add_executable(gradgate-python-engine
               engine/check.cpp engine/files.cpp engine/gradcheck.cpp engine/main.cpp
               engine/modes.cpp engine/narrowing.cpp engine/example_axes.cpp
               engine/example_values.cpp engine/reference_check.cpp engine/second_order.cpp)
gradgate_batch(gradgate-python-engine 5)
target_link_libraries(gradgate-python-engine PRIVATE gradgate_gradcheck gradgate_conformance)
set_target_properties(gradgate-python-engine PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${GRADGATE_LIBRARY_DIRECTORY})
gradgate_install_binary(gradgate-python-engine)

# With this folder on PYTHONPATH, the package also works from a build tree or an installation.
file(MAKE_DIRECTORY ${GRADGATE_LIBRARY_DIRECTORY})
if(NOT EXISTS ${GRADGATE_LIBRARY_DIRECTORY}/python)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/source ${GRADGATE_LIBRARY_DIRECTORY}/python SYMBOLIC)
endif()
install(DIRECTORY source/ DESTINATION lib/gradgate/python COMPONENT runtime
        PATTERN __pycache__ EXCLUDE)

if(GRADGATE_TESTS)
  set(tests ${CMAKE_CURRENT_SOURCE_DIR}/tests)
  set(names accidents arithmetic audit check check_modes compile_and_time constraints examples
            findings fused_ops gradcheck gradcheck_nesting numpy_and_jax pytest_plugin quantization reference
            schema signatures tracing worker)
  foreach(name IN LISTS names)
    add_test(NAME python.${name} COMMAND ${tests}/run ${PROJECT_BINARY_DIR} ${tests}/test_${name}.py)
  endforeach()
  if(NOT GRADGATE_SANITIZE)
    add_test(NAME python.wheel COMMAND ${tests}/install_test wheel)
    # With the same compilers, the wheel's build finds its objects in the compiler cache.
    set_tests_properties(python.wheel PROPERTIES
                         ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
    list(APPEND names wheel)
  endif()
  list(TRANSFORM names PREPEND python.)
  set_tests_properties(${names} PROPERTIES LABELS python TIMEOUT 900 SKIP_RETURN_CODE 77)
endif()
