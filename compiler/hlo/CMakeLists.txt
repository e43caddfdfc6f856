add_library(hlod_hlo STATIC
  attributes.cc builder.cc canonical.cc custom_calls.cc groups.cc module.cc ops.cc order.cc
  reader.cc shape.cc spelling.cc verifier.cc
  proto/fields.cc proto/group_fields.cc proto/literals.cc proto/outlines.cc proto/reader.cc
  proto/writer.cc
  rules/check.cc rules/collective.cc rules/custom_call.cc rules/elementwise.cc rules/indexing.cc
  rules/matrix.cc rules/movement.cc rules/random.cc rules/reduction.cc rules/structure.cc
  rules/window.cc
  partitions.cc replicas.cc
  text/attribute_syntax.cc text/group_syntax.cc text/literal_syntax.cc text/printer.cc
  text/reader.cc text/scanner.cc)
target_link_libraries(hlod_hlo PUBLIC hlod_types PRIVATE hlod_hlo_proto hlod_support)
