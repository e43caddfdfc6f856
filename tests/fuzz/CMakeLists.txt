add_executable(fuzz_levels EXCLUDE_FROM_ALL)
hlod_sources(fuzz_levels . generators)
target_link_libraries(fuzz_levels PRIVATE hlod_test_harness)
target_compile_options(fuzz_levels PRIVATE -O0)
set_target_properties(fuzz_levels PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests fuzz_levels)

add_test(NAME fuzz_levels COMMAND fuzz_levels 600 0 10)
add_test(NAME fuzz_shardings COMMAND fuzz_levels sharded 1000)
