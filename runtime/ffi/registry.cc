#include "runtime/ffi/registry.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <string>

#include "runtime/ffi/api.h"
#include "runtime/ffi/failure.h"

namespace hlod::ffi {
namespace {

/// A list that only grows, so that it needs no lock. A process has at most hundreds of entries.
template <class Entry>
class Register {
 public:
  void add(Entry entry) {
    auto* node = new Node{std::move(entry), newest_};
    while (!newest_.compare_exchange_weak(node->older, node)) {
    }
  }

  /// Returns the newest entry whose `field` is `value`, or null.
  const Entry* find(auto Entry::* field, const auto& value) const {
    for (const Node* node = newest_; node; node = node->older) {
      if (node->entry.*field == value) return &node->entry;
    }
    return nullptr;
  }

 private:
  struct Node {
    Entry entry;
    const Node* older;
  };

  std::atomic<const Node*> newest_ = nullptr;
};

struct NamedTarget {
  std::string name;
  Target target;
};

struct NamedType {
  std::string name;
  int64_t number;
  abi::Deleter* deleter;
};

Register<NamedTarget> targets;
Register<NamedType> types;
std::atomic<Resolver*> current_resolver;
/// A library keeps one number for a type, even if it registers the type with XLA too. XLA counts
/// from 1, so these numbers start far above.
std::atomic<int64_t> next_type_number = int64_t{1} << 40;

abi::Version version_of(abi::Handler* handler, std::string_view name) {
  abi::Metadata metadata;
  abi::MetadataQuery query{{sizeof query, abi::Extension::kMetadata, nullptr}, &metadata};
  abi::CallFrame frame = empty_frame();
  frame.extensions = &query;
  raise(handler(&frame), name);
  return metadata.version;
}

}  // namespace

void register_target(std::string_view name, const abi::Bundle& handlers) {
  if (!handlers.execute) {
    fail(Fault::usage, "the FFI target {} has no handler for the stage 'execute'", name);
  }
  const abi::Version version = version_of(handlers.execute, name);
  if (version.major != abi::kMajorVersion) {
    refuse("the FFI handler of {} was built for version {}.{} of the FFI, but hlod has {}.{}", name,
           version.major, version.minor, abi::kMajorVersion, abi::kMinorVersion);
  }
  targets.add({std::string(name), {handlers, version.minor}});
}

bool is_for_cpu(std::string_view platform) {
  const auto is = [&](std::string_view name) {
    return std::ranges::equal(platform, name, {}, [](unsigned char c) { return std::tolower(c); });
  };
  return is("host") || is("cpu") || is("hlod");
}

void set_resolver(Resolver* resolver) { current_resolver = resolver; }

Target find_target(std::string_view name) {
  if (Resolver* resolve = current_resolver; resolve && !targets.find(&NamedTarget::name, name)) {
    resolve(std::string(name).c_str());
  }
  if (const NamedTarget* known = targets.find(&NamedTarget::name, name)) return known->target;
  // The first sentence is XLA's, which programs and their tests look for.
  throw Failure(
      abi::Code::not_found,
      fmt::format("No FFI handler registered for {} on a platform Host. Register one with "
                  "jax.ffi.register_ffi_target, hlod.register_ffi_target, "
                  "hlod_register_ffi_target or `hloc run --ffi-target`",
                  name));
}

int64_t register_type(std::string_view name, int64_t type, abi::Deleter* deleter) {
  const NamedType* known = types.find(&NamedType::name, name);
  if (type == 0) type = known ? known->number : next_type_number++;
  if (const NamedType* other = types.find(&NamedType::number, type); other && other->name != name) {
    throw Failure(abi::Code::already_exists,
                  fmt::format("the FFI type {} cannot have the number {}, which is that of {}",
                              name, type, other->name));
  }
  types.add({std::string(name), type, deleter});
  return type;
}

abi::Deleter* deleter_of(int64_t type) {
  const NamedType* known = types.find(&NamedType::number, type);
  return known ? known->deleter : nullptr;
}

}  // namespace hlod::ffi
