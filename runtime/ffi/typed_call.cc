#include <memory_resource>

#include "proto/executable.pb.h"
#include "runtime/abi/array_type.h"
#include "runtime/abi/float_mode.h"
#include "runtime/ffi/api.h"
#include "runtime/ffi/attributes.h"
#include "runtime/ffi/calls.h"
#include "runtime/ffi/failure.h"
#include "runtime/ffi/future.h"

namespace hlod::ffi {
namespace {

/// Before this version, a handler refuses any buffers at a stage for which it declares none.
constexpr int kVersionThatIgnoresBuffers = 3;

class TypedCall final : public Kernel {
 public:
  TypedCall(const proto::ForeignCall& spec, std::shared_ptr<Instance> instance)
      : name_(spec.target()),
        instance_(std::move(instance)),
        handlers_(instance_->target.handlers),
        attributes_(spec),
        kinds_(spec.operands_size() + spec.results_size(), abi::Buffers::kBuffer),
        frame_(empty_frame()) {
    for (const auto* list : {&spec.operands(), &spec.results()}) {
      for (const proto::ForeignCall::Argument& argument : *list) {
        const proto::Array& array = argument.array();
        arrays_.push_back({static_cast<abi::Element>(array.type()),
                           Ints(array.dims().begin(), array.dims().end()), argument.buffer()});
      }
    }
    frame_.attributes = attributes_.dictionary();
    frame_.operands.count = spec.operands_size();
    frame_.results.count = spec.results_size();
    frame_.operands.kinds = frame_.results.kinds = kinds_.data();

    if (!std::exchange(instance_->is_instantiated, true)) {
      Invocation invocation{.states = {&instance_->state}};
      call(handlers_.instantiate, abi::Stage::instantiate, invocation, nullptr);
    }
  }

  void run(void* const* buffers, int64_t, int64_t) const override {
    auto& replica = *static_cast<Replica*>(buffers[0]);
    Invocation invocation{.replica = &replica, .states = {&instance_->state}};
    if (handlers_.prepare || handlers_.initialize) set_up(replica, invocation, buffers);
    call(handlers_.execute, abi::Stage::execute, invocation, buffers);
  }

 private:
  struct Array {
    abi::Element element;
    Ints dims;
    uint32_t buffer;
  };

  struct RunStates {
    State prepared, initialized;
  };

  /// Runs the middle stages when a run first reaches the call, so once even if that is in a loop.
  void set_up(Replica& replica, Invocation& invocation, void* const* buffers) const {
    std::shared_ptr<void>& kept = replica.foreign_states[this];
    const bool is_first = !kept;
    if (is_first) kept = std::make_shared<RunStates>();
    invocation.states[1] = &static_cast<RunStates*>(kept.get())->prepared;
    invocation.states[2] = &static_cast<RunStates*>(kept.get())->initialized;
    if (!is_first) return;
    call(handlers_.prepare, abi::Stage::prepare, invocation, buffers);
    call(handlers_.initialize, abi::Stage::initialize, invocation, buffers);
  }

  /// Without `buffers`, the handler sees only the arrays' types.
  void call(abi::Handler* handler, abi::Stage stage, Invocation& invocation,
            void* const* buffers) const {
    if (!handler) return;
    // The addresses differ from run to run, so each call lays out its own copy, on the stack.
    std::byte room[2048];
    std::pmr::monotonic_buffer_resource memory(room, sizeof room);
    std::pmr::polymorphic_allocator<> allocator(&memory);
    auto* const described = allocator.allocate_object<abi::Buffer>(arrays_.size());
    auto* const list = allocator.allocate_object<abi::Buffer*>(arrays_.size());
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const auto& [element, dims, buffer] = arrays_[i];
      const bool has_data = buffers && element != static_cast<abi::Element>(ElementType::token);
      list[i] = new (described + i) abi::Buffer{{sizeof(abi::Buffer)},
                                                element,
                                                has_data ? buffers[buffer] : nullptr,
                                                std::ssize(dims),
                                                dims.data()};
    }

    abi::CallFrame frame = frame_;
    frame.invocation = &invocation;
    frame.stage = invocation.stage = stage;
    frame.operands.buffers = list;
    frame.results.buffers = list + frame.operands.count;
    if (stage != abi::Stage::execute &&
        instance_->target.minor_version < kVersionThatIgnoresBuffers) {
      frame.operands.count = frame.results.count = 0;
    }

    // XLA:CPU gives handlers this mode too. It also undoes any change that a handler makes.
    const FlushDenormals mode;
    if (abi::Error* error = handler(&frame)) raise(error, name_);
    if (frame.future) raise(std::unique_ptr<Future>(frame.future)->wait(), name_);
  }

  std::string name_;
  std::shared_ptr<Instance> instance_;
  abi::Bundle handlers_;
  AttributeStore attributes_;
  std::vector<Array> arrays_;  ///< The operands, and then the results.
  std::vector<int> kinds_;
  abi::CallFrame frame_;  ///< It holds what is the same in every call.
};

}  // namespace

std::unique_ptr<Kernel> make_typed_call(const proto::ForeignCall& spec,
                                        std::shared_ptr<Instance> instance) {
  return std::make_unique<TypedCall>(spec, std::move(instance));
}

}  // namespace hlod::ffi
