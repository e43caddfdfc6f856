target_sources(hlod_compiler PRIVATE
  block_builder.cc draft.cc functions.cc generation.cc joining.cc kernel.cc lower_products.cc
  lower_scatters.cc lower_sort.cc lower_windows.cc lowering.cc ptx.cc reshape_nests.cc stage.cc
  stage_emitter.cc)
llvm_map_components_to_libnames(nvptx_libraries NVPTXCodeGen NVPTXDesc NVPTXInfo)
target_link_libraries(hlod_compiler PRIVATE ${nvptx_libraries})
