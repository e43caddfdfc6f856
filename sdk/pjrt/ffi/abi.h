// The ABI of PJRT's FFI extension, and of the execution contexts that it fills.
#pragma once

#include "sdk/pjrt/abi.h"

namespace hlod::pjrt::abi {

struct ContextCreate : Call<98> {
  ExecuteContext* answer;
};
using ContextDestroy = Command<99, ExecuteContext>;

struct FfiTypeInfo {
  void (*deleter)(void* object);
};

struct FfiTypeRegister : Header {
  Text name;
  int64_t type;  ///< If it is zero, the plugin chooses a number.
  const FfiTypeInfo* info;
};

struct FfiUserDataAdd : Header {
  ExecuteContext* context;
  int64_t type;
  void* data;
};

struct FfiHandlerRegister {
  size_t size;
  Text name;
  void* handler;
  Text platform;
};

struct FfiExtension : Extension {
  static constexpr int kType = 5;

  Function register_type, add_user_data, register_handler;
};

}  // namespace hlod::pjrt::abi
