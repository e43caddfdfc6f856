add_executable(ulp EXCLUDE_FROM_ALL ulp.cc)
target_link_libraries(ulp PRIVATE hlod_runtime)

add_executable(why_cost EXCLUDE_FROM_ALL why_cost.cc)
target_link_libraries(why_cost PRIVATE hlod_explain hlod_nearest)

add_executable(cache_scale EXCLUDE_FROM_ALL cache_scale.cc)
target_link_libraries(cache_scale PRIVATE hlod_cache hlod_client)

add_executable(kernel_lookup EXCLUDE_FROM_ALL kernel_lookup.cc
  ${PROJECT_SOURCE_DIR}/daemon/jobs/kernels.cc ${PROJECT_SOURCE_DIR}/worker/parent_kernels.cc)
target_link_libraries(kernel_lookup PRIVATE hlod_cache hlod_worker_protocol)

add_executable(hits EXCLUDE_FROM_ALL hits.cc)
target_link_libraries(hits PRIVATE hlod_client hlod_service_grpc curl)
