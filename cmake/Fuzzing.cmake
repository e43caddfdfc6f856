# The long checks that run on demand: see docs/testing.md.
option(HLOD_FUZZ "Define the libFuzzer targets, and instrument what they link. Needs Clang." OFF)

if(HLOD_FUZZ)
  add_subdirectory(tests/fuzz/libfuzzer)
elseif(HLOD_BUILD_TESTS)
  add_subdirectory(tests/bench)
  # What they have found stays fixed.
  hlod_add_test(findings_test LIBRARIES hlod_runtime
    SOURCES tests/bench/denormals_test.cc tests/fuzz/libfuzzer/damage_test.cc)
  # Never built. It gives clang-tidy the flags for sources that only other builds compile.
  file(GLOB elsewhere CONFIGURE_DEPENDS
    examples/cmake/*.cc tests/e2e/ffi/*.c tests/e2e/ffi/*.cc tests/fuzz/libfuzzer/*.cc)
  list(FILTER elsewhere EXCLUDE REGEX "_test\\.cc$")
  add_library(hlod_linted OBJECT EXCLUDE_FROM_ALL ${elsewhere})
  target_include_directories(hlod_linted PRIVATE sdk/c)
  target_link_libraries(hlod_linted PRIVATE hlod_compiler)
endif()
