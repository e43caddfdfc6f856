# The IR and its readers link nothing else of the compiler, so that tests can use them alone.
hlod_library(hlod_hlo ir ir/shape_rules read read/hlo_proto read/hlo_text
  read/jax_export read/mlir read/mlir/bytecode read/mlir/text read/stablehlo read/stablehlo/ops)
target_link_libraries(hlod_hlo PUBLIC hlod_types PRIVATE hlod_hlo_proto hlod_support)

hlod_library(hlod_compiler .
  attention passes passes/legalize passes/optimize passes/spmd passes/spmd/emit
  plan plan/fusion plan/library plan/memory prepare products
  backend backend/cpu backend/cpu/emit backend/cuda backend/cuda/emit backend/cuda/lower)
target_sources(hlod_compiler PRIVATE explain/inspection.cc explain/parallelism.cc)
target_link_libraries(hlod_compiler PUBLIC hlod_hlo hlod_runtime hlod_signature_proto hlod_support)

# LLVM is linked statically, since a worker then starts in a quarter of the time.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
llvm_map_components_to_libnames(llvm_libraries
  ScalarOpts X86CodeGen X86Desc X86Info NVPTXCodeGen NVPTXDesc NVPTXInfo)
target_include_directories(hlod_compiler SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(hlod_compiler PRIVATE ${llvm_libraries})

# The compiler's identity is a digest of all that shapes an executable. It is part of every key, so
# no edit can hit a stale cache entry.
set(patterns cmake/Settings.cmake proto/*.proto)
foreach(folder compiler proto runtime support worker)
  list(APPEND patterns ${folder}/*.cc ${folder}/*.h ${folder}/CMakeLists.txt)
endforeach()
hlod_source_digest(hlod_compiler hlod::compiler ${patterns})

hlod_library(hlod_explain explain/describe explain/diff)
target_sources(hlod_explain PRIVATE explain/miss.cc)
target_compile_definitions(hlod_explain PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod_explain
  PUBLIC hlod_compiler hlod_service_proto hlod_why_proto PRIVATE hlod_hlox PkgConfig::xxhash)
