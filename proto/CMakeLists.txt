# hlod_add_proto(<target> <name>) compiles proto/<name>.proto, included as "proto/<name>.pb.h".
function(hlod_add_proto target name)
  set(stem ${PROJECT_BINARY_DIR}/generated/proto/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}/generated
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto)
  add_library(${target} STATIC ${stem}.pb.cc)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)

hlod_add_proto(hlod_executable_proto executable)
hlod_add_proto(hlod_cuda_proto cuda)
target_link_libraries(hlod_cuda_proto PUBLIC hlod_executable_proto)
hlod_add_proto(hlod_health_proto health)
hlod_add_proto(hlod_hlo_proto hlo)
hlod_add_proto(hlod_service_proto service)
hlod_add_proto(hlod_signature_proto signature)
target_link_libraries(hlod_signature_proto PUBLIC hlod_hlo_proto)
hlod_add_proto(hlod_description_proto description)
target_link_libraries(hlod_signature_proto PUBLIC hlod_description_proto)
hlod_add_proto(hlod_worker_proto worker)
hlod_add_proto(hlod_why_proto why)

add_library(hlod_options STATIC fixed.cc options.cc)
target_link_libraries(hlod_options PUBLIC fmt::fmt)

add_library(hlod_hlox STATIC hlox.cc)
target_link_libraries(hlod_hlox PUBLIC hlod_support PRIVATE PkgConfig::xxhash PkgConfig::zstd)

add_library(hlod_endpoint STATIC endpoint.cc)
target_link_libraries(hlod_endpoint PUBLIC hlod_support)

add_library(hlod_protocol STATIC channel.cc protocol.cc)
target_link_libraries(hlod_protocol PUBLIC hlod_endpoint hlod_options hlod_service_proto)

add_library(hlod_worker_protocol STATIC progress_page.cc)
target_link_libraries(hlod_worker_protocol PUBLIC hlod_protocol hlod_worker_proto)
