set(stem ${PROJECT_BINARY_DIR}/generated/sdk/pjrt/pjrt)
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}/generated
          ${CMAKE_CURRENT_SOURCE_DIR}/pjrt.proto
  DEPENDS pjrt.proto ${PROJECT_SOURCE_DIR}/proto/hlo.proto)

# The plugin and its Python side rewrite a program before the daemon sees it, and a framework may
# keep the executable without asking the daemon again. So both name a program by a digest that covers
# these sources, and no edit to them can be answered with a stale executable.
set(identity_patterns "")
foreach(folder support proto runtime compiler client sdk)
  foreach(suffix cc h proto py)
    list(APPEND identity_patterns ${PROJECT_SOURCE_DIR}/${folder}/*.${suffix})
  endforeach()
endforeach()
file(GLOB_RECURSE identity_sources CONFIGURE_DEPENDS ${identity_patterns})
list(JOIN identity_sources "\n" identity_list)
file(CONFIGURE OUTPUT identity_sources.txt CONTENT "${identity_list}")
set(source_digest ${PROJECT_BINARY_DIR}/generated/sdk/pjrt/source_digest.cc)
add_custom_command(
  OUTPUT ${source_digest}
  COMMAND ${CMAKE_COMMAND} -DLIST=identity_sources.txt -DOUTPUT=${source_digest}
          -DNAMESPACE=hlod::pjrt -P ${PROJECT_SOURCE_DIR}/cmake/SourceDigest.cmake
  DEPENDS ${identity_sources} ${CMAKE_CURRENT_BINARY_DIR}/identity_sources.txt)

# It is part of libhlod: protobuf aborts a process in which two libraries hold the same messages.
add_library(hlod_pjrt OBJECT
  buffer.cc client.cc compile.cc device.cc event.cc executable.cc hooks.cc module.cc run.cc
  graph.cc partitions.cc propagation.cc shardy.cc status.cc table.cc tiling.cc
  constants.cc identity.cc scanner.cc world.cc
  stablehlo/attributes.cc stablehlo/dense.cc stablehlo/syntax.cc stablehlo/translate.cc
  ${stem}.pb.cc ${source_digest})
target_compile_definitions(hlod_pjrt PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod_pjrt PUBLIC hlod_tiered hlod_hlo_proto)
target_link_libraries(hlod_sdk PRIVATE hlod_pjrt)
target_link_libraries(hlod_pjrt PRIVATE hlod_collectives)
