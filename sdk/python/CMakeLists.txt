# The extension keeps to the stable ABI, so the headers of any Python from 3.11 on serve them all.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(site ${PROJECT_BINARY_DIR}/python)

add_library(hlod_python MODULE ffi.c native.c openmp.c run_at.c)
set_target_properties(hlod_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                                             LIBRARY_OUTPUT_DIRECTORY ${site}/hlod)
target_link_libraries(hlod_python PRIVATE hlod_sdk Python3::Module ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.py *.pyi *.typed)
# The PyTorch backend imports every file of its table, so a copy must not outlive its source.
file(GLOB_RECURSE stale RELATIVE ${site} ${site}/*.py)
list(REMOVE_ITEM stale ${sources})
foreach(file ${stale})
  file(REMOVE ${site}/${file})
endforeach()
foreach(file ${sources})
  configure_file(${file} ${site}/${file} COPYONLY)
endforeach()

# Frameworks find their plugins through entry points, so PYTHONPATH=build/python offers them too.
set(metadata ${site}/hlod-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: hlod\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
  "[jax_plugins]\nhlod = hlod_jax\n\n[torch_xla.plugins]\nhlod = hlod_torch_xla:Plugin\n\n"
  "[torch_dynamo_backends]\nhlod = hlod.torch:backend\n")
