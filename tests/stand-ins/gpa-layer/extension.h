// What the layer needs of VK_AMD_gpa_interface, where the Vulkan headers are older than 1.4.351.
#include <vulkan/vk_layer.h>

#ifndef VK_AMD_gpa_interface
VK_DEFINE_NON_DISPATCHABLE_HANDLE(VkGpaSessionAMD)
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GPA_FEATURES_AMD 1000133000
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GPA_PROPERTIES_AMD 1000133001
#define VK_STRUCTURE_TYPE_GPA_SAMPLE_BEGIN_INFO_AMD 1000133002
#define VK_STRUCTURE_TYPE_GPA_SESSION_CREATE_INFO_AMD 1000133003
#define HEAD VkStructureType sType; void *pNext
enum { VK_GPA_SAMPLE_TYPE_CUMULATIVE_AMD, VK_GPA_SAMPLE_TYPE_TRACE_AMD };
enum { VK_GPA_PERF_BLOCK_TCC_AMD = 11, VK_GPA_PERF_BLOCK_GRBM_AMD = 17 };

typedef struct {
    uint32_t blockType, flags, instanceCount, maxEventID;
    uint32_t maxGlobalOnlyCounters, maxGlobalSharedCounters, maxStreamingCounters;
} VkGpaPerfBlockPropertiesAMD;
typedef struct { uint32_t blockType, blockInstance, eventID; } VkGpaPerfCounterAMD;
typedef struct { HEAD; VkGpaSessionAMD secondaryCopySource; } VkGpaSessionCreateInfoAMD;
typedef struct { HEAD; VkBool32 perfCounters, streamingPerfCounters, sqThreadTracing, clockModes; } VkPhysicalDeviceGpaFeaturesAMD;
typedef struct {
    HEAD;
    VkFlags flags;
    VkDeviceSize maxSqttSeBufferSize;
    uint32_t shaderEngineCount, perfBlockCount;
    VkGpaPerfBlockPropertiesAMD *pPerfBlocks;
} VkPhysicalDeviceGpaPropertiesAMD;
typedef struct {
    HEAD;
    uint32_t sampleType, sampleInternalOperations, cacheFlushOnCounterCollection, sqShaderMaskEnable, sqShaderMask, perfCounterCount;
    const VkGpaPerfCounterAMD *pPerfCounters;
    uint32_t streamingPerfTraceSampleInterval;
    VkDeviceSize perfCounterDeviceMemoryLimit;
    VkBool32 sqThreadTraceEnable, sqThreadTraceSuppressInstructionTokens;
    VkDeviceSize sqThreadTraceDeviceMemoryLimit;
    VkFlags timingPreSample, timingPostSample;
} VkGpaSampleBeginInfoAMD;
#endif
