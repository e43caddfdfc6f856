# hlod_sources(<target> <folder>...) adds the C++ sources that lie directly in each folder.
# A folder has one job, so it goes into a target whole, and a new file needs no edit to the build.
function(hlod_sources target)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/*.cc)
    list(TRANSFORM sources REPLACE "^\\./" "")
    target_sources(${target} PRIVATE ${sources})
  endforeach()
endfunction()

# hlod_library(<target> <folder>...) makes a static library of those folders.
function(hlod_library target)
  add_library(${target} STATIC)
  hlod_sources(${target} ${ARGN})
endfunction()

# hlod_source_digest(<target> <namespace> <pattern>...) gives the target a definition of
# <namespace>::kSourceDigest, which is one digest of all the files that match the patterns.
function(hlod_source_digest target namespace)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  list(JOIN sources "\n" listing)
  file(CONFIGURE OUTPUT identity_sources.txt CONTENT "${listing}")
  set(output ${PROJECT_BINARY_DIR}/generated/${target}_digest.cc)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DLIST=identity_sources.txt -DOUTPUT=${output}
            -DNAMESPACE=${namespace} -P ${PROJECT_SOURCE_DIR}/cmake/SourceDigest.cmake
    DEPENDS ${sources} ${CMAKE_CURRENT_BINARY_DIR}/identity_sources.txt)
  target_sources(${target} PRIVATE ${output})
endfunction()
