hlod_add_test(daemon_test SOURCES daemon_test.cc scheduler_test.cc LIBRARIES hlod_daemon)
target_compile_definitions(daemon_test PRIVATE HLOD_WORKER="$<TARGET_FILE:hlod-worker>")

add_executable(grpc_call EXCLUDE_FROM_ALL grpc_call.cc)
target_link_libraries(grpc_call PRIVATE hlod_health_grpc hlod_service_grpc hlod_support)
target_compile_options(grpc_call PRIVATE -O0)
set_target_properties(grpc_call PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(tests grpc_call hlod hlod-worker)
