find_path(GLOO_INCLUDE_DIR gloo/transport/tcp/device.h REQUIRED)
find_library(GLOO_LIBRARY gloo REQUIRED)

# Only the ranks of a job load this module: see transport.h.
add_library(hlod_gloo MODULE gloo_transport.cc)
target_include_directories(hlod_gloo SYSTEM PRIVATE ${GLOO_INCLUDE_DIR})
target_link_libraries(hlod_gloo PRIVATE ${GLOO_LIBRARY})
# Debian requires a soname of each library in the loader's search path.
target_link_options(hlod_gloo PRIVATE LINKER:-soname,libhlod_gloo.so)

add_library(hlod_collectives STATIC
  job.cc link.cc neighbourhood.cc network.cc rendezvous.cc roster.cc secret.cc)
target_link_libraries(hlod_collectives PRIVATE hlod_protocol hlod_threads OpenSSL::Crypto ${CMAKE_DL_LIBS})
add_dependencies(hlod_collectives hlod_gloo)
