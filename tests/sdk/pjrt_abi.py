"""Checks sdk/pjrt/abi.h against the header that XLA publishes: `make test-abi`.

    pjrt_abi.py PATH     XLA's folder of headers, `xla`, or a TensorFlow wheel, which has it

It writes an assertion for every slot, field and constant, and has the C++ compiler check them.
"""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUR_HEADERS = sorted(ROOT.glob("sdk/pjrt/**/*abi.h"))
THEIR_HEADERS = [
    "pjrt/c/pjrt_c_api.h",
    "backends/profiler/plugin/profiler_c_api.h",
    *(
        f"pjrt/c/pjrt_c_api_{name}_extension.h"
        for name in ("ffi", "layouts", "profiler", "shardings")
    ),
]

# Our struct, theirs, and our fields as OURS=THEIRS. A list is OURS=POINTER,LENGTH. A call's
# subject is their first field.
CALLS = """
StatusDestroy Error_Destroy
StatusMessage Error_Message answer=message,message_size
StatusCode Error_GetCode answer=code
StatusPayloads Error_ForEachPayload
EventDestroy Event_Destroy
EventIsReady Event_IsReady answer=is_ready
EventStatus Event_Error
EventAwait Event_Await
EventOnReady Event_OnReady callback context=user_arg
Initialize Plugin_Initialize
PluginAttributes Plugin_Attributes answer=attributes,num_attributes
ClientCreate Client_Create options=create_options,num_options get=kv_get_callback
    get_store=kv_get_user_arg put=kv_put_callback put_store=kv_put_user_arg answer=client
ClientDestroy Client_Destroy
ClientName Client_PlatformName answer=platform_name,platform_name_size
ClientProcess Client_ProcessIndex answer=process_index
ClientVersion Client_PlatformVersion answer=platform_version,platform_version_size
ClientDevices Client_Devices answer=devices,num_devices
ClientLocalDevices Client_AddressableDevices answer=addressable_devices,num_addressable_devices
ClientFindDevice Client_LookupDevice question=id answer=device
ClientFindLocalDevice Client_LookupAddressableDevice question=local_hardware_id
    answer=addressable_device
ClientMemories Client_AddressableMemories answer=addressable_memories,num_addressable_memories
ClientProcessNews Client_UpdateGlobalProcessInfo
ClientDefaultAssignment Client_DefaultDeviceAssignment replicas=num_replicas
    partitions=num_partitions room=default_assignment_size devices=default_assignment
DeviceId DeviceDescription_Id answer=id
DeviceProcess DeviceDescription_ProcessIndex answer=process_index
DeviceAttributes DeviceDescription_Attributes answer=attributes,num_attributes
DeviceKind DeviceDescription_Kind answer=device_kind,device_kind_size
DeviceDebugName DeviceDescription_DebugString answer=debug_string,debug_string_size
DeviceName DeviceDescription_ToString answer=to_string,to_string_size
DeviceDescription Device_GetDescription answer=device_description
DeviceIsLocal Device_IsAddressable answer=is_addressable
DeviceLocalId Device_LocalHardwareId answer=local_hardware_id
DeviceMemories Device_AddressableMemories answer=memories,num_memories
DeviceDefaultMemory Device_DefaultMemory answer=memory
DeviceLiveAttributes Device_GetAttributes answer=attributes,num_attributes
    owner=device_attributes release=attributes_deleter
DeviceUsage Device_MemoryStats bytes=bytes_in_use peak.value=peak_bytes_in_use
    allocations.value=num_allocs largest.value=largest_alloc_size limit.value=bytes_limit
    limit.is_set=bytes_limit_is_set of_pool[5].is_set=peak_pool_bytes_is_set
DeviceClearUsage Device_ClearMemoryStats
ClientTopology Client_TopologyDescription answer=topology
TopologyName TopologyDescription_PlatformName answer=platform_name,platform_name_size
TopologyVersion TopologyDescription_PlatformVersion answer=platform_version,platform_version_size
TopologyDevices TopologyDescription_GetDeviceDescriptions answer=descriptions,num_descriptions
TopologySerialize TopologyDescription_Serialize answer=serialized_bytes,serialized_bytes_size
    owner=serialized_topology release=serialized_topology_deleter
TopologyAttributes TopologyDescription_Attributes answer=attributes,num_attributes
TopologyFingerprint TopologyDescription_Fingerprint answer=fingerprint
TopologyMemoryKinds TopologyDescription_GetMemorySpaceKindIds
    answer=memory_space_kind_ids,num_memory_space_kind_ids
MemoryId Memory_Id answer=id
MemoryKind Memory_Kind answer=kind,kind_size
MemoryDebugName Memory_DebugString answer=debug_string,debug_string_size
MemoryName Memory_ToString answer=to_string,to_string_size
MemoryDevices Memory_AddressableByDevices answer=devices,num_devices
MemoryKindId Memory_Kind_Id answer=kind_id
BufferFromHost Client_BufferFromHostBuffer data element=type dims=dims,num_dims
    byte_strides=byte_strides,num_byte_strides loan=host_buffer_semantics device memory
    layout=device_layout done=done_with_host_buffer answer=buffer
BufferCreate Client_CreateUninitializedBuffer dims=shape_dims,shape_num_dims
    element=shape_element_type layout=shape_layout device memory answer=buffer
BufferView Client_CreateViewOfDeviceBuffer data=device_buffer_ptr dims=dims,num_dims
    element=element_type layout device release=on_delete_callback context=on_delete_callback_arg
    stream answer=buffer memory
BufferToHost Buffer_ToHostBuffer layout=host_layout destination=dst room=dst_size done=event
BufferDestroy Buffer_Destroy
BufferElement Buffer_ElementType answer=type
BufferDims Buffer_Dimensions answer=dims,num_dims
BufferUnpaddedDims Buffer_UnpaddedDimensions answer=unpadded_dims,num_dims
BufferDynamicDims Buffer_DynamicDimensionIndices answer=dynamic_dim_indices,num_dynamic_dims
BufferBytes Buffer_OnDeviceSizeInBytes answer=on_device_size_in_bytes
BufferDevice Buffer_Device answer=device
BufferMemory Buffer_Memory answer=memory
BufferDelete Buffer_Delete
BufferIsDeleted Buffer_IsDeleted answer=is_deleted
BufferCopyToDevice Buffer_CopyToDevice question=dst_device answer=dst_buffer
BufferIsOnCpu Buffer_IsOnCpu answer=is_on_cpu
BufferReady Buffer_ReadyEvent answer=event
BufferAddress Buffer_UnsafePointer answer=buffer_pointer
BufferPin Buffer_IncreaseExternalReferenceCount
BufferUnpin Buffer_DecreaseExternalReferenceCount
BufferPinnedAddress Buffer_OpaqueDeviceMemoryDataPointer answer=device_memory_ptr
BufferCopyToMemory Buffer_CopyToMemory question=dst_memory answer=dst_buffer
Compile Client_Compile program options=compile_options,compile_options_size answer=executable
Deserialize Executable_DeserializeAndLoad bytes=serialized_executable,serialized_executable_size
    answer=loaded_executable
    other_options=overridden_serialized_compile_options,overridden_serialized_compile_options_size
Execute LoadedExecutable_Execute options arguments=argument_lists devices=num_devices
    arguments_each=num_args results=output_lists done=device_complete_events device=execute_device
ContextCreate ExecuteContext_Create answer=context
ContextDestroy ExecuteContext_Destroy
MemoryNeeds Executable_GetCompiledMemoryStats device.code=generated_code_size_in_bytes
    device.arguments=argument_size_in_bytes device.results=output_size_in_bytes
    device.aliased=alias_size_in_bytes device.scratch=temp_size_in_bytes
    host.code=host_generated_code_size_in_bytes host.scratch=host_temp_size_in_bytes
    peak=peak_memory_in_bytes
ExecutableDestroy Executable_Destroy
ExecutableName Executable_Name answer=executable_name,executable_name_size
ExecutableReplicas Executable_NumReplicas answer=num_replicas
ExecutablePartitions Executable_NumPartitions answer=num_partitions
ExecutableResultCount Executable_NumOutputs answer=num_outputs
ExecutableCodeBytes Executable_SizeOfGeneratedCodeInBytes answer=size_in_bytes
ExecutableResultMemories Executable_OutputMemoryKinds answer.count=num_outputs
    answer.starts=memory_kinds answer.sizes=memory_kind_sizes
ExecutableCosts Executable_GetCostAnalysis answer=properties,num_properties
ExecutableProgram Executable_OptimizedProgram answer=program
ExecutableSerialize Executable_Serialize answer=serialized_bytes,serialized_bytes_size
    owner=serialized_executable release=serialized_executable_deleter
ExecutableResultElements Executable_OutputElementTypes answer=output_types,num_output_types
ExecutableResultDims Executable_OutputDimensions answer.count=num_outputs answer.dims=dims
    answer.ranks=dim_sizes
ExecutableFingerprint Executable_Fingerprint
    answer=executable_fingerprint,executable_fingerprint_size
ExecutableOptions Executable_GetCompileOptions answer=serialized_bytes,serialized_bytes_size
    owner=serialized_compile_options release=serialized_compile_options_deleter
ExecutableParameterMemories Executable_ParameterMemoryKinds answer.count=num_parameters
    answer.starts=memory_kinds answer.sizes=memory_kind_sizes
LoadedDestroy LoadedExecutable_Destroy
LoadedExecutable LoadedExecutable_GetExecutable answer=executable
LoadedDevices LoadedExecutable_AddressableDevices
    answer=addressable_devices,num_addressable_devices
LoadedDelete LoadedExecutable_Delete
LoadedIsDeleted LoadedExecutable_IsDeleted answer=is_deleted
LoadedFingerprint LoadedExecutable_Fingerprint
    answer=executable_fingerprint,executable_fingerprint_size
LoadedAssignment LoadedExecutable_GetDeviceAssignment answer=serialized_bytes,serialized_bytes_size
    owner=serialized_device_assignment release=serialized_device_assignment_deleter
LoadedLogicalIds LoadedExecutable_AddressableDeviceLogicalIds
    answer=addressable_device_logical_ids,num_addressable_device_logical_ids
"""

STRUCTS = """
Table Api size=struct_size extensions=extension_start major=pjrt_api_version.major_version
    minor=pjrt_api_version.minor_version slots[0]=PJRT_Error_Destroy
Option NamedValue name=name,name_size kind=type characters=string_value number=int64_value
    numbers=int64_array_value real_number=float_value is_set=bool_value length=value_size
StatusMethods Error_FunctionTable size=struct_size instance_size extensions=extension_start
    destroy message code=get_code visit_payloads=for_each_payload
MemoryMethods Memory_FunctionTable instance_size=instance_struct_size find=get_user_data
    keep=set_user_data
StoreGet KeyValueGetCallback_Args key=key,key_size timeout_ms=timeout_in_ms
    make_status=callback_error store=user_arg value=value,value_size release=value_deleter_callback
StorePut KeyValuePutCallback_Args key=key,key_size value=value,value_size
    make_status=callback_error store=user_arg
Layout Buffer_MemoryLayout numbers=tiled.minor_to_major,tiled.minor_to_major_size
    numbers=strides.byte_strides,strides.num_byte_strides tiles=tiled.num_tiles kind=type
Program Program code bytes=code_size format=format,format_size
RunOptions ExecuteOptions sends=num_send_ops receives=num_recv_ops launch=launch_id
    kept_arguments=non_donatable_input_indices,num_non_donatable_input_indices context
LogicalId LogicalDeviceIds replica partition
Extension Extension_Base size=struct_size type next
LayoutsExtension Layouts_Extension destroy=PJRT_Layouts_MemoryLayout_Destroy
    serialize=PJRT_Layouts_MemoryLayout_Serialize
    of_client=PJRT_Layouts_PJRT_Client_GetDefaultLayout
    of_buffer=PJRT_Layouts_PJRT_Buffer_MemoryLayout
    of_topology=PJRT_Layouts_PJRT_Topology_GetDefaultLayout
    of_results=PJRT_Layouts_PJRT_Executable_GetOutputLayouts
    of_parameters=PJRT_Layouts_PJRT_Executable_GetParameterLayouts
LayoutDestroy Layouts_MemoryLayout_Destroy_Args subject=layout
LayoutSerialize Layouts_MemoryLayout_Serialize_Args subject=layout owner=serialized_layout
    answer=serialized_bytes,serialized_bytes_size release=serialized_layout_deleter
DefaultLayout Layouts_PJRT_Client_GetDefaultLayout_Args subject=client element=type
    dims=dims,num_dims answer=layout
DefaultLayout Layouts_PJRT_Topology_GetDefaultLayout_Args subject=topology_description element=type
    dims=dims,num_dims answer=layout
BufferLayout Layouts_PJRT_Buffer_MemoryLayout_Args subject=buffer answer=layout
ExecutableLayouts Layouts_PJRT_Executable_GetOutputLayouts_Args subject=executable
    answer=layouts,num_outputs
ExecutableLayouts Layouts_PJRT_Executable_GetParameterLayouts_Args subject=executable
    answer=layouts,num_parameters
FfiExtension FFI_Extension register_type=type_register add_user_data=user_data_add register_handler
FfiTypeInfo FFI_Type_Info deleter
FfiTypeRegister FFI_Type_Register_Args name=type_name,type_name_size type=type_id info=type_info
FfiUserDataAdd FFI_UserData_Add_Args context type=user_data.type_id data=user_data.data
FfiHandlerRegister FFI_Register_Handler_Args name=target_name,target_name_size handler
    platform=platform_name,platform_name_size
ShardingsExtension Shardings_Extension
    of_parameters=PJRT_Shardings_PJRT_Executable_ParameterShardings
    of_results=PJRT_Shardings_PJRT_Executable_OutputShardings
Shardings Shardings_PJRT_Executable_ParameterShardings_Args subject=executable
    answer.count=num_parameters answer.starts=shardings answer.sizes=sharding_sizes
Shardings Shardings_PJRT_Executable_OutputShardings_Args subject=executable
    answer.count=num_outputs answer.starts=shardings answer.sizes=sharding_sizes
ProfilerExtension Profiler_Extension functions=profiler_api context=traceme_context_id
"""

# The profiler's own header gives its names another prefix.
PROFILER_STRUCTS = """
ProfilerFunctions Api destroy_status=error_destroy status_message=error_message
    status_code=error_get_code create destroy start stop collect=collect_data
StatusDestroy Error_Destroy_Args subject=error
StatusMessage Error_Message_Args subject=error answer=message,message_size
StatusCode Error_GetCode_Args subject=error answer=code
ProfilerCreate Create_Args options=options,options_size answer=profiler
ProfilerCommand Destroy_Args subject=profiler
ProfilerCommand Start_Args subject=profiler
ProfilerCommand Stop_Args subject=profiler
ProfilerCollect CollectData_Args subject=profiler data=buffer bytes=buffer_size_in_bytes
"""

CODES = "cancelled invalid_argument resource_exhausted unimplemented internal unavailable"
CONSTANTS = {
    "kMajorVersion": "PJRT_API_MAJOR",
    "kMinorVersion": "PJRT_API_MINOR",
    "Option::text": "PJRT_NamedValue_kString",
    "Option::integer": "PJRT_NamedValue_kInt64",
    "Option::integers": "PJRT_NamedValue_kInt64List",
    "Option::real": "PJRT_NamedValue_kFloat",
    "Option::flag": "PJRT_NamedValue_kBool",
    "Layout::ordered": "PJRT_Buffer_MemoryLayout_Type_Tiled",
    "Layout::strided": "PJRT_Buffer_MemoryLayout_Type_Strides",
    "Loan::buffer": "PJRT_HostBufferSemantics_kImmutableZeroCopy",
    "Loan::buffer_may_write": "PJRT_HostBufferSemantics_kMutableZeroCopy",
    "LayoutsExtension::kType": "PJRT_Extension_Type_Layouts",
    "FfiExtension::kType": "PJRT_Extension_Type_FFI",
    "ProfilerExtension::kType": "PJRT_Extension_Type_Profiler",
    "ShardingsExtension::kType": "PJRT_Extension_Type_Shardings",
    "sizeof(Table)": "sizeof(PJRT_Api)",
    **{f"Code::{code}": f"PJRT_Error_Code_{code.upper()}" for code in CODES.split()},
}


def rows(table):
    return [line.split() for line in re.sub(r"\n +", " ", table).strip().splitlines()]


def same_fields(ours, theirs, fields):
    for field in fields:
        own, _, other = field.partition("=")
        others = (other or own).split(",")
        owns = [own] if len(others) == 1 else [f"{own}.data", f"{own}.size"]
        for a, b in zip(owns, others, strict=True):
            yield f"offsetof({ours}, {a}), offsetof({theirs}, {b})"
            yield f"sizeof({ours}::{a}), sizeof({theirs}::{b})"


def equalities(header):
    declared = "".join(path.read_text() for path in OUR_HEADERS)
    calls = set(re.findall(r"(?:using|struct) (\w+) [=:] \w+<\d", declared))
    if unlisted := calls - {row[0] for row in rows(CALLS)}:
        sys.exit(f"these calls have no row in {__file__}: {', '.join(sorted(unlisted))}")

    for ours, name, *fields in rows(CALLS):
        theirs = f"PJRT_{name}"
        body = re.search(rf"struct {theirs}_Args {{.*?extension_start;(.*?)}}", header, re.DOTALL)
        if not re.search(rf"{ours} [=:] Call<", declared):
            fields.append("subject=" + re.search(r"(\w+);", body[1])[1])
        slot = f"offsetof(Table, slots) + sizeof(void*) * {ours}::kSlot"
        yield f"{slot}, offsetof(PJRT_Api, {theirs})"
        yield from same_fields(ours, f"{theirs}_Args", fields)
    for ours, name, *fields in rows(STRUCTS):
        yield from same_fields(ours, f"PJRT_{name}", fields)
    for ours, name, *fields in rows(PROFILER_STRUCTS):
        yield from same_fields(ours, f"PLUGIN_Profiler_{name}", fields)
    for ours, theirs in CONSTANTS.items():
        yield f"int({ours}), int({theirs})"
    buffers = (ROOT / "sdk/pjrt/buffers/buffer.cc").read_text()
    elements = re.search(r"kElementNames\[\] = {(.*?)}", buffers, re.DOTALL)[1]
    for number, name in enumerate(re.findall(r"\w+", elements)):
        if name != "f8e5m3fnu":  # It is newer than the header, so narrow_types.py checks it.
            yield f"{number}, int(PJRT_Buffer_Type_{name.upper()})"


def main(path):
    if zipfile.is_zipfile(path):
        path = zipfile.Path(path, "tensorflow/include/xla/")
    header = "\n".join((path / name).read_text() for name in THEIR_HEADERS)
    header = re.sub(r'//.*|#include ".*', "", header)
    checks = [f"SAME({pair});" for pair in equalities(header)]
    preamble = [
        *(f'#include "{ours}"' for ours in OUR_HEADERS),
        "using namespace hlod::pjrt::abi;",
        '#define SAME(a, b) static_assert((a) == (b), #a " differs from " #b)',
    ]
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", f"-I{ROOT}", "-xc++", "-"]
    source = "\n".join([header, *preamble, *checks])
    if subprocess.run(command, input=source, text=True, check=False).returncode != 0:
        sys.exit("sdk/pjrt/abi.h does not match the published header")
    print(f"sdk/pjrt/abi.h matches the published header in all {len(checks)} checks")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
