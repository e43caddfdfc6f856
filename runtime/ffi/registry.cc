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

struct NamedFunction {
  std::string name;
  void* function;
};

struct NamedType {
  std::string name;
  int64_t number;
  abi::Deleter* deleter;
};

Register<NamedTarget> targets;
Register<NamedFunction> untyped_targets;
Register<NamedType> types;
std::atomic<Resolver*> current_resolver;
/// A library keeps one number for a type, even if it registers the type with XLA too. XLA counts
/// from 1, so these numbers start far above.
std::atomic<int64_t> next_type_number = int64_t{1} << 40;

template <class Entry>
const Entry* find_or_resolve(const Register<Entry>& entries, std::string_view name) {
  if (const Entry* known = entries.find(&Entry::name, name)) return known;
  if (Resolver* resolve = current_resolver) resolve(std::string(name).c_str());
  return entries.find(&Entry::name, name);
}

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

void register_untyped_target(std::string_view name, void* function) {
  untyped_targets.add({std::string(name), function});
}

bool is_for_cpu(std::string_view platform) {
  const auto is = [&](std::string_view name) {
    return std::ranges::equal(platform, name, {}, [](unsigned char c) { return std::tolower(c); });
  };
  return is("host") || is("cpu") || is("hlod");
}

void set_resolver(Resolver* resolver) { current_resolver = resolver; }

const Target* find_target(std::string_view name) {
  const NamedTarget* known = find_or_resolve(targets, name);
  return known ? &known->target : nullptr;
}

void* find_untyped_target(std::string_view name) {
  const NamedFunction* known = find_or_resolve(untyped_targets, name);
  return known ? known->function : nullptr;
}

int64_t register_type(std::string_view name, int64_t type, abi::Deleter* deleter) {
  const NamedType* known = types.find(&NamedType::name, name);
  if (type == 0) type = known ? known->number : next_type_number++;
  if (const NamedType* other = types.find(&NamedType::number, type); other && other->name != name) {
    throw Failure(abi::Code::already_exists,
                  fmt::format("the FFI type {} cannot have the number {}, which is that of {}",
                              name, type, other->name));
  }
  if (!deleter && known && known->number == type) deleter = known->deleter;
  types.add({std::string(name), type, deleter});
  return type;
}

abi::Deleter* deleter_of(int64_t type) {
  const NamedType* known = types.find(&NamedType::number, type);
  return known ? known->deleter : nullptr;
}

}  // namespace hlod::ffi
