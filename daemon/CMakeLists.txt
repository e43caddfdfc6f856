find_package(spdlog REQUIRED)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.73)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

foreach(name health service)
  set(stubs ${PROJECT_BINARY_DIR}/generated/proto/${name}.grpc.pb)
  add_custom_command(
    OUTPUT ${stubs}.cc ${stubs}.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --grpc_out ${PROJECT_BINARY_DIR}/generated
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${PROJECT_SOURCE_DIR}/proto/${name}.proto
    DEPENDS ${PROJECT_SOURCE_DIR}/proto/${name}.proto)
  add_library(hlod_${name}_grpc STATIC ${stubs}.cc)
  target_compile_options(hlod_${name}_grpc PRIVATE -O0)
  target_link_libraries(hlod_${name}_grpc PUBLIC hlod_${name}_proto PkgConfig::grpc)
endforeach()

hlod_library(hlod_daemon config fleet jobs transport workers)
target_sources(hlod_daemon PRIVATE detach.cc log.cc service.cc systemd.cc)
target_link_libraries(hlod_daemon
  PUBLIC hlod_cache hlod_hlox hlod_launch hlod_remote hlod_worker_protocol
  PRIVATE hlod_health_grpc hlod_nearest hlod_neuron hlod_service_grpc
          CLI11::CLI11 ${GRPC_REFLECTION} nlohmann_json::nlohmann_json spdlog::spdlog
          OpenSSL::Crypto PkgConfig::microhttpd PkgConfig::systemd)
target_compile_definitions(hlod_daemon PUBLIC HLOD_VERSION="${PROJECT_VERSION}")
# These are all templates, which take several times as long to optimise and gain nothing by it.
set_source_files_properties(config/config.cc config/config_file.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(hlod main.cc)
target_link_libraries(hlod PRIVATE hlod_daemon)
