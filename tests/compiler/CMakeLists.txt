add_subdirectory(hlo)

hlod_add_test(compiler_test
  SOURCES plan_test.cc semantics_test.cc simplify_test.cc verify_test.cc
  LIBRARIES hlod_test_harness)
