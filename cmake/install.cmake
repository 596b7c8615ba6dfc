# What `cmake --install` and CPack give, in two components:
#   runtime      the program, its worker and plugins, and the libraries that they load
#   development  the headers, the C++ library, find_package(gradgate), the docs and examples
# The folders are always bin and lib, since the program finds the rest relative to itself.

include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/conformance_test.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/licences.cmake)
add_executable(gradgate::program ALIAS gradgate)

gradgate_install_binary(gradgate)
gradgate_install_binary(gradgate-worker)
install(RUNTIME_DEPENDENCY_SET gradgate_dependencies
        DESTINATION lib/gradgate/dependencies COMPONENT runtime
        PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|[a-z]+san)\\.so")

# One archive holds all that is linked statically, so that a user needs none of our dependencies.
set(archives gradgate_own_op gradgate_adapter gradgate_gradcheck gradgate_program gradgate_reports
             gradgate_conformance gradgate_results gradgate_hosting gradgate_reference
             gradgate_signatures gradgate_ofrecord_schema)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")
find_package(fmt REQUIRED)
find_package(rapidcheck REQUIRED)
set(GRADGATE_SHARED_DEPENDENCIES "")
foreach(dependency fmt::fmt protobuf::libprotobuf-lite rapidcheck)
  get_target_property(location ${dependency} LOCATION)
  if(location MATCHES "\\.a$")
    list(APPEND archives ${location})
  else()
    list(APPEND GRADGATE_SHARED_DEPENDENCIES ${location})
  endif()
endforeach()
set(library ${PROJECT_BINARY_DIR}/lib/libgradgate.a)
add_custom_command(OUTPUT ${library}
                   COMMAND ${CMAKE_COMMAND} -DAR=${CMAKE_AR} -DOUTPUT=${library}
                           "-DARCHIVES=${archives}" -P ${CMAKE_CURRENT_LIST_DIR}/join_archives.cmake
                   DEPENDS ${archives} ${CMAKE_CURRENT_LIST_DIR}/join_archives.cmake
                   VERBATIM)
add_custom_target(gradgate_library ALL DEPENDS ${library})

# find_package(gradgate) also works on the build tree.
set(package ${PROJECT_BINARY_DIR}/lib/cmake/gradgate)
configure_file(${CMAKE_CURRENT_LIST_DIR}/gradgateConfig.cmake.in ${package}/gradgateConfig.cmake
               @ONLY)
configure_file(${CMAKE_CURRENT_LIST_DIR}/conformance_test.cmake ${package}/ COPYONLY)
write_basic_package_version_file(${package}/gradgateConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
if(NOT EXISTS ${PROJECT_BINARY_DIR}/include)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include
       SYMBOLIC COPY_ON_ERROR)
endif()

install(FILES ${library} DESTINATION lib COMPONENT development)
install(DIRECTORY ${package} DESTINATION lib/cmake COMPONENT development)
install(DIRECTORY include/gradgate DESTINATION include COMPONENT development)
install(DIRECTORY docs examples DESTINATION share/doc/gradgate COMPONENT development
        USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(FILES README.md DESTINATION share/doc/gradgate COMPONENT development)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  find_program(GRADGATE_DPKG_SHLIBDEPS dpkg-shlibdeps)
  find_program(GRADGATE_FILE_PROGRAM file)
  if(GRADGATE_DPKG_SHLIBDEPS AND GRADGATE_FILE_PROGRAM)
    list(APPEND CPACK_GENERATOR DEB)
  endif()
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Conformance suite for forward and backward kernels")
  set(CPACK_PACKAGE_DESCRIPTION "Judges each output element against a derived error bound.")
  set(CPACK_PACKAGE_CONTACT "The gradgate authors")
  set(CPACK_PACKAGE_FILE_NAME gradgate-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_VERBATIM_VARIABLES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
