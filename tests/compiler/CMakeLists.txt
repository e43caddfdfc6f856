hlod_add_test(hlo_test
  SOURCES ir/canonical_test.cc ir/groups_test.cc ir/ops_test.cc
          read/bytecode_test.cc
          read/mlir_text_test.cc read/proto_test.cc read/stablehlo_test.cc read/text_test.cc
  LIBRARIES hlod_hlo hlod_hlo_proto)
target_compile_definitions(hlo_test PRIVATE HLOD_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/read/fixtures")

hlod_add_test(meanings_test SOURCES ir/meanings_test.cc LIBRARIES hlod_test_harness)

hlod_add_test(double_buffering_test SOURCES double_buffering_test.cc LIBRARIES hlod_test_harness)

hlod_add_test(tiles_test SOURCES tiles_test.cc LIBRARIES hlod_test_harness)

hlod_add_test(explain_test
  SOURCES explain/edits_test.cc explain/explain_test.cc LIBRARIES hlod_explain hlod_nearest)

hlod_add_test(compiler_test
  SOURCES passes/pool_gradients_test.cc plan_test.cc semantics_test.cc
          simplify_test.cc verify_test.cc
  LIBRARIES hlod_test_harness)

hlod_add_test(spmd_test
  SOURCES ir/sharding_test.cc passes/partitioner_test.cc passes/spmd_test.cc
  LIBRARIES hlod_test_harness)

hlod_add_test(products_test SOURCES products_test.cc LIBRARIES hlod_test_harness)

hlod_add_test(attention_test SOURCES passes/attention_test.cc LIBRARIES hlod_test_harness)

hlod_add_test(foreign_test
  SOURCES passes/foreign_calls_test.cc read/foreign_test.cc LIBRARIES hlod_test_harness)

add_executable(compile_each EXCLUDE_FROM_ALL compile_each.cc)
target_link_libraries(compile_each PRIVATE hlod_compiler)
set_target_properties(compile_each PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests compile_each)
