set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_library(hlod_sdk SHARED)
hlod_sources(hlod_sdk c)
set_target_properties(hlod_sdk PROPERTIES OUTPUT_NAME hlod SOVERSION 0
                                          LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/c/exports.map)
target_compile_definitions(hlod_sdk PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hlod_sdk PRIVATE hlod_client hlod_model hlod_service_proto ${CMAKE_DL_LIBS})
# -z nodelete keeps the library mapped after a dlclose, since its thread pool is still running.
target_link_options(hlod_sdk PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c/exports.map
                                     LINKER:-z,nodelete)

add_subdirectory(collectives)
add_subdirectory(python)
add_subdirectory(pjrt)
