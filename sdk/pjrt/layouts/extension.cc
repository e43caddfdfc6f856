// PJRT's extension for layouts, through which a framework learns how a buffer lies in memory, and
// how an executable takes and gives its arrays.
#include "sdk/pjrt/buffers/buffer.h"
#include "sdk/pjrt/executables/executable.h"
#include "sdk/pjrt/layouts/abi.h"
#include "sdk/pjrt/layouts/layout.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

void serialize_layout(abi::LayoutSerialize& call) {
  auto* copy = new LayoutText(*call.subject);
  call.answer = copy->text;
  call.owner = copy;
  call.release = [](void* owner) { delete static_cast<LayoutText*>(owner); };
}

}  // namespace

void serve_layouts(Table& table) {
  const abi::Function row_major = function_for<abi::DefaultLayout>(
      [](auto& call) { call.answer = new LayoutText(call.dims.size, {}); });
  static abi::LayoutsExtension extension{
      {},
      function_for<abi::LayoutDestroy>([](auto& call) { delete call.subject; }),
      function_for<abi::LayoutSerialize>([](auto& call) { serialize_layout(call); }),
      row_major,
      function_for<abi::BufferLayout>([](auto& call) {
        call.answer = new LayoutText(call.subject->type.rank(), call.subject->minor_to_major);
      }),
      row_major,
      function_for<abi::ExecutableLayouts>(
          [](auto& call) { call.answer = call.subject->loaded->results.layouts(); }),
      function_for<abi::ExecutableLayouts>(
          [](auto& call) { call.answer = call.subject->loaded->parameters.layouts(); })};
  table.extend(extension);
}

}  // namespace hlod::pjrt
