add_library(hlod_types STATIC abi/array_type.cc abi/element_type.cc abi/isa.cc abi/lapack.cc)
target_link_libraries(hlod_types PUBLIC hlod_options)

add_library(hlod_threads STATIC cpu/numa.cc cpu/team.cc cpu/thread_pool.cc)
target_link_libraries(hlod_threads PUBLIC hlod_support Threads::Threads)

hlod_library(hlod_gemm kernels/gemm)
target_link_libraries(hlod_gemm PUBLIC hlod_types PRIVATE hlod_executable_proto)

add_library(hlod_cuda_api STATIC cuda/api.cc)
target_link_libraries(hlod_cuda_api PUBLIC hlod_support ${CMAKE_DL_LIBS})
if(HLOD_BUILD_TESTS)
  target_compile_definitions(hlod_cuda_api PRIVATE
    HLOD_CUDA_SIMULATOR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libhlod_cuda_simulator.so")
endif()

hlod_library(hlod_runtime exec ffi ffi/lapack kernels kernels/attention kernels/math kernels/replicas)
hlod_sources(hlod_runtime kernels/scatter kernels/sort)
target_sources(hlod_runtime PRIVATE
  abi/footprint.cc abi/nest.cc abi/nest_codec.cc
  cpu/mapped_code.cc cpu/memory.cc
  cuda/convolution.cc cuda/device.cc cuda/exchange.cc cuda/fft.cc cuda/graphs.cc cuda/memory.cc
  cuda/product.cc cuda/program.cc
  kernels/interpreter/inexact_primitives.cc kernels/interpreter/interpreter.cc
  kernels/interpreter/moves.cc kernels/interpreter/primitives.cc kernels/interpreter/registers.cc)
target_link_libraries(hlod_runtime PUBLIC
  hlod_cuda_api hlod_cuda_proto hlod_executable_proto hlod_gemm hlod_hlox hlod_threads hlod_types)

hlod_library(hlod_model model)
target_link_libraries(hlod_model PUBLIC hlod_runtime PRIVATE nlohmann_json::nlohmann_json)

# The kernels read one buffer as several types, and round exactly where their source says.
set(kernel_flags
  -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd)
target_compile_options(hlod_runtime PRIVATE ${kernel_flags})
# Below -O3, GCC vectorises no loop of unknown length.
set_source_files_properties(kernels/sort/top_k.cc PROPERTIES COMPILE_OPTIONS -O3)
add_library(hlod_linalg OBJECT)
hlod_sources(hlod_linalg kernels/fft kernels/linalg)
target_compile_options(hlod_linalg PRIVATE ${kernel_flags} -O3)
target_link_libraries(hlod_linalg PRIVATE hlod_executable_proto hlod_types)
target_link_libraries(hlod_runtime PRIVATE hlod_linalg)
# Nor does it vectorise a loop whose stores may change its bounds. This file uses one type a buffer.
set_source_files_properties(kernels/fft/fft.cc PROPERTIES COMPILE_OPTIONS -fstrict-aliasing)

# The vector loops are compiled once for each instruction set, and chosen at run time.
set(flags_portable "")
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
set(flags_native ${flags_avx512} -mavx512bf16 -mavx512vnni)
foreach(isa portable avx2 avx512 native)
  add_library(hlod_gemm_narrow_${isa} OBJECT kernels/gemm/micro/narrow_routines.cc)
  target_compile_definitions(hlod_gemm_narrow_${isa} PRIVATE HLOD_ROUTINES=${isa}_narrow_routines)
  target_compile_options(hlod_gemm_narrow_${isa} PRIVATE ${flags_${isa}} -fno-strict-aliasing)
  target_sources(hlod_gemm PRIVATE $<TARGET_OBJECTS:hlod_gemm_narrow_${isa}>)
endforeach()
foreach(isa portable avx2 avx512)
  add_library(hlod_gemm_${isa} OBJECT kernels/gemm/micro/routines.cc)
  target_compile_definitions(hlod_gemm_${isa} PRIVATE HLOD_ROUTINES=${isa}_routines)
  target_compile_options(hlod_gemm_${isa} PRIVATE ${flags_${isa}})
  target_sources(hlod_gemm PRIVATE $<TARGET_OBJECTS:hlod_gemm_${isa}>)

  add_library(hlod_attention_${isa} OBJECT kernels/attention/micro/routines.cc)
  target_compile_definitions(hlod_attention_${isa} PRIVATE HLOD_ROUTINES=${isa}_routines)
  target_compile_options(hlod_attention_${isa} PRIVATE ${kernel_flags} ${flags_${isa}})
  target_link_libraries(hlod_runtime PRIVATE hlod_attention_${isa})

  add_library(hlod_sort_${isa} OBJECT kernels/sort/micro/routines.cc)
  target_compile_definitions(hlod_sort_${isa} PRIVATE HLOD_ROUTINES=${isa}_routines)
  target_compile_options(hlod_sort_${isa} PRIVATE ${flags_${isa}})
  target_link_libraries(hlod_runtime PRIVATE hlod_sort_${isa})

  add_library(hlod_primitives_${isa} OBJECT kernels/interpreter/vector_primitives.cc)
  target_compile_options(hlod_primitives_${isa} PRIVATE ${kernel_flags} ${flags_${isa}})
  target_compile_definitions(hlod_primitives_${isa} PRIVATE
    HLOD_VECTOR_PRIMITIVES=vector_primitives_${isa})
  target_link_libraries(hlod_runtime PRIVATE hlod_primitives_${isa})
endforeach()

# GCC warns of a class with members of file-local types, unless it is in the unit's main file.
set_source_files_properties(cuda/convolution.cc cuda/product.cc cuda/program.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
