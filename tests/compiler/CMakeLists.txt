add_subdirectory(hlo)

hlod_add_test(compiler_test
  SOURCES plan_test.cc semantics_test.cc simplify_test.cc verify_test.cc
  LIBRARIES hlod_test_harness)

add_executable(compile_each EXCLUDE_FROM_ALL compile_each.cc)
target_link_libraries(compile_each PRIVATE hlod_compiler)
set_target_properties(compile_each PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests compile_each)
