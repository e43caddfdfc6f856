# The compiler up to its code generator, which keeps LLVM out of the link.
get_target_property(planner_sources hlod_compiler SOURCES)
list(FILTER planner_sources INCLUDE REGEX
  "^(passes/|plan/|pipeline|explain/inspection|backend/kernel_batch|backend/cpu/[^/]*$)")
# The paths stay relative, since only such sources are compiled a folder at a time.
list(TRANSFORM planner_sources PREPEND ../../../compiler/)
add_library(hlod_fuzz_planner STATIC ${planner_sources} no_llvm.cc read_and_plan.cc)
target_link_libraries(hlod_fuzz_planner PUBLIC hlod_hlo hlod_runtime)

add_library(hlod_fuzz_mutator OBJECT wire_mutator.cc)
target_link_libraries(hlod_fuzz_mutator PUBLIC protobuf::libprotobuf)

set(fuzzers fuzz_bytecode fuzz_loader fuzz_mlir fuzz_proto fuzz_text)
foreach(fuzzer IN LISTS fuzzers)
  string(REPLACE fuzz_ "" name ${fuzzer})
  add_executable(${fuzzer} ${name}.cc)
  target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer,address,undefined)
endforeach()
target_link_libraries(fuzz_bytecode PRIVATE hlod_fuzz_planner)
target_link_libraries(fuzz_loader PRIVATE hlod_runtime hlod_fuzz_mutator)
target_link_libraries(fuzz_mlir PRIVATE hlod_fuzz_planner)
target_link_libraries(fuzz_proto PRIVATE hlod_fuzz_planner hlod_fuzz_mutator)
target_link_libraries(fuzz_text PRIVATE hlod_fuzz_planner)

add_executable(fuzz_seeds seeds.cc)
target_link_options(fuzz_seeds PRIVATE -fsanitize=address,undefined)
target_link_libraries(fuzz_seeds PRIVATE hlod_fuzz_planner)

# The vector loops and the generated protobuf code are left out: they are slow to build this way,
# and decide nothing about an input.
foreach(target ${fuzzers} hlod_fuzz_planner hlod_hlo hlod_hlox hlod_gemm
               hlod_runtime hlod_support hlod_types)
  target_compile_options(${target} PRIVATE
    -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
    -fno-openmp-simd)
endforeach()
