// The part of PJRT's C ABI that hlod implements. A plugin is a table of functions. Each takes one
// struct, which holds both its arguments and its answers. Here such a struct is named a "call", and
// its type gives the function's slot in the table.
//
// tests/sdk/pjrt_abi.py pairs each name here with the one in XLA's pjrt_c_api.h, and `make
// test-abi` uses it to check every slot and offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace hlod::pjrt {

// These are opaque to the framework.
struct Buffer;
struct Client;
struct Device;
struct Event;
struct Executable;
struct ExecuteContext;
struct MemorySpace;
struct Status;

namespace abi {

inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 115;
inline constexpr int kSlots = 138;

template <class T>
struct List {
  List() = default;
  template <class Items>
  List(const Items& items) : data(std::data(items)), size(std::size(items)) {}
  std::span<const T> span() const { return {data, size}; }
  std::string_view view() const { return {data, size}; }

  const T* data = nullptr;
  size_t size = 0;
};
using Text = List<char>;

struct Header {
  /// Returns whether the caller's struct has this field. That of an older framework ends sooner.
  bool holds(const auto& field) const {
    return reinterpret_cast<const char*>(&field + 1) <= reinterpret_cast<const char*>(this) + size;
  }

  size_t size = 0;
  void* extensions = nullptr;
};

using Function = Status* (*)(void* call);

/// The start of a further table of functions. A plugin chains these to its main table.
struct Extension {
  size_t size;
  int type;
  Extension* next;
};

template <int kNumber>
struct Call : Header {
  static constexpr int kSlot = kNumber;
};

// Most calls have one of these four forms. The subject is the object that the call is about.
template <int kNumber, class Subject>
struct Command : Call<kNumber> {
  Subject* subject;
};

template <int kNumber, class Subject, class Answer>
struct Query : Command<kNumber, Subject> {
  Answer answer;
};

template <int kNumber, class Subject, class Question, class Answer>
struct Lookup : Command<kNumber, Subject> {
  Question question;
  Answer answer;
};

/// Answers with bytes that the framework frees, by calling release(owner).
template <int kNumber, class Subject>
struct Export : Query<kNumber, Subject, Text> {
  void* owner;
  void (*release)(void*);
};

/// A list whose length comes first.
template <class T>
struct Counted {
  size_t size;
  const T* data;
};

struct Option : Header {
  enum Kind : int { text, integer, integers, real, flag };
  Text name;
  Kind kind;
  union {
    const char* characters;
    int64_t number;
    const int64_t* numbers;
    float real_number;
    bool is_set;
  };
  size_t length;
};

// Errors and events

/// These have the numbers of gRPC's status codes.
enum class Code : int {
  cancelled = 1,
  invalid_argument = 3,
  resource_exhausted = 8,
  unimplemented = 12,
  internal = 13,
  unavailable = 14,
};

/// Newer frameworks use an error through this table, to which the error's first word points.
struct StatusMethods {
  size_t size, instance_size;
  void* extensions;
  void (*destroy)(Status*);
  void (*message)(const Status*, const char**, size_t*);
  Code (*code)(const Status*);
  void (*visit_payloads)(const Status*, void*, void*);
};

using StatusDestroy = Command<0, Status>;
using StatusMessage = Query<1, Status, Text>;
using StatusCode = Query<2, Status, Code>;
using StatusPayloads = Command<132, Status>;

using EventDestroy = Command<5, Event>;
using EventIsReady = Query<6, Event, bool>;
using EventStatus = Command<7, Event>;
using EventAwait = Command<8, Event>;
struct EventOnReady : Command<9, Event> {
  void (*callback)(Status*, void* context);
  void* context;
};

// The plugin and its client

using Initialize = Call<3>;
struct PluginAttributes : Call<4> {
  List<Option> answer;
};

using MakeStatus = Status* (*)(Code, const char* message, size_t size);

struct StoreGet : Header {
  Text key;
  int timeout_ms;
  const MakeStatus* make_status;
  void* store;
  Text value;
  void (*release)(const char* value);
};

struct StorePut : Header {
  Text key, value;
  const MakeStatus* make_status;
  void* store;
};

struct ClientCreate : Call<10> {
  List<Option> options;
  Status* (*get)(StoreGet*);
  void* get_store;
  Status* (*put)(StorePut*);
  void* put_store;
  Client* answer;
};

using ClientDestroy = Command<11, Client>;
using ClientName = Query<12, Client, Text>;
using ClientProcess = Query<13, Client, int>;
using ClientVersion = Query<14, Client, Text>;
using ClientDevices = Query<15, Client, List<Device*>>;
using ClientLocalDevices = Query<16, Client, List<Device*>>;
using ClientFindDevice = Lookup<17, Client, int, Device*>;
using ClientFindLocalDevice = Lookup<18, Client, int, Device*>;
using ClientMemories = Query<19, Client, List<MemorySpace*>>;
using ClientProcessNews = Command<113, Client>;
struct ClientDefaultAssignment : Command<21, Client> {
  int replicas, partitions;
  size_t room;
  int* devices;
};

// Devices. A device is also its own description.

using DeviceId = Query<23, Device, int>;
using DeviceProcess = Query<24, Device, int>;
using DeviceAttributes = Query<25, Device, Counted<Option>>;
using DeviceKind = Query<26, Device, Text>;
using DeviceDebugName = Query<27, Device, Text>;
using DeviceName = Query<28, Device, Text>;
using DeviceDescription = Query<29, Device, Device*>;
using DeviceIsLocal = Query<30, Device, bool>;
using DeviceLocalId = Query<31, Device, int>;
using DeviceMemories = Query<32, Device, List<MemorySpace*>>;
using DeviceDefaultMemory = Query<33, Device, MemorySpace*>;
struct DeviceLiveAttributes : Query<128, Device, List<Option>> {
  void* owner;
  void (*release)(void*);
};

struct DeviceUsage : Command<34, Device> {
  struct Figure {
    int64_t value;
    bool is_set;
  };
  int64_t bytes;
  Figure peak, allocations, largest, limit;
  Figure of_pool[6];
};
using DeviceClearUsage = Command<135, Device>;

/// A framework attaches data of its own to a memory space through this table, to which the space's
/// first word points.
struct MemoryMethods : Header {
  size_t instance_size;
  void* (*find)(MemorySpace*, const void* key);
  void (*keep)(MemorySpace*, const void* key, void* data, void (*release)(void*));
};

using MemoryId = Query<35, MemorySpace, int>;
using MemoryKind = Query<36, MemorySpace, Text>;
using MemoryDebugName = Query<37, MemorySpace, Text>;
using MemoryName = Query<38, MemorySpace, Text>;
using MemoryDevices = Query<39, MemorySpace, List<Device*>>;
using MemoryKindId = Query<97, MemorySpace, int>;

// Buffers

/// PJRT numbers element types in an order of its own: see buffers/buffer.cc.
enum class Element : int {};

struct Layout : Header {
  enum Kind : int { ordered, strided };
  Header inner;
  List<int64_t> numbers;  ///< The dimensions from minor to major, or strides in bytes.
  const void* tile_lists[2];
  size_t tiles;
  Kind kind;
};

/// For how long the caller leaves its array alive and unchanged.
enum class Loan : int { call, transfer, buffer, buffer_may_write };

struct BufferFromHost : Command<22, Client> {
  const void* data;
  Element element;
  List<int64_t> dims, byte_strides;
  Loan loan;
  Device* device;
  MemorySpace* memory;
  const Layout* layout;
  Event* done;
  Buffer* answer;
};

struct BufferCreate : Command<112, Client> {
  List<int64_t> dims;
  Element element;
  const Layout* layout;
  Device* device;
  MemorySpace* memory;
  Buffer* answer;
};

struct BufferView : Command<93, Client> {
  void* data;
  List<int64_t> dims;
  Element element;
  const Layout* layout;
  Device* device;
  void (*release)(void* data, void* context);  ///< May be null.
  void* context;
  intptr_t stream;
  Buffer* answer;
  MemorySpace* memory;
};

struct BufferToHost : Command<70, Buffer> {
  const Layout* layout;
  void* destination;  ///< If it is null, the call only sets `room` to the size needed.
  size_t room;
  Event* done;
};

using BufferDestroy = Command<58, Buffer>;
using BufferElement = Query<59, Buffer, Element>;
using BufferDims = Query<60, Buffer, List<int64_t>>;
using BufferUnpaddedDims = Query<61, Buffer, List<int64_t>>;
using BufferDynamicDims = Query<62, Buffer, List<size_t>>;
using BufferBytes = Query<64, Buffer, size_t>;
using BufferDevice = Query<65, Buffer, Device*>;
using BufferMemory = Query<66, Buffer, MemorySpace*>;
using BufferDelete = Command<67, Buffer>;
using BufferIsDeleted = Query<68, Buffer, bool>;
using BufferCopyToDevice = Lookup<69, Buffer, Device*, Buffer*>;
using BufferIsOnCpu = Query<71, Buffer, bool>;
using BufferReady = Query<72, Buffer, Event*>;
using BufferAddress = Query<73, Buffer, void*>;
using BufferPin = Command<74, Buffer>;
using BufferUnpin = Command<75, Buffer>;
using BufferPinnedAddress = Query<76, Buffer, void*>;
using BufferCopyToMemory = Lookup<92, Buffer, MemorySpace*, Buffer*>;

// Executables. One type serves as both PJRT_Executable and PJRT_LoadedExecutable.

struct Program : Header {
  char* code;  ///< A caller that leaves it null in a query is only told `bytes`.
  size_t bytes;
  Text format;
};

struct Compile : Command<20, Client> {
  const Program* program;
  Text options;
  Executable* answer;
};

struct Deserialize : Command<56, Client> {
  Text bytes;
  Executable* answer;
  Text other_options;
};

struct RunOptions : Header {
  const void* host_transfers[2];
  size_t sends, receives;
  int launch;
  List<int64_t> kept_arguments;  ///< The caller does not donate these, even if the module asks.
  const ExecuteContext* context;
};

struct Execute : Command<55, Executable> {
  const RunOptions* options;
  Buffer* const* const* arguments;  ///< It has a list for each device, as `results` does.
  size_t devices, arguments_each;
  Buffer** const* results;
  Event** done;    ///< May be null.
  Device* device;  ///< If not null, the one device to run on.
};

struct LogicalId {
  int replica, partition;
};

struct ResultDims {
  size_t count;
  const int64_t* dims;  ///< The dimensions of one result after another.
  const size_t* ranks;
};

struct Texts {
  size_t count;
  const char* const* starts;
  const size_t* sizes;
};

struct MemoryNeeds : Command<96, Executable> {
  struct Bytes {
    int64_t code, arguments, results, aliased, scratch;
  };
  Bytes device, host;
  int64_t peak;
};

using ExecutableDestroy = Command<40, Executable>;
using ExecutableName = Query<41, Executable, Text>;
using ExecutableReplicas = Query<42, Executable, size_t>;
using ExecutablePartitions = Query<43, Executable, size_t>;
using ExecutableResultCount = Query<44, Executable, size_t>;
using ExecutableCodeBytes = Query<45, Executable, int64_t>;
using ExecutableResultMemories = Query<47, Executable, Texts>;
using ExecutableProgram = Query<48, Executable, Program*>;
using ExecutableSerialize = Export<49, Executable>;
using ExecutableResultElements = Query<90, Executable, List<Element>>;
using ExecutableResultDims = Query<91, Executable, ResultDims>;
using ExecutableFingerprint = Query<94, Executable, Text>;
using ExecutableOptions = Export<124, Executable>;
using ExecutableParameterMemories = Query<134, Executable, Texts>;

using LoadedDestroy = Command<50, Executable>;
using LoadedExecutable = Query<51, Executable, Executable*>;
using LoadedDevices = Query<52, Executable, List<Device*>>;
using LoadedDelete = Command<53, Executable>;
using LoadedIsDeleted = Query<54, Executable, bool>;
using LoadedFingerprint = Query<57, Executable, Text>;
using LoadedAssignment = Export<117, Executable>;
using LoadedLogicalIds = Query<130, Executable, List<LogicalId>>;

struct Table : Header {
  Header version;
  int major, minor;
  Function slots[kSlots];
};

}  // namespace abi
}  // namespace hlod::pjrt
