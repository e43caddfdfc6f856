pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp>=2.5)

# What a program needs to be a worker's parent. It links no part of the compiler.
hlod_library(hlod_launch launch)
target_compile_definitions(hlod_launch PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod_launch PUBLIC hlod_worker_protocol)

add_library(hlod_confinement STATIC confinement.cc)
target_link_libraries(hlod_confinement PUBLIC hlod_support PRIVATE PkgConfig::seccomp)

add_executable(hlod-worker
  external.cc jobs.cc main.cc parent_assembler.cc parent_kernels.cc report.cc)
target_compile_definitions(hlod-worker PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod-worker PRIVATE
  hlod_compiler hlod_confinement hlod_explain hlod_worker_protocol nlohmann_json::nlohmann_json)
# It is all templates, which take several times as long to optimise and gain nothing by it.
set_source_files_properties(report.cc PROPERTIES COMPILE_OPTIONS -O0)

# With the C library's allocator, a third of a compile outside LLVM goes to malloc and free.
find_library(MIMALLOC mimalloc REQUIRED)
target_link_libraries(hlod-worker PRIVATE ${MIMALLOC})
