# Built with the programs, so that HLOD_CUDA_SIMULATE=1 works after a plain `make`.
add_library(hlod_cuda_simulator MODULE
  simulator/arithmetic.cc simulator/blas.cc simulator/dnn.cc simulator/driver.cc simulator/fft.cc
  simulator/memory.cc simulator/nccl.cc simulator/parser.cc simulator/streams.cc
  simulator/threads.cc)
target_link_libraries(hlod_cuda_simulator PRIVATE
  hlod_gemm hlod_types hlod_executable_proto hlod_support)

add_test(NAME fuzz_cuda COMMAND fuzz_levels 60 1000)
set_tests_properties(fuzz_cuda PROPERTIES
  ENVIRONMENT "HLOD_TEST_TARGET=cuda:sm_90;HLOD_CUDA_SIMULATE=1;HLOD_PTXAS=none")

# A test compiles this with NVIDIA's headers. The target only gives clang-tidy a command for it.
add_library(cuda_headers_test OBJECT EXCLUDE_FROM_ALL headers_test.cc)
