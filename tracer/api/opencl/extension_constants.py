"""The constants of the extensions that the table has, by their type."""

EXTENSION_CONSTANTS: dict[str, dict[str, int]] = {
    "cl_status": {
        "CL_INVALID_COMMAND_BUFFER_KHR": -1138,
        "CL_INVALID_SYNC_POINT_WAIT_LIST_KHR": -1139,
        "CL_INCOMPATIBLE_COMMAND_QUEUE_KHR": -1140,
        "CL_INVALID_MUTABLE_COMMAND_KHR": -1141,
    },
    "cl_device_info": {
        "CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL": 0x4190,
        "CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL": 0x4191,
        "CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL": 0x4192,
        "CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL": 0x4193,
        "CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL": 0x4194,
    },
    "cl_kernel_exec_info": {
        "CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL": 0x4200,
        "CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL": 0x4201,
        "CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL": 0x4202,
        "CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL": 0x4203,
        "CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT": 0x5002,
    },
    "cl_mem_properties": {"CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT": 0x5000},
    "cl_mem_info": {"CL_MEM_DEVICE_ADDRESS_EXT": 0x5001},
    "cl_mem_properties_intel": {"CL_MEM_ALLOC_FLAGS_INTEL": 0x4195},
    "cl_mem_info_intel": {
        "CL_MEM_ALLOC_TYPE_INTEL": 0x419A,
        "CL_MEM_ALLOC_BASE_PTR_INTEL": 0x419B,
        "CL_MEM_ALLOC_SIZE_INTEL": 0x419C,
        "CL_MEM_ALLOC_DEVICE_INTEL": 0x419D,
    },
    "cl_unified_shared_memory_type_intel": {
        "CL_MEM_TYPE_UNKNOWN_INTEL": 0x4196,
        "CL_MEM_TYPE_HOST_INTEL": 0x4197,
        "CL_MEM_TYPE_DEVICE_INTEL": 0x4198,
        "CL_MEM_TYPE_SHARED_INTEL": 0x4199,
    },
    "cl_command_type": {
        "CL_COMMAND_MEMFILL_INTEL": 0x4204,
        "CL_COMMAND_MEMCPY_INTEL": 0x4205,
        "CL_COMMAND_MIGRATEMEM_INTEL": 0x4206,
        "CL_COMMAND_MEMADVISE_INTEL": 0x4207,
        "CL_COMMAND_COMMAND_BUFFER_KHR": 0x12A8,
    },
    "cl_command_buffer_properties_khr": {"CL_COMMAND_BUFFER_FLAGS_KHR": 0x1293},
    "cl_command_properties_khr": {"CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR": 0x12B1},
    "cl_command_buffer_update_type_khr": {"CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR": 0},
    "cl_mutable_command_info_khr": {"CL_MUTABLE_DISPATCH_KERNEL_KHR": 0x12A3},
    "cl_command_buffer_info_khr": {
        "CL_COMMAND_BUFFER_QUEUES_KHR": 0x1294,
        "CL_COMMAND_BUFFER_NUM_QUEUES_KHR": 0x1295,
        "CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR": 0x1296,
        "CL_COMMAND_BUFFER_STATE_KHR": 0x1297,
        "CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR": 0x1298,
        "CL_COMMAND_BUFFER_CONTEXT_KHR": 0x1299,
    },
    "cl_command_buffer_state_khr": {
        "CL_COMMAND_BUFFER_STATE_RECORDING_KHR": 0,
        "CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR": 1,
        "CL_COMMAND_BUFFER_STATE_PENDING_KHR": 2,
    },
    "cl_icdl_info": {
        "CL_ICDL_OCL_VERSION": 1,
        "CL_ICDL_VERSION": 2,
        "CL_ICDL_NAME": 3,
        "CL_ICDL_VENDOR": 4,
    },
}
