#include "runtime/ffi/api.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "runtime/cpu/thread_pool.h"
#include "runtime/ffi/failure.h"
#include "runtime/ffi/future.h"
#include "runtime/ffi/invocation.h"
#include "runtime/ffi/registry.h"
#include "runtime/ffi/tasks.h"

namespace hlod::ffi {
namespace {

using abi::Code;

/// Becomes a function of the table that calls `kWork`, and returns what that throws as an error.
template <auto kWork, class Call>
abi::Error* served(Call* call) noexcept {
  try {
    kWork(*call);
    return nullptr;
  } catch (const Failure& failure) {
    return new abi::Error{failure.code(), failure.what()};
  } catch (const Error& error) {
    return new abi::Error{Code::invalid_argument, error.what()};
  } catch (const std::exception& error) {
    return new abi::Error{Code::resource_exhausted, error.what()};
  }
}

/// The struct of an older handler ends sooner.
bool has_field(const abi::Header& call, const auto& field) {
  return reinterpret_cast<const char*>(&field + 1) <=
         reinterpret_cast<const char*>(&call) + call.size;
}

// Errors and futures

abi::Error* create_error(abi::ErrorCreate* call) {
  return new abi::Error{call->code, call->message ? call->message : ""};
}

void error_details(abi::ErrorDetails* call) {
  call->message = call->error->message.c_str();
  if (has_field(*call, call->code)) call->code = call->error->code;
}

void destroy_error(abi::ErrorDestroy* call) { delete call->error; }

void create_future(abi::FutureCall& call) { call.future = new Future; }
void complete_future(abi::FutureCall& call) { call.future->complete(nullptr); }
void fail_future(abi::FutureFail& call) { call.future->complete(call.error); }

// Registration

void add_handler(abi::HandlerRegister& call) {
  if (is_for_cpu(call.platform.view())) register_target(call.name.view(), call.bundle);
}

void add_type(abi::TypeRegister& call) {
  *call.type =
      register_type(call.name.view(), *call.type, call.info ? call.info->deleter : nullptr);
}

// State

/// The two layouts may have the same size. But the older has a pointer where the newer has a stage.
abi::StagelessStateAccess* as_stageless(abi::StateAccess& call) {
  const bool has_stage = has_field(call, call.state) && call.stage >= abi::Stage::instantiate &&
                         call.stage <= abi::Stage::execute;
  return has_stage ? nullptr : reinterpret_cast<abi::StagelessStateAccess*>(&call);
}

State* state_of(const Invocation& invocation, abi::Stage stage) {
  return stage < abi::Stage::execute ? invocation.states[static_cast<int>(stage)] : nullptr;
}

void set_state(abi::StateAccess& call) {
  const abi::StagelessStateAccess* old = as_stageless(call);
  const abi::Stage stage = old ? abi::Stage::instantiate : call.stage;
  State* state = stage == call.invocation->stage ? state_of(*call.invocation, stage) : nullptr;
  if (!state) refuse("a handler can set only the state of its own stage, and none in 'execute'");
  if (state->object) throw Failure(Code::failed_precondition, "the state is already set");

  state->type = *(old ? old->type : call.type);
  abi::Deleter* deleter = old && has_field(*old, old->deleter) ? old->deleter : nullptr;
  if (!deleter) deleter = deleter_of(state->type);
  state->object.reset(old ? old->state : call.state, deleter ? deleter : +[](void*) {});
}

void get_state(abi::StateAccess& call) {
  abi::StagelessStateAccess* old = as_stageless(call);
  const State* state = state_of(*call.invocation, old ? abi::Stage::instantiate : call.stage);
  if (!state || !state->object) {
    throw Failure(Code::not_found, "the state is not set: was the stage that makes it registered?");
  }
  if (const int64_t type = *(old ? old->type : call.type); type != state->type) {
    refuse("the state has the type {}, but the handler asks for {}", state->type, type);
  }
  (old ? old->state : call.state) = state->object.get();
}

// The run

const Replica& replica_of(const abi::Request& call) {
  if (const Replica* replica = call.invocation->replica) return *replica;
  throw Failure(Code::failed_precondition, "a handler is instantiated outside of any run");
}

void user_data(abi::Lookup<const int64_t*, void*>& call) {
  const Replica* replica = call.invocation->replica;
  const auto all = replica ? replica->context->user_data : std::span<const UserDatum>();
  const auto datum = std::ranges::find(all, *call.question, &UserDatum::type);
  if (datum == all.end()) {
    throw Failure(Code::not_found,
                  fmt::format("the run has no user data of the type {}", *call.question));
  }
  call.answer = datum->data;
}

void run_id(abi::Query<int64_t>& call) {
  static std::atomic<int64_t> last_id;
  std::atomic<int64_t>& id = replica_of(call).context->run_id;
  if (int64_t none = 0; id == none) id.compare_exchange_strong(none, ++last_id);
  call.answer = id;
}

void device_ordinal(abi::Query<int32_t>& call) {
  const Replica& replica = replica_of(call);
  const Context& context = *replica.context;
  call.answer = context.devices.empty()
                    ? replica.number
                    : context.devices[replica.number] % context.devices_per_process;
}

void logical_device(abi::Query<abi::LogicalDevice>& call) {
  const Replica& replica = replica_of(call);
  const int partitions = replica.context->partitions;
  call.answer = {replica.number / partitions, replica.number % partitions,
                 replica.count / partitions, partitions};
}

void stream(abi::Query<void*>&) { throw Failure(Code::unimplemented, "a CPU has no streams"); }

void find_extension(abi::Lookup<int64_t, const void*>& call) { call.answer = nullptr; }

void custom_options(abi::Query<const abi::Attributes*>& call) {
  static constexpr abi::Attributes kNone{{sizeof(abi::Attributes)}};
  call.answer = &kNone;
}

// Memory and threads

void allocate_memory(abi::MemoryAllocate& call) {
  constexpr size_t kLeastAlignment = 64;
  if (!std::has_single_bit(call.alignment)) refuse("{} is no alignment", call.alignment);
  if (posix_memalign(&call.answer, std::max(call.alignment, kLeastAlignment), call.bytes) != 0) {
    throw Failure(Code::resource_exhausted, fmt::format("out of memory for {} bytes", call.bytes));
  }
}

void free_memory(abi::MemoryFree& call) { std::free(call.data); }

void schedule_task(abi::Schedule& call) { schedule(call.task, call.data); }

void count_threads(abi::Query<int64_t*>& call) { *call.answer = thread_count(); }

/// Later minor versions only append functions. So their handlers work, unless they need one.
struct PaddedApi {
  constexpr explicit PaddedApi(const abi::Api& known) : known(known) {
    std::ranges::fill(later, [](void*) {
      return new abi::Error{Code::unimplemented,
                            "this release of hlod lacks a function of the FFI"};
    });
  }

  abi::Api known;
  abi::Error* (*later[32])(void*) = {};
};

constexpr PaddedApi kApi({
    {sizeof(abi::Api)},
    {{sizeof(abi::Version)}},
    nullptr,
    create_error,
    error_details,
    destroy_error,
    served<add_handler>,
    served<stream>,
    served<add_type>,
    served<user_data>,
    served<set_state>,
    served<get_state>,
    served<allocate_memory>,
    served<free_memory>,
    served<schedule_task>,
    served<count_threads>,
    served<create_future>,
    served<complete_future>,
    served<fail_future>,
    served<run_id>,
    served<device_ordinal>,
    served<find_extension>,
    served<custom_options>,
    served<logical_device>,
});

}  // namespace

const abi::Api& api() { return kApi.known; }

abi::CallFrame empty_frame() {
  abi::CallFrame frame;
  frame.size = abi::kCallFrameSize;
  frame.api = &api();
  frame.operands.size = frame.results.size = sizeof(abi::Buffers);
  frame.attributes.size = sizeof(abi::Attributes);
  return frame;
}

}  // namespace hlod::ffi
