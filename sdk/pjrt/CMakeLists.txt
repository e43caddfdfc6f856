set(schemas "")
foreach(schema executables/messages profiler/xspace)
  set(stem ${PROJECT_BINARY_DIR}/generated/sdk/pjrt/${schema})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}/generated
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto
    DEPENDS ${schema}.proto ${PROJECT_SOURCE_DIR}/proto/hlo.proto
            ${PROJECT_SOURCE_DIR}/proto/signature.proto)
  list(APPEND schemas ${stem}.pb.cc)
endforeach()

# The plugin is part of libhlod, and not a library of its own, because protobuf aborts a process in
# which two libraries define the same messages.
add_library(hlod_pjrt OBJECT ${schemas})
hlod_sources(hlod_pjrt . buffers devices dispatch executables ffi jax layouts profiler)
target_compile_definitions(hlod_pjrt PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod_pjrt PUBLIC hlod_tiered hlod_signature_proto PRIVATE hlod_collectives)
target_link_libraries(hlod_sdk PRIVATE hlod_pjrt)

# A framework may store an executable, and later use it without asking the daemon. Its key holds
# platform_version(), which holds a digest of these sources, so it never gets another build's.
set(patterns "")
foreach(folder support proto runtime compiler client sdk)
  list(APPEND patterns ${folder}/*.cc ${folder}/*.h ${folder}/*.proto)
endforeach()
hlod_source_digest(hlod_pjrt hlod::pjrt ${patterns})
