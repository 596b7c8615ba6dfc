# Results in, text out. Of the rest of the project, only conformance/results is used.

find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

add_custom_command(OUTPUT html_assets.cpp
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=html_assets.cpp
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/html/embed.cmake
                   DEPENDS html/embed.cmake html/drawing.js html/page.css html/page.js html/speed.js
                   VERBATIM)

add_library(gradgate_reports STATIC
            html/coverage.cpp html/findings.cpp html/matrix.cpp html/page.cpp html/speed.cpp
            html/summary.cpp
            html_assets.cpp changes.cpp junit.cpp markdown.cpp speed.cpp
            terminal.cpp wording.cpp)
gradgate_batch(gradgate_reports 12)
target_compile_options(gradgate_reports PRIVATE -O1)
target_link_libraries(gradgate_reports
                      PUBLIC gradgate_results PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

gradgate_add_test(reports SOURCES tests/reports_test.cpp
                  LIBRARIES gradgate_reports nlohmann_json::nlohmann_json)

find_package(Python3 3.9)
if(GRADGATE_TESTS AND Python3_FOUND)
  add_test(NAME Page.InABrowser
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/tests/page_test.py
                   $<TARGET_FILE:gradgate>)
  set_tests_properties(Page.InABrowser PROPERTIES LABELS reports TIMEOUT 900 SKIP_RETURN_CODE 77)
endif()
