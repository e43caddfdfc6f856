// FFI handlers for the tests, written as a user would write them, against jaxlib's headers.
#include <xmmintrin.h>

#include <atomic>
#include <latch>
#include <optional>
#include <sstream>
#include <string>

#include "xla/ffi/api/ffi.h"

namespace {

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;
using Numbers = ffi::Result<ffi::Buffer<ffi::S32>>;

ffi::Error scale(Floats x, float factor, ffi::Result<Floats> y) {
  for (size_t i = 0; i < x.element_count(); ++i) y->typed_data()[i] = factor * x.typed_data()[i];
  return ffi::Error::Success();
}

/// Fails with the code `code`, and with a message that shows all that it was given.
ffi::Error describe(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary all) {
  std::ostringstream text;
  const auto show = [&](ffi::AnyBuffer buffer) {
    text << static_cast<int>(buffer.element_type()) << "[";
    for (const int64_t dim : buffer.dimensions()) text << dim << ";";
    text << "] ";
  };
  for (size_t i = 0; i < operands.size(); ++i) show(*operands.get<ffi::AnyBuffer>(i));
  text << "->";
  for (size_t i = 0; i < results.size(); ++i) show(**results.get<ffi::AnyBuffer>(i));
  if (const auto inner = all.get<ffi::Dictionary>("inner")) {
    text << *inner->get<bool>("flag") << " " << *inner->get<uint16_t>("small") << " "
         << *all.get<double>("real") << " " << *all.get<std::string_view>("text");
    const auto list = *all.get<ffi::Span<const int64_t>>("list");
    for (const int64_t item : list) text << " " << item;
    text << " " << all.get<ffi::Span<const float>>("empty")->size();
  }
  return {static_cast<ffi::ErrorCode>(*all.get<int32_t>("code")), text.str()};
}

std::atomic<int> living_counters;

struct Counter {
  static inline ffi::TypeId id;

  explicit Counter(int32_t start) : value(start) { ++living_counters; }
  ~Counter() { --living_counters; }

  std::atomic<int32_t> value;
};
constexpr auto kCounterInfo = ffi::MakeTypeInfo<Counter>();

ffi::ErrorOr<std::unique_ptr<Counter>> new_counter(int32_t start) {
  if (start < 0)
    return ffi::Unexpected(ffi::Error(ffi::ErrorCode::kOutOfRange, "a negative start"));
  return std::make_unique<Counter>(start);
}

ffi::Error count(Counter* counter, Numbers out) {
  *out->typed_data() = counter->value++;
  return ffi::Error::Success();
}

ffi::ErrorOr<std::unique_ptr<Counter>> after(Counter* earlier) {
  return std::make_unique<Counter>(10 * ++earlier->value);
}

/// Writes what the run tells it, and what the mode of floats and scratch memory are like.
ffi::Error survey(ffi::RunId run, int32_t ordinal, ffi::ThreadPool pool,
                  ffi::ScratchAllocator scratch, Numbers out) {
  int32_t* facts = out->typed_data();
  facts[0] = static_cast<int32_t>(run.run_id);
  facts[1] = ordinal;
  facts[2] = static_cast<int32_t>(pool.num_threads());
  facts[3] = _MM_GET_FLUSH_ZERO_MODE() == _MM_FLUSH_ZERO_ON;
  const std::optional<void*> memory = scratch.Allocate(100, 4096);
  facts[4] = memory && reinterpret_cast<uintptr_t>(*memory) % 4096 == 0;
  _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
  return ffi::Error::Success();
}

/// Counts the leaves of a tree of tasks, each of which blocks until its children are done.
int32_t count_leaves(ffi::ThreadPool pool, int32_t depth) {
  if (depth == 0) return 1;
  constexpr int kChildren = 4;
  std::atomic<int32_t> leaves = 0;
  const auto done = std::make_shared<std::latch>(kChildren);
  for (int child = 0; child < kChildren; ++child) {
    pool.Schedule([&, done] {
      leaves += count_leaves(pool, depth - 1);
      done->count_down();
    });
  }
  done->wait();
  return leaves;
}

ffi::Error tree(ffi::ThreadPool pool, int32_t depth, Numbers out) {
  *out->typed_data() = count_leaves(pool, depth);
  return ffi::Error::Success();
}

/// Returns only if the pool runs as many tasks at once as it says that it has threads.
ffi::Error meet(ffi::ThreadPool pool, Numbers out) {
  const auto all = std::make_shared<std::latch>(pool.num_threads());
  for (int64_t i = 0; i < pool.num_threads(); ++i) pool.Schedule([all] { all->arrive_and_wait(); });
  all->wait();
  *out->typed_data() = static_cast<int32_t>(pool.num_threads());
  return ffi::Error::Success();
}

void add_link(ffi::ThreadPool pool, int32_t left, int32_t* links, ffi::Promise promise) {
  if (left < 0) return promise.SetError({ffi::ErrorCode::kAborted, "a negative length"});
  if (left == 0) return promise.SetAvailable();
  ++*links;
  pool.Schedule([=] { add_link(pool, left - 1, links, promise); });
}

/// Returns at once, and counts the links of a chain of tasks that each schedule the next.
ffi::Future chain(ffi::ThreadPool pool, int32_t length, Numbers out) {
  ffi::Promise promise;
  ffi::Future future(promise);
  int32_t* links = &(*out->typed_data() = 0);
  pool.Schedule([=] { add_link(pool, length, links, promise); });
  return future;
}

// A handler as version 0.1 of the headers made them. Its state has no stage, and brings a deleter.

struct OldStateAccess {
  size_t size;
  void *extensions, *context;
  ffi::TypeId* type;
  void* state;
  void (*deleter)(void*);
};

}  // namespace

extern "C" XLA_FFI_Error* OldCount(XLA_FFI_CallFrame* frame) {
  static ffi::TypeId type{77};
  if (auto* query = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)) {
    query->metadata->api_version.minor_version = 1;
    return nullptr;
  }
  OldStateAccess access{sizeof access, nullptr, frame->ctx, &type};
  if (frame->stage == XLA_FFI_ExecutionStage_INSTANTIATE) {
    access.state = new Counter(static_cast<int32_t>(100 + frame->rets.size));
    access.deleter = kCounterInfo.deleter;
    return frame->api->XLA_FFI_State_Set(reinterpret_cast<XLA_FFI_State_Set_Args*>(&access));
  }
  access.size = offsetof(OldStateAccess, deleter);
  auto* error = frame->api->XLA_FFI_State_Get(reinterpret_cast<XLA_FFI_State_Get_Args*>(&access));
  auto* out = static_cast<int32_t*>(static_cast<XLA_FFI_Buffer*>(frame->rets.rets[0])->data);
  if (!error) *out = static_cast<Counter*>(access.state)->value++;
  return error;
}

extern "C" XLA_FFI_Error* FromAnotherAge(XLA_FFI_CallFrame* frame) {
  auto* query = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start);
  query->metadata->api_version = {.major_version = 1};
  return nullptr;
}

extern "C" void UntypedSum(int32_t* out, const int32_t** in) { *out = *in[0] + *in[1]; }

extern "C" void UntypedFailure(void*, const void**, const char* opaque, size_t size, void* status) {
  *static_cast<std::optional<std::string>*>(status) = std::string(opaque, size);
}

extern "C" int living() { return living_counters; }
extern "C" void* counter_id() { return &Counter::id; }
extern "C" const void* counter_info() { return &kCounterInfo; }

using Out = ffi::Buffer<ffi::S32>;
using ffi::Ffi;
using Stage = ffi::ExecutionStage;

// clang-format off
XLA_FFI_DEFINE_HANDLER_SYMBOL(Scale, scale,
    Ffi::Bind().Arg<Floats>().Attr<float>("factor").Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Describe, describe,
    Ffi::Bind().RemainingArgs().RemainingRets().Attrs());
XLA_FFI_DEFINE_HANDLER_SYMBOL(NewCounter, new_counter,
    Ffi::BindInstantiate().Attr<int32_t>("start"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(Count, count, Ffi::Bind().Ctx<ffi::State<Counter>>().Ret<Out>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Prepare, after,
    Ffi::Bind<Stage::kPrepare>().Ctx<ffi::State<Counter>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Initialize, after,
    Ffi::Bind<Stage::kInitialize>().Ctx<ffi::Prepared<Counter>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(CountInRun, count,
    Ffi::Bind().Ctx<ffi::Initialized<Counter>>().Ret<Out>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(CountForCaller, count,
    Ffi::Bind().Ctx<ffi::UserData<Counter>>().Ret<Out>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Survey, survey,
    Ffi::Bind().Ctx<ffi::RunId>().Ctx<ffi::DeviceOrdinal>().Ctx<ffi::ThreadPool>()
        .Ctx<ffi::ScratchAllocator>().Ret<Out>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Tree, tree,
    Ffi::Bind().Ctx<ffi::ThreadPool>().Attr<int32_t>("depth").Ret<Out>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Meet, meet, Ffi::Bind().Ctx<ffi::ThreadPool>().Ret<Out>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Chain, chain,
    Ffi::Bind().Ctx<ffi::ThreadPool>().Attr<int32_t>("length").Ret<Out>());
// clang-format on

/// Registers a handler as a library does that is given the runtime's table.
extern "C" bool register_through(const XLA_FFI_Api* api) {
  return !Ffi::RegisterTypeId(api, "counter", &Counter::id, &kCounterInfo) &&
         !Ffi::RegisterStaticHandler(api, "for_caller", "Host", CountForCaller) &&
         !Ffi::RegisterStaticHandler(api, "for_caller", "CUDA", Scale);
}
