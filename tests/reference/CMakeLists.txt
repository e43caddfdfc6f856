# It links the readers and the IR alone, so it cannot call a pass or a kernel by accident.
add_library(hlod_reference STATIC EXCLUDE_FROM_ALL
  array.cc attention.cc batch_norm.cc collectives.cc custom_calls.cc elementwise.cc evaluator.cc
  indexing.cc movement.cc products.cc random.cc reductions.cc scalar.cc sorting.cc transforms.cc)
target_link_libraries(hlod_reference PUBLIC hlod_hlo hlod_support)
target_compile_options(hlod_reference PRIVATE -ffp-contract=off)
