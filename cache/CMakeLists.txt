find_package(SQLite3 REQUIRED)

hlod_library(hlod_cache store)
target_sources(hlod_cache PRIVATE alarm.cc cache.cc kernel_memory.cc large_artifacts.cc records.cc)
target_link_libraries(hlod_cache
  PUBLIC hlod_support Threads::Threads
  PRIVATE SQLite::SQLite3 PkgConfig::xxhash PkgConfig::zstd)

add_library(hlod_nearest STATIC nearest.cc)
target_link_libraries(hlod_nearest PUBLIC hlod_why_proto)

hlod_library(hlod_remote remote remote/backends remote/backends/aws)
target_link_libraries(hlod_remote
  PUBLIC hlod_support Threads::Threads
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::zstd)

add_executable(hlocache)
hlod_sources(hlocache hlocache)
target_link_libraries(hlocache
  PRIVATE hlod_cache hlod_hlox hlod_launch hlod_nearest hlod_remote
          CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(hlocache PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
# Argument parsing and printing are all templates, and take several times as long to optimise.
target_compile_options(hlocache PRIVATE -O0)
