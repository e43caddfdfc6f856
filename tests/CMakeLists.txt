find_package(Catch2 REQUIRED)

add_library(hlod_test_main STATIC EXCLUDE_FROM_ALL main.cc)
target_link_libraries(hlod_test_main PUBLIC Catch2::Catch2)
target_compile_options(hlod_test_main PUBLIC -O0)

add_library(hlod_test_harness STATIC EXCLUDE_FROM_ALL harness.cc partitioned.cc)
target_link_libraries(hlod_test_harness PUBLIC hlod_compiler hlod_reference)
target_compile_options(hlod_test_harness PRIVATE -O1)

add_custom_target(tests)

# hlod_add_test(<name> SOURCES ... LIBRARIES ...) builds <name> with the target `tests`.
function(hlod_add_test name)
  cmake_parse_arguments(TEST "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} EXCLUDE_FROM_ALL ${TEST_SOURCES})
  target_link_libraries(${name} PRIVATE hlod_test_main ${TEST_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(tests ${name})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

foreach(folder reference support proto runtime compiler worker cache client daemon sdk cuda fuzz)
  add_subdirectory(${folder})
endforeach()
