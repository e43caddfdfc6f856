set(stem ${PROJECT_BINARY_DIR}/generated/sdk/pjrt/pjrt)
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}/generated
          ${CMAKE_CURRENT_SOURCE_DIR}/pjrt.proto
  DEPENDS pjrt.proto ${PROJECT_SOURCE_DIR}/proto/hlo.proto)

# It is part of libhlod: protobuf aborts a process in which two libraries hold the same messages.
add_library(hlod_pjrt OBJECT ${stem}.pb.cc)
hlod_sources(hlod_pjrt . stablehlo)
target_compile_definitions(hlod_pjrt PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod_pjrt PUBLIC hlod_tiered hlod_hlo_proto PRIVATE hlod_collectives)
target_link_libraries(hlod_sdk PRIVATE hlod_pjrt)

# A framework may keep an executable without asking the daemon again. It names the executable by a
# digest of these sources, so no edit to them can be answered with a stale one.
set(patterns "")
foreach(folder support proto runtime compiler client sdk)
  list(APPEND patterns ${folder}/*.cc ${folder}/*.h ${folder}/*.proto ${folder}/*.py)
endforeach()
hlod_source_digest(hlod_pjrt hlod::pjrt ${patterns})
