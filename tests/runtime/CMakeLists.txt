hlod_add_test(gemm_test
  SOURCES gemm/convolution_test.cc gemm/matmul_test.cc gemm/narrow_test.cc
  LIBRARIES hlod_gemm hlod_executable_proto)

hlod_add_test(thread_pool_test
  SOURCES cpu/numa_test.cc cpu/thread_pool_test.cc LIBRARIES hlod_threads)

hlod_add_test(many_threads_test SOURCES many_threads_test.cc LIBRARIES hlod_test_harness)

hlod_add_test(runtime_test SOURCES executable_test.cc numbers_test.cc LIBRARIES hlod_test_harness)

hlod_add_test(kernels_test
  SOURCES kernels/fft_test.cc kernels/scatter_test.cc kernels/sort_test.cc
  LIBRARIES hlod_test_harness)
# These kernels use the host's widest vectors, whatever the target.
foreach(isa portable avx2)
  add_test(NAME kernels_test_${isa} COMMAND kernels_test)
  set_tests_properties(kernels_test_${isa} PROPERTIES ENVIRONMENT HLOD_MAX_ISA=${isa})
endforeach()
