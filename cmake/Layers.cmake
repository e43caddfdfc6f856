# Which folders may include which: the arrows of docs/architecture.md. The build runs this file as a
# script, and fails on an #include that no row allows.
#
# A row is a folder, and then the folders or files that it may use besides itself and support/.
# A source goes by the first row that its path starts with.
set(layers
  "support"
  "proto"
  "runtime/abi      proto"
  "runtime/cpu      runtime/abi"
  "runtime/kernels  proto runtime/abi runtime/cpu"
  "runtime/ffi      proto runtime/abi runtime/cpu runtime/kernels"
  "runtime          proto"
  "compiler/ir      runtime/abi compiler/read/hlo_text/attribute_syntax.h"
  "compiler/read    proto runtime/abi compiler/ir"
  "compiler/passes  runtime/abi runtime/kernels compiler/ir compiler/plan/fusion/scalar_lowering.h"
  "compiler/plan    proto runtime/abi runtime/kernels compiler/ir"
  "compiler         proto runtime/abi runtime/cpu runtime/kernels"
  "worker/launch    proto"
  "worker           proto runtime/abi runtime/cpu compiler"
  "cache/hlocache   proto cache worker/launch"
  "cache            proto"
  "daemon           proto cache client/neuron worker/launch"
  "client/hloc      proto runtime client worker/launch"
  "client/tiered    proto runtime client"
  "client/neuron    proto"
  "client           proto"
  "sdk              proto runtime client")

if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(patterns "")
  foreach(layer IN LISTS layers)
    string(REGEX MATCH "^[a-z]+" folder "${layer}")
    list(APPEND patterns ${folder}/*.h ${folder}/*.c ${folder}/*.cc)
  endforeach()
  list(REMOVE_DUPLICATES patterns)
  file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
  file(CONFIGURE OUTPUT layers.txt CONTENT "${sources}")
  add_custom_command(
    OUTPUT layers.checked
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DLIST=layers.txt
            -P ${CMAKE_CURRENT_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -E touch layers.checked
    DEPENDS ${sources} ${CMAKE_CURRENT_LIST_FILE} ${PROJECT_BINARY_DIR}/layers.txt
    COMMENT "Checking that each folder includes only what it may")
  add_custom_target(layers ALL DEPENDS layers.checked)
  return()
endif()

file(READ ${LIST} sources)
foreach(source IN LISTS sources)
  foreach(layer IN LISTS layers)
    string(REGEX MATCH "^[^ ]+" folder "${layer}")
    if(source MATCHES "^${folder}/")
      string(REGEX REPLACE " +" "|" allowed "${layer} support")
      break()
    endif()
  endforeach()
  file(STRINGS ${ROOT}/${source} includes REGEX "^#include \"")
  list(FILTER includes EXCLUDE REGEX "^#include \"(${allowed})[/\"]")
  foreach(include IN LISTS includes)
    message(SEND_ERROR "${source}: cmake/Layers.cmake does not let ${folder}/ have ${include}")
  endforeach()
endforeach()
