find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

add_library(hlod_cache STATIC
  blobs.cc cache.cc checksum.cc directory.cc kernel_memory.cc pages.cc rebuild.cc records.cc
  removal.cc schema.cc sqlite.cc store.cc upkeep.cc writer.cc)
target_link_libraries(hlod_cache
  PUBLIC hlod_support Threads::Threads
  PRIVATE SQLite::SQLite3 PkgConfig::xxhash PkgConfig::zstd)

add_executable(hlocache
  hlocache/bundle.cc hlocache/commands.cc hlocache/main.cc hlocache/report.cc hlocache/why.cc)
target_link_libraries(hlocache
  PRIVATE hlod_cache hlod_hlox hlod_nearest hlod_one_shot hlod_remote
          CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(hlocache PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
# Argument parsing and printing are all templates, and take several times as long to optimise.
target_compile_options(hlocache PRIVATE -O0)

add_library(hlod_nearest STATIC nearest.cc)
target_link_libraries(hlod_nearest PUBLIC hlod_why_proto)

add_subdirectory(remote)
