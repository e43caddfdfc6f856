add_subdirectory(hlo)

# The compiler's identity is a digest of all that shapes an executable, so no edit can hit a stale
# cache entry.
set(identity_patterns ${PROJECT_SOURCE_DIR}/proto/hlo*)
foreach(folder compiler runtime support daemon/worker)
  foreach(files *.cc *.h CMakeLists.txt)
    list(APPEND identity_patterns ${PROJECT_SOURCE_DIR}/${folder}/${files})
  endforeach()
endforeach()
file(GLOB_RECURSE identity_sources CONFIGURE_DEPENDS ${identity_patterns})
foreach(source cmake/Settings.cmake proto/cuda.proto proto/executable.proto proto/ptxas.cc)
  list(APPEND identity_sources ${PROJECT_SOURCE_DIR}/${source})
endforeach()
list(JOIN identity_sources "\n" identity_list)
file(CONFIGURE OUTPUT identity_sources.txt CONTENT "${identity_list}")
set(source_digest ${PROJECT_BINARY_DIR}/generated/source_digest.cc)
add_custom_command(
  OUTPUT ${source_digest}
  COMMAND ${CMAKE_COMMAND} -DLIST=identity_sources.txt -DOUTPUT=${source_digest}
          -DNAMESPACE=hlod::compiler -P ${PROJECT_SOURCE_DIR}/cmake/SourceDigest.cmake
  DEPENDS ${identity_sources})

add_library(hlod_compiler STATIC
  compiler.cc inspection.cc kernel_batch.cc options.cc packed_module.cc pipeline.cc ${source_digest}
  passes/builder.cc passes/expand.cc passes/expand_batch_norm.cc passes/expand_bits.cc
  passes/expand_collectives.cc passes/expand_custom_calls.cc passes/expand_loops.cc
  passes/expand_matrices.cc passes/expand_products.cc passes/expand_random.cc passes/expand_scans.cc
  passes/expand_tiles.cc passes/expand_windows.cc passes/few_windows.cc passes/flatten.cc
  passes/simplify.cc passes/sink_transposes.cc passes/sums_of_pads.cc passes/term.cc
  passes/empty_arrays.cc passes/verify.cc
  plan/accesses.cc plan/calls.cc plan/coalescer.cc plan/complex_parts.cc
  plan/donations.cc plan/fusion.cc plan/generation.cc
  plan/group_lowering.cc plan/group_pattern.cc plan/indexer.cc plan/library_lowering.cc
  plan/lower.cc plan/nan_checks.cc
  plan/nest_builder.cc plan/offsets.cc plan/pipelines.cc plan/replica_lowering.cc plan/roles.cc
  plan/routines.cc plan/split_sums.cc plan/verify.cc
  plan/scalar_lowering.cc plan/schedule.cc plan/trip_count.cc plan/write_program.cc
  codegen/scalar_emitter.cc
  cpu/cpu_target.cc cpu/general_kernel.cc cpu/general_routine.cc cpu/lane_access.cc cpu/library_calls.cc
  cpu/linker.cc cpu/machine_code.cc cpu/nest_emitter.cc cpu/routine_emitter.cc
  cpu/tuning.cc cpu/unrolling.cc cpu/vector_layout.cc)
target_link_libraries(hlod_compiler PUBLIC hlod_hlo hlod_runtime hlod_support)

# Static, since a worker then starts in a quarter of the time.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
llvm_map_components_to_libnames(llvm_libraries X86CodeGen X86Desc X86Info ScalarOpts)
target_include_directories(hlod_compiler SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(hlod_compiler PRIVATE ${llvm_libraries})

add_subdirectory(cuda)
