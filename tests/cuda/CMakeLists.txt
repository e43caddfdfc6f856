# Built with the programs, so that HLOD_CUDA_SIMULATE=1 works after a plain `make`.
add_library(hlod_cuda_simulator MODULE
  simulator/arithmetic.cc simulator/blas.cc simulator/driver.cc simulator/parser.cc
  simulator/threads.cc)
target_link_libraries(hlod_cuda_simulator PRIVATE
  hlod_gemm hlod_types hlod_executable_proto hlod_support)

add_test(NAME fuzz_cuda COMMAND fuzz_levels 60 1000)
set_tests_properties(fuzz_cuda PROPERTIES
  ENVIRONMENT "HLOD_TEST_TARGET=cuda:sm_90;HLOD_CUDA_SIMULATE=1;HLOD_PTXAS=none")

find_path(CUDA_HEADERS cublasLt.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(CUDA_HEADERS)
  add_executable(cuda_headers_test EXCLUDE_FROM_ALL headers_test.cc)
  target_include_directories(cuda_headers_test SYSTEM PRIVATE ${CUDA_HEADERS})
  add_dependencies(tests cuda_headers_test)
endif()
