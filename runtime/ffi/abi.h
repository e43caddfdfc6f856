// The C ABI of XLA's foreign function interface, up to version 0.6. The runtime calls a handler
// with a CallFrame, and the handler calls back through the frame's Api. Each function of the Api
// takes one struct, which holds both its arguments and its answers.
//
// tests/e2e/ffi/test_ffi_abi.py checks every offset and number against jaxlib's header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace hlod::ffi {

// These are opaque to a handler.
class Future;
struct Invocation;

namespace abi {

inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 6;

struct Extension {
  static constexpr int kMetadata = 1;

  size_t size;
  int kind;
  Extension* next;
};

struct Header {
  size_t size = 0;
  Extension* extensions = nullptr;
};

struct Version : Header {
  int major = kMajorVersion, minor = kMinorVersion;
};

struct Text {
  std::string_view view() const { return {data, size}; }

  const char* data;
  size_t size;
};

/// These have the numbers of gRPC's status codes.
// clang-format off
enum class Code : int {
  ok, cancelled, unknown, invalid_argument, deadline_exceeded, not_found, already_exists,
  permission_denied, resource_exhausted, failed_precondition, aborted, out_of_range, unimplemented,
  internal, unavailable, data_loss, unauthenticated,
};
// clang-format on

/// It is opaque to a handler. A null pointer to one means success, and whoever receives another
/// pointer deletes it.
struct Error {
  Code code;
  std::string message;
};

// What a handler is given

/// Numbered as ElementType is.
using Element = int;

struct Buffer : Header {
  Element element;
  void* data;
  int64_t rank;
  const int64_t* dims;
};

/// The operands or the results of a call.
struct Buffers : Header {
  static constexpr int kBuffer = 1;

  int64_t count = 0;
  const int* kinds = nullptr;  ///< Each is kBuffer.
  Buffer* const* buffers = nullptr;
};

struct Scalar {
  Element element;
  const void* value;
};

struct Array {
  Element element;
  size_t count;
  const void* data;
};

/// A dictionary, sorted by name.
struct Attributes : Header {
  /// A value points to an Array, to Attributes, to a Scalar or to a Text.
  enum Kind : int { array = 1, dictionary, scalar, string };

  int64_t count = 0;
  const Kind* kinds = nullptr;
  const Text* const* names = nullptr;
  const void* const* values = nullptr;
};

enum class Stage : int { instantiate, prepare, initialize, execute };

struct Api;

struct CallFrame : Header {
  const Api* api = nullptr;
  Invocation* invocation = nullptr;
  Stage stage = Stage::execute;
  Buffers operands, results;
  Attributes attributes;
  Future* future = nullptr;  ///< A handler sets it if the work goes on after it returns.
};

/// Handlers refuse a frame that states any other size.
inline constexpr size_t kCallFrameSize = sizeof(CallFrame) - sizeof(Future*);

using Handler = Error*(CallFrame*);

/// The handlers of one custom call, by stage. Only `execute` is required.
struct Bundle {
  Handler* instantiate = nullptr;
  Handler* prepare = nullptr;
  Handler* initialize = nullptr;
  Handler* execute = nullptr;
};

struct Metadata {
  size_t size = sizeof(Metadata);
  Version version;
  uint32_t traits = 0;
  int64_t state_type = 0;
};

/// If a frame has this extension, the handler only describes itself.
struct MetadataQuery : Extension {
  Metadata* answer;
};

// What a handler may ask for

using Deleter = void(void* object);
using Task = void(void* data);

struct ErrorCreate : Header {
  const char* message;
  Code code;
};

struct ErrorDetails : Header {
  const Error* error;
  const char* message;
  Code code;  ///< The struct of an older handler ends before this field.
};

struct ErrorDestroy : Header {
  Error* error;
};

struct HandlerRegister : Header {
  Text name, platform;
  Bundle bundle;
};

struct TypeInfo : Header {
  Deleter* deleter;
};

struct TypeRegister : Header {
  Text name;
  int64_t* type;  ///< If it is zero, the runtime chooses a number.
  const TypeInfo* info;
};

struct FutureCall : Header {
  Future* future;
};

struct FutureFail : FutureCall {
  Error* error;
};

/// The calls below are about one invocation of a handler.
struct Request : Header {
  Invocation* invocation;
};

template <class Answer>
struct Query : Request {
  Answer answer;
};

template <class Question, class Answer>
struct Lookup : Request {
  Question question;
  Answer answer;
};

struct StateAccess : Request {
  Stage stage;
  const int64_t* type;
  void* state;
};

/// Takes the place of StateAccess before version 0.3, when only instantiation left state.
struct StagelessStateAccess : Request {
  const int64_t* type;
  void* state;
  Deleter* deleter;  ///< Only the struct that sets state has it, and only in version 0.1.
};

struct MemoryAllocate : Request {
  size_t bytes, alignment;
  void* answer;
};

struct MemoryFree : Request {
  size_t bytes;
  void* data;
};

struct Schedule : Request {
  Task* task;
  void* data;
};

struct LogicalDevice {
  int32_t replica, partition, replicas, partitions;
};

struct Api : Header {
  Version version;
  const void* internal;  ///< For handlers that are linked into XLA itself.

  Error* (*create_error)(ErrorCreate*);
  void (*error_details)(ErrorDetails*);
  void (*destroy_error)(ErrorDestroy*);
  Error* (*register_handler)(HandlerRegister*);
  Error* (*stream)(Query<void*>*);
  Error* (*register_type)(TypeRegister*);
  Error* (*user_data)(Lookup<const int64_t*, void*>*);
  Error* (*set_state)(StateAccess*);
  Error* (*get_state)(StateAccess*);
  Error* (*allocate)(MemoryAllocate*);
  Error* (*free)(MemoryFree*);
  Error* (*schedule)(Schedule*);
  Error* (*thread_count)(Query<int64_t*>*);
  Error* (*create_future)(FutureCall*);
  Error* (*complete_future)(FutureCall*);
  Error* (*fail_future)(FutureFail*);
  Error* (*run_id)(Query<int64_t>*);
  Error* (*device_ordinal)(Query<int32_t>*);
  Error* (*find_extension)(Lookup<int64_t, const void*>*);
  Error* (*custom_options)(Query<const Attributes*>*);
  Error* (*logical_device)(Query<LogicalDevice>*);
};

}  // namespace abi
}  // namespace hlod::ffi
