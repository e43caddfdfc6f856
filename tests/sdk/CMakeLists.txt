hlod_add_test(sdk_test SOURCES c_api_test.cc LIBRARIES hlod_sdk hlod_endpoint hlod_hlox hlod_types)
target_compile_definitions(sdk_test PRIVATE HLOC="$<TARGET_FILE:hloc>")

# The header must be plain C. The tests in Python run these programs.
foreach(example run_model saxpy)
  add_executable(${example} EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/${example}.c)
  set_target_properties(${example} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${example} PRIVATE -pedantic-errors)
  target_include_directories(${example} PRIVATE ${PROJECT_SOURCE_DIR}/sdk/c)
  target_link_libraries(${example} PRIVATE hlod_sdk)
  add_dependencies(tests ${example})
endforeach()

hlod_add_test(job_secret_test SOURCES job_secret_test.cc LIBRARIES hlod_collectives hlod_support)
hlod_add_test(collectives_test SOURCES collectives_test.cc LIBRARIES hlod_collectives hlod_test_harness)

# This client links nothing of hlod's, and loads the plugin itself. tests/e2e runs it.
add_executable(pjrt_client EXCLUDE_FROM_ALL pjrt_client.c)
set_target_properties(pjrt_client PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(pjrt_client PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tests pjrt_client)
