# The compiler up to its code generator, which keeps LLVM out of the link.
get_target_property(planner_sources hlod_compiler SOURCES)
list(FILTER planner_sources INCLUDE REGEX
  "^(passes/|plan/|pipeline|explain/inspection|backend/kernel_batch|backend/cpu/[^/]*$)")
list(TRANSFORM planner_sources PREPEND ${PROJECT_SOURCE_DIR}/compiler/)
add_library(hlod_fuzz_planner STATIC ${planner_sources} no_llvm.cc read_and_plan.cc)
target_link_libraries(hlod_fuzz_planner PUBLIC hlod_hlo hlod_runtime)

add_library(hlod_fuzz_mutator OBJECT wire_mutator.cc)
target_link_libraries(hlod_fuzz_mutator PUBLIC protobuf::libprotobuf)

foreach(name loader proto text)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer,address,undefined)
endforeach()
target_link_libraries(fuzz_loader PRIVATE hlod_runtime hlod_fuzz_mutator)
target_link_libraries(fuzz_proto PRIVATE hlod_fuzz_planner hlod_fuzz_mutator)
target_link_libraries(fuzz_text PRIVATE hlod_fuzz_planner)

add_executable(fuzz_seeds seeds.cc)
target_link_options(fuzz_seeds PRIVATE -fsanitize=address,undefined)
target_link_libraries(fuzz_seeds PRIVATE hlod_fuzz_planner)

# The vector loops and the generated protobuf code are left out: they are slow to build this way,
# and decide nothing about an input.
foreach(target fuzz_loader fuzz_proto fuzz_text hlod_fuzz_planner hlod_hlo hlod_hlox hlod_gemm
               hlod_runtime hlod_support hlod_types)
  target_compile_options(${target} PRIVATE
    -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
    -fno-openmp-simd)
endforeach()
