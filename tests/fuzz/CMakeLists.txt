add_executable(fuzz_levels EXCLUDE_FROM_ALL
  arithmetic_moves.cc collective_moves.cc combining_moves.cc control_moves.cc draft.cc generate.cc
  indexing_moves.cc inexact_moves.cc main.cc nesting.cc product_moves.cc scope.cc)
target_link_libraries(fuzz_levels PRIVATE hlod_test_harness)
target_compile_options(fuzz_levels PRIVATE -O0)
set_target_properties(fuzz_levels PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests fuzz_levels)

add_test(NAME fuzz_levels COMMAND fuzz_levels 600 0 10)
