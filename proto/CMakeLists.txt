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
hlod_add_proto(hlod_worker_proto worker)
hlod_add_proto(hlod_why_proto why)

pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
add_library(hlod_hlox STATIC hlox.cc)
target_link_libraries(hlod_hlox PUBLIC hlod_support PRIVATE PkgConfig::xxhash PkgConfig::zstd)

add_library(hlod_protocol STATIC channel.cc protocol.cc)
target_link_libraries(hlod_protocol PUBLIC hlod_service_proto hlod_support)

add_library(hlod_neuron STATIC neuron_command.cc neuron_files.cc)
target_link_libraries(hlod_neuron PUBLIC hlod_protocol)

add_library(hlod_ptxas STATIC ptxas.cc)
target_link_libraries(hlod_ptxas PUBLIC hlod_protocol hlod_worker_proto)

add_library(hlod_one_shot STATIC one_shot.cc)
target_compile_definitions(hlod_one_shot PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod_one_shot PUBLIC hlod_protocol PRIVATE hlod_ptxas)
