"""Checks runtime/ffi/abi.h against jaxlib's header, with an assertion for each field and number."""

import re
import subprocess

from conftest import ROOT
from ffi_tools import ffi_headers

# Our struct, theirs, and our fields as OURS=THEIRS. A bar parts names that differ by release.
STRUCTS = """
Extension Extension_Base|InternalExtension size=struct_size kind=type next
Version Api_Version size=struct_size extensions=extension_start major=major_version
    minor=minor_version
Text ByteSpan data=ptr size=len
Buffer Buffer element=dtype data rank dims
Buffers Args count=size kinds=types buffers=args
Buffers Rets count=size kinds=types buffers=rets
Scalar Scalar element=dtype value
Array Array element=dtype count=size data
Attributes Attrs count=size kinds=types names values=attrs
CallFrame CallFrame api invocation=ctx stage operands=args results=rets attributes=attrs future
Bundle Handler_Bundle instantiate prepare initialize execute
Metadata Metadata size=struct_size version=api_version traits state_type=state_type_id
MetadataQuery Metadata_Extension answer=metadata
ErrorCreate Error_Create_Args message code=errc
ErrorDetails Error_GetMessage_Args|Error_GetDetails_Args error message
ErrorDestroy Error_Destroy_Args error
HandlerRegister Handler_Register_Args name platform bundle.execute
TypeInfo TypeInfo deleter
TypeRegister Type_Register_Args name type=type_id info=type_info
FutureCall Future_Create_Args future
FutureCall Future_SetAvailable_Args future
FutureFail Future_SetError_Args future error
StateAccess State_Set_Args invocation=ctx stage type=type_id state
StateAccess State_Get_Args invocation=ctx stage type=type_id state
MemoryAllocate DeviceMemory_Allocate_Args bytes=size alignment answer=data
MemoryFree DeviceMemory_Free_Args bytes=size data
Schedule ThreadPool_Schedule_Args task data
Api Api version=api_version internal=internal_api
"""

# Our function, theirs, and the fields of its argument that the table above does not have.
FUNCTIONS = """
create_error Error_Create
error_details Error_GetMessage|Error_GetDetails
destroy_error Error_Destroy
register_handler Handler_Register
stream Stream_Get answer=stream
register_type Type_Register
user_data ExecutionContext_Get|InvokeContext_Get question=type_id answer=data
set_state State_Set
get_state State_Get
allocate DeviceMemory_Allocate
free DeviceMemory_Free
schedule ThreadPool_Schedule
thread_count ThreadPool_NumThreads answer=num_threads
create_future Future_Create
complete_future Future_SetAvailable
fail_future Future_SetError
run_id RunId_Get answer=run_id
device_ordinal DeviceOrdinal_Get answer=device_ordinal
"""
FUNCTIONS_OF_VERSION_6 = """
error_details Error_GetDetails code=errc
find_extension InvokeContext_FindExtension question=extension_type answer=extension
custom_options CustomOptions_Get answer=attrs
logical_device LogicalDeviceInfo_Get answer.replica=replica_id answer.partition=partition_id
    answer.replicas=replica_count answer.partitions=partition_count
"""

CONSTANTS = {
    "kMajorVersion": "API_MAJOR",
    "kCallFrameSize": "CallFrame_STRUCT_SIZE",
    "Extension::kMetadata": "Extension_Metadata",
    "Buffers::kBuffer": "ArgType_BUFFER",
}
ENUMS = {"Error_Code": "Code", "AttrType": "Attributes", "ExecutionStage": "Stage"}

PREAMBLE = """
#include "runtime/abi/element_type.h"
#include "runtime/ffi/abi.h"
#include "xla/ffi/api/c_api.h"
using namespace hlod::ffi::abi;
template <class Result, class Call> Call argument_of(Result (*)(Call*));
#define SAME(a, b) static_assert(size_t(a) == size_t(b), #a " differs from " #b);
"""


def rows(table):
    return [line.split() for line in re.sub(r"\n +", " ", table).strip().splitlines()]


def same_fields(ours, theirs, fields):
    for field in fields:
        own, _, other = field.partition("=")
        yield f"SAME(offsetof({ours}, {own}), offsetof({theirs}, {other or own}))"
        yield f"SAME(sizeof({ours}::{own}), sizeof({theirs}::{other or own}))"


def assertions(header):
    def declared(names):
        full = (f"XLA_FFI_{name}" for name in names.split("|"))
        return next(name for name in full if re.search(rf"\b{name}\b", header))

    for ours, theirs, *fields in rows(STRUCTS):
        yield from same_fields(ours, declared(theirs), fields)
    is_recent = int(re.search(r"#define XLA_FFI_API_MINOR (\d+)", header)[1]) >= 6
    for ours, theirs, *fields in rows(FUNCTIONS) + rows(FUNCTIONS_OF_VERSION_6) * is_recent:
        yield from same_fields("Api", "XLA_FFI_Api", [f"{ours}={declared(theirs)}"])
        yield f"using {ours}_call = decltype(argument_of(Api::{ours}));"
        yield from same_fields(f"{ours}_call", f"{declared(theirs)}_Args", fields)
    for ours, theirs in CONSTANTS.items():
        yield f"SAME({ours}, XLA_FFI_{theirs})"
    for theirs, ours in ENUMS.items():
        for name in re.findall(rf"XLA_FFI_{theirs}_(?!RECORD)([A-Z_]+) =", header):
            yield f"SAME({ours}::{name.lower()}, XLA_FFI_{theirs}_{name})"
    for name in re.findall(r"XLA_FFI_DataType_(?!INVALID)(\w+) =", header):
        yield f"SAME(hlod::ElementType::{name.lower()}, XLA_FFI_DataType_{name})"


def test_the_declarations_match_jaxlibs():
    header = re.sub(r"//.*", "", (ffi_headers() / "xla/ffi/api/c_api.h").read_text())
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", f"-I{ROOT}", f"-I{ffi_headers()}"]
    source = "\n".join([PREAMBLE, *assertions(header)])
    subprocess.run([*command, "-xc++", "-"], input=source, text=True, check=True)
