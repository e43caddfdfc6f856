#include "sdk/pjrt/profiler/xspace.h"

#include <algorithm>
#include <tuple>

#include "sdk/pjrt/profiler/xspace.pb.h"
#include "support/text.h"

namespace hlod::pjrt {
namespace {

using Kind = Trace::Event::Kind;

/// XLA numbers its own programs from 0, and they may be in the same trace.
constexpr uint64_t kFirstProgramId = 1'000'000;
/// A framework merges lines that have one id, and viewers keep only its low 32 bits.
constexpr int64_t kFirstLineId = int64_t{1} << 30;

/// Numbers a plane's words and kinds of event.
class PlaneWriter {
 public:
  PlaneWriter(xspace::Space& space, const char* name) : plane_(*space.add_planes()) {
    plane_.set_name(name);
  }

  xspace::Line& add_line() { return *plane_.add_lines(); }

  xspace::EventKind& kind(const std::string& name) {
    const auto [known, is_new] = kinds_.try_emplace(name, plane_.event_kinds_size());
    if (is_new) {
      xspace::Plane::EventKindEntry& entry = *plane_.add_event_kinds();
      entry.set_id(plane_.event_kinds_size());
      entry.mutable_kind()->set_id(entry.id());
      entry.mutable_kind()->set_name(name);
    }
    return *plane_.mutable_event_kinds(known->second)->mutable_kind();
  }

  xspace::Stat& add_stat(auto& owner, const std::string& name) {
    xspace::Stat& stat = *owner.add_stats();
    stat.set_name(word(name));
    return stat;
  }

  void add_text(xspace::Event& event, const std::string& name, const std::string& text) {
    if (!text.empty()) add_stat(event, name).set_word(word(text));
  }

 private:
  int64_t word(const std::string& text) {
    const auto [known, is_new] = words_.try_emplace(text, plane_.words_size() + 1);
    if (is_new) {
      xspace::Plane::WordEntry& entry = *plane_.add_words();
      entry.set_id(known->second);
      entry.mutable_word()->set_id(known->second);
      entry.mutable_word()->set_text(text);
    }
    return known->second;
  }

  xspace::Plane& plane_;
  std::map<std::string, int> kinds_;  ///< Their positions in the plane.
  std::map<std::string, int64_t> words_;
};

/// What is known of one program.
struct Names {
  std::string module;
  std::span<const int> devices;
  const v1::Description* description = nullptr;
  std::string problem;  ///< Why there is no description.

  const v1::Description::Source* source(uint32_t number) const {
    if (!description) return nullptr;
    const auto& all = description->sources();
    const auto found = std::ranges::lower_bound(all, number, {}, &v1::Description::Source::number);
    return found != all.end() && found->number() == number ? &*found : nullptr;
  }
};

class SpaceWriter {
 public:
  explicit SpaceWriter(const TracedPrograms& programs) {
    std::string daemons_problem;
    for (const auto& [id, program] : programs) {
      const Loaded& loaded = *program.loaded;
      Names& names = programs_[id] = {as_utf8(loaded.signature.name()), loaded.placement.devices};
      // If no daemon can be reached, each further attempt would take as long to fail.
      if (names.problem = daemons_problem; !names.problem.empty()) continue;
      try {
        names.description = &loaded.reports.description(loaded, *program.code);
        add_module(id, names);
      } catch (const Error& error) {
        names.problem = as_utf8(error.what());
        if (error.fault() != Fault::refused) daemons_problem = names.problem;
      }
    }
  }

  void add(const Trace::Thread& thread) {
    if (thread.events.empty()) return;
    xspace::Line& line = host_.add_line();
    line.set_id(kFirstLineId + thread.id);
    line.set_name(fmt::format("hlod/{}/{}", as_utf8(thread.name), thread.id));
    line.set_start_nanoseconds(std::ranges::min(thread.events, {}, &Trace::Event::start).start);
    for (const Trace::Event& event : thread.events) {
      if (const auto names = programs_.find(event.program); names != programs_.end()) {
        add(event, names->second, line);
      }
      last_time_ = std::max(last_time_, event.start + event.duration);
    }
  }

  /// Marks the moment at which the trace became full.
  void add_dropped(int64_t count) {
    xspace::Line& line = host_.add_line();
    line.set_id(kFirstLineId);
    line.set_name("hlod");
    line.set_start_nanoseconds(last_time_);
    xspace::Event event;
    event.set_kind(host_.kind("the trace is full").id());
    event.set_start_picoseconds(0);
    host_.add_stat(event, "dropped_events").set_integer(count);
    line.add_events(event.SerializeAsString());
  }

  std::string finish() const { return space_.SerializeAsString(); }

 private:
  /// XProf's graph viewer finds a program's module here.
  void add_module(uint64_t id, const Names& names) {
    xspace::EventKind& kind =
        modules_.kind(fmt::format("{}({})", names.module, kFirstProgramId + id));
    xspace::Program program;
    program.set_module(names.description->module());
    modules_.add_stat(kind, "Hlo Proto").set_data(program.SerializeAsString());
    modules_.add_stat(kind, "program_id").set_natural(kFirstProgramId + id);
  }

  void add(const Trace::Event& event, const Names& names, xspace::Line& line) {
    const auto [known, is_new] =
        common_parts_.try_emplace({event.program, event.kind, event.source, event.kernel});
    if (is_new) known->second = common_part(event, names).SerializeAsString();
    own_part_.Clear();
    own_part_.set_start_picoseconds((event.start - line.start_nanoseconds()) * 1000);
    own_part_.set_picoseconds(std::max<int64_t>(event.duration, 0) * 1000);
    host_.add_stat(own_part_, "run_id").set_integer(event.run);
    host_.add_stat(own_part_, "device_ordinal")
        .set_integer(event.replica < std::ssize(names.devices) ? names.devices[event.replica] : 0);
    if (event.untraced_trips > 0) {
      host_.add_stat(own_part_, "untraced_trips").set_integer(event.untraced_trips);
    }
    // Protobuf merges the messages that follow one another.
    line.add_events(known->second + own_part_.SerializeAsString());
  }

  /// These stats are the same whenever a step runs. They cannot go with the event's kind, because
  /// frameworks merge the kinds that have one name, and programs share names.
  xspace::Event common_part(const Trace::Event& event, const Names& names) {
    const v1::Description::Source* source = names.source(event.source);
    const std::string kernel = event.kind == Kind::kernel && names.description
                                   ? names.description->kernels(static_cast<int>(event.kernel))
                                   : "";
    std::string op = event.kind == Kind::loop ? "while" : "conditional";
    if (event.kind == Kind::kernel) op = fmt::format("kernel.{}", event.kernel);
    if (source) op = source->name();

    xspace::Event out;
    if (event.kind == Kind::run) {
      out.set_kind(host_.kind(names.module).id());
      host_.add_text(out, "no_names_because", names.problem);
    } else {
      out.set_kind(host_.kind(kernel == "copy" ? "copy for " + op : op).id());
      host_.add_text(out, "hlo_op", op);
    }
    host_.add_text(out, "hlo_module", names.module);
    host_.add_stat(out, "program_id").set_natural(kFirstProgramId + event.program);
    host_.add_text(out, "kernel", kernel);
    if (!source) return out;
    // XProf expects a colon between the name of an op and its type, which may be empty.
    if (!source->op_name().empty()) host_.add_text(out, "tf_op", source->op_name() + ":");
    if (!source->file().empty()) {
      host_.add_text(out, "source", fmt::format("{}:{}", source->file(), source->line()));
    }
    host_.add_text(out, "ops", source->ops());
    host_.add_text(out, "result", source->shape());
    return out;
  }

  xspace::Space space_;
  PlaneWriter host_{space_, "/host:CPU"};
  PlaneWriter modules_{space_, "/host:metadata"};
  std::map<uint64_t, Names> programs_;
  std::map<std::tuple<uint64_t, Kind, uint32_t, uint32_t>, std::string> common_parts_;
  xspace::Event own_part_;
  int64_t last_time_ = 0;
};

}  // namespace

std::string write_xspace(std::span<const Trace::Thread> threads, int64_t dropped_events,
                         const TracedPrograms& programs) {
  if (programs.empty()) return {};
  SpaceWriter writer(programs);
  for (const Trace::Thread& thread : threads) writer.add(thread);
  if (dropped_events > 0) writer.add_dropped(dropped_events);
  return writer.finish();
}

}  // namespace hlod::pjrt
