hlod_add_test(gemm_test
  SOURCES gemm/convolution_test.cc gemm/matmul_test.cc gemm/narrow_test.cc
  LIBRARIES hlod_gemm hlod_executable_proto)

hlod_add_test(thread_pool_test
  SOURCES cpu/cpu_quota_test.cc cpu/thread_pool_test.cc LIBRARIES hlod_threads)

hlod_add_test(runtime_test SOURCES executable_test.cc numbers_test.cc LIBRARIES hlod_test_harness)
