add_library(hlod_types STATIC array_type.cc element_type.cc isa.cc)
target_link_libraries(hlod_types PUBLIC fmt::fmt)

add_library(hlod_threads STATIC cpu_quota.cc thread_pool.cc)
target_link_libraries(hlod_threads PUBLIC fmt::fmt Threads::Threads)

set(HLOD_FLAGS_portable "")
set(HLOD_FLAGS_avx2 -march=x86-64-v3)
set(HLOD_FLAGS_avx512 -march=x86-64-v4 -mprefer-vector-width=512)

add_subdirectory(linalg)

add_library(hlod_runtime STATIC
  executable.cc footprint.cc mapped_code.cc memory.cc nest.cc nest_codec.cc profile.cc program.cc
  replicas.cc
  library/complex_math.cc library/eigh.cc library/fft.cc library/host_call.cc
  library/inexact_primitives.cc library/interpreter.cc library/library.cc library/moves.cc
  library/nan_check.cc library/portable_math.cc library/primitives.cc library/qr.cc
  library/registers.cc library/replica_kernels.cc library/scatter.cc library/select_and_scatter.cc
  library/sort.cc library/svd.cc library/top_k.cc library/triangular.cc)
target_link_libraries(hlod_runtime PUBLIC
  hlod_types hlod_threads hlod_linalg hlod_hlox hlod_executable_proto)

# The library reads one buffer as several types, and rounds exactly where its source says.
set(library_flags -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math)
target_compile_options(hlod_runtime PRIVATE ${library_flags} -fopenmp-simd)
# Below -O3, GCC vectorises no loop of unknown length.
set_source_files_properties(
  library/eigh.cc library/qr.cc library/svd.cc library/top_k.cc library/triangular.cc
  PROPERTIES COMPILE_OPTIONS -O3)
# Nor one whose stores may change its bounds. This file reads its buffers as one type.
set_source_files_properties(library/fft.cc PROPERTIES COMPILE_OPTIONS "-O3;-fstrict-aliasing")
foreach(isa portable avx2 avx512)
  add_library(hlod_primitives_${isa} OBJECT library/vector_primitives.cc)
  target_compile_options(hlod_primitives_${isa} PRIVATE
    ${library_flags} -fopenmp-simd ${HLOD_FLAGS_${isa}})
  target_compile_definitions(hlod_primitives_${isa} PRIVATE
    HLOD_VECTOR_PRIMITIVES=vector_primitives_${isa})
  target_link_libraries(hlod_runtime PRIVATE hlod_primitives_${isa})
endforeach()

add_subdirectory(cuda)
