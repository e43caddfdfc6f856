pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

hlod_library(hlod_client . connect progress)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS
                                                  HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod_client PUBLIC hlod_protocol PRIVATE CURL::libcurl PkgConfig::xxhash Threads::Threads)

# This is a library of its own, so that the client itself links no runtime.
hlod_library(hlod_tiered tiered)
target_link_libraries(hlod_tiered PUBLIC hlod_client hlod_runtime PRIVATE hlod_hlox)

hlod_library(hlod_neuron neuron)
target_link_libraries(hlod_neuron PUBLIC hlod_protocol)

hlod_library(hloc_arrays hloc/arrays)
target_link_libraries(hloc_arrays PUBLIC hlod_runtime PRIVATE PkgConfig::libzip)

add_executable(hloc)
hlod_sources(hloc hloc hloc/precompile)
target_compile_definitions(hloc PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hloc PRIVATE hloc_arrays hlod_client hlod_executable_proto hlod_hlox hlod_launch
                                   hlod_model hlod_neuron CLI11::CLI11 nlohmann_json::nlohmann_json)
# It is mostly CLI11's and JSON's templates, which are slow to optimise and gain nothing by it.
target_compile_options(hloc PRIVATE -O0)
