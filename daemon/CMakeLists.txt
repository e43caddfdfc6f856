find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.73)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp>=2.5)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

add_subdirectory(worker/why)

add_library(hlod_worker_protocol STATIC worker/gauge.cc)
target_link_libraries(hlod_worker_protocol PUBLIC hlod_protocol hlod_worker_proto)

add_library(hlod_confinement STATIC worker/confinement.cc)
target_link_libraries(hlod_confinement PUBLIC hlod_support PRIVATE PkgConfig::seccomp)

add_executable(hlod-worker
  worker/external.cc worker/jobs.cc worker/main.cc worker/parent_assembler.cc
  worker/parent_kernels.cc worker/report.cc)
target_compile_definitions(hlod-worker PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod-worker PRIVATE hlod_compiler hlod_confinement hlod_why hlod_worker_protocol
                                          nlohmann_json::nlohmann_json)
# With the C library's allocator, a third of a compile outside LLVM goes to malloc and free.
find_library(MIMALLOC mimalloc REQUIRED)
target_link_libraries(hlod-worker PRIVATE ${MIMALLOC})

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

add_library(hlod_daemon STATIC
  config.cc config_file.cc detach.cc log.cc settings.cc systemd.cc
  answer.cc crashes.cc job.cc order.cc precedent.cc scheduler.cc service.cc targets.cc
  kernels.cc recent_digests.cc waiting_room.cc
  fleet/config.cc fleet/errand.cc fleet/link.cc fleet/listener.cc fleet/monitor.cc
  transport/door.cc transport/grpc.cc transport/http.cc transport/monitoring.cc
  transport/neuron.cc transport/routes.cc transport/server.cc
  worker/memory.cc worker/pool.cc worker/process.cc worker/session.cc)
target_link_libraries(hlod_daemon
  PUBLIC hlod_cache hlod_hlox hlod_ptxas hlod_remote hlod_worker_protocol
  PRIVATE hlod_health_grpc hlod_nearest hlod_neuron hlod_service_grpc
          CLI11::CLI11 ${GRPC_REFLECTION} nlohmann_json::nlohmann_json spdlog::spdlog
          OpenSSL::Crypto PkgConfig::microhttpd PkgConfig::systemd PkgConfig::xxhash)
target_compile_definitions(hlod_daemon PUBLIC HLOD_VERSION="${PROJECT_VERSION}")
# These are all templates, take several times as long to optimise, and gain nothing by it.
set_source_files_properties(config.cc config_file.cc worker/report.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(hlod main.cc)
target_link_libraries(hlod PRIVATE hlod_daemon)
