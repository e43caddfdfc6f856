#include "sdk/pjrt/ffi/extension.h"

#include <algorithm>

#include "runtime/ffi/failure.h"
#include "runtime/ffi/registry.h"
#include "sdk/pjrt/ffi/abi.h"
#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

void add_user_data(abi::FfiUserDataAdd& call) {
  if (!call.context) refuse("user data needs an execution context");
  ffi::UserData& all = call.context->user_data;
  if (std::ranges::find(all, call.type, &ffi::UserDatum::type) != all.end()) {
    throw ffi::Failure(ffi::abi::Code::already_exists,
                       fmt::format("the context already has user data of the type {}", call.type));
  }
  all.push_back({call.type, call.data});
}

void register_ffi_type(abi::FfiTypeRegister& call) {
  const bool has_info = call.holds(call.info) && call.info;
  call.type =
      ffi::register_type(call.name.view(), call.type, has_info ? call.info->deleter : nullptr);
}

void register_ffi_handler(abi::FfiHandlerRegister& call) {
  if (!ffi::is_for_cpu(call.platform.view())) return;
  ffi::register_target(call.name.view(),
                       {.execute = reinterpret_cast<ffi::abi::Handler*>(call.handler)});
}

}  // namespace

ffi::UserData user_data_of(const abi::RunOptions* options) {
  if (!options || !options->holds(options->context) || !options->context) return {};
  return options->context->user_data;
}

void serve_ffi(Table& table) {
  table.serve<abi::ContextCreate>([](auto& call) { call.answer = new ExecuteContext; });
  table.serve<abi::ContextDestroy>([](auto& call) { delete call.subject; });

  static abi::FfiExtension extension{
      {},
      function_for<abi::FfiTypeRegister>([](auto& call) { register_ffi_type(call); }),
      function_for<abi::FfiUserDataAdd>([](auto& call) { add_user_data(call); }),
      function_for<abi::FfiHandlerRegister>([](auto& call) { register_ffi_handler(call); })};
  table.extend(extension);
}

}  // namespace hlod::pjrt
