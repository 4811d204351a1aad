// A Vulkan layer that puts lavapipe at PCI address 0000:20:00.0 and, if GPA_LAYER_COUNTERS is set, gives it
// VK_AMD_gpa_interface. It aborts on any breach of the extension's rules. A count is
// 10000 * block + 100 * instance + event, and a trace is the text of what was asked for.
#include "extension.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RULE(condition) ((condition) ? (void)0 : (fprintf(stderr, "GPA rule broken: %s\n", #condition), abort()))
#define NEXT(name) ((PFN_##name)next_instance_address(instance, #name))
#define OFFER(name, function) if (!strcmp(wanted, name)) return (PFN_vkVoidFunction)function
#define BLOCK_COUNT 3

// The last is newer than the GPA header.
static const VkGpaPerfBlockPropertiesAMD BLOCKS[BLOCK_COUNT] = {
    {VK_GPA_PERF_BLOCK_TCC_AMD, 0, 4, 99, 1, 2, 1}, {VK_GPA_PERF_BLOCK_GRBM_AMD, 0, 1, 30, 2, 2, 0}, {55, 0, 1, 9, 1, 1, 0}};

static VkInstance instance;
static PFN_vkGetInstanceProcAddr next_instance_address;
static PFN_vkGetDeviceProcAddr next_device_address;
static PFN_vkEnumerateDeviceExtensionProperties next_extensions;
static PFN_vkGetPhysicalDeviceProperties2 next_properties;
static PFN_vkGetPhysicalDeviceFeatures2 next_features;
static PFN_vkCmdDispatch next_dispatch;
static PFN_vkQueueWaitIdle next_wait;
static VkPhysicalDeviceGpaFeaturesAMD enabled;

// One session at a time is all that the daemon needs.
static enum { NONE, FRESH, BEGUN, SAMPLING, DISPATCHED, SAMPLED, ENDED, FINISHED, READY } stage;
static VkCommandBuffer recording;
static union { uint64_t counts[64]; char text[512]; } result;
static size_t result_size;

// Takes a structure out of a chain, so that the layers below never see it.
static void *take(const void *chain, uint32_t type) {
    for (VkBaseOutStructure *before = (VkBaseOutStructure *)chain; before->pNext; before = before->pNext) {
        VkBaseOutStructure *found = before->pNext;
        if ((uint32_t)found->sType == type) {
            before->pNext = found->pNext;
            return found;
        }
    }
    return NULL;
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator, VkInstance *made) {
    VkLayerInstanceCreateInfo *link = (VkLayerInstanceCreateInfo *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO) link = (void *)link->pNext;
    next_instance_address = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult outcome = NEXT(vkCreateInstance)(info, allocator, made);
    instance = *made;
    next_extensions = NEXT(vkEnumerateDeviceExtensionProperties);
    next_properties = NEXT(vkGetPhysicalDeviceProperties2);
    next_features = NEXT(vkGetPhysicalDeviceFeatures2);
    return outcome;
}

static VkResult extensions(VkPhysicalDevice gpu, const char *layer, uint32_t *count, VkExtensionProperties *all) {
    static const VkExtensionProperties OURS[] = {{"VK_EXT_pci_bus_info", 2}, {"VK_AMD_gpa_interface", 1}};
    if (layer) return next_extensions(gpu, layer, count, all);
    *count = getenv("GPA_LAYER_COUNTERS") ? 2 : 1;
    if (all) memcpy(all, OURS, *count * sizeof *all);
    return VK_SUCCESS;
}

static void properties(VkPhysicalDevice gpu, VkPhysicalDeviceProperties2 *chain) {
    VkPhysicalDevicePCIBusInfoPropertiesEXT *bus = take(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
    VkPhysicalDeviceGpaPropertiesAMD *gpa = take(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GPA_PROPERTIES_AMD);
    if (bus) bus->pciBus = 0x20;
    if (gpa) {
        RULE(!gpa->pPerfBlocks || gpa->perfBlockCount == BLOCK_COUNT);
        if (gpa->pPerfBlocks) memcpy(gpa->pPerfBlocks, BLOCKS, sizeof BLOCKS);
        gpa->perfBlockCount = BLOCK_COUNT, gpa->shaderEngineCount = 2, gpa->maxSqttSeBufferSize = 1 << 20;
    }
    next_properties(gpu, chain);
}

static void features(VkPhysicalDevice gpu, VkPhysicalDeviceFeatures2 *chain) {
    VkPhysicalDeviceGpaFeaturesAMD *gpa = take(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GPA_FEATURES_AMD);
    if (gpa) gpa->perfCounters = gpa->streamingPerfCounters = gpa->sqThreadTracing = gpa->clockModes = VK_TRUE;
    next_features(gpu, chain);
}

static VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo *asked, const VkAllocationCallbacks *allocator, VkDevice *made) {
    VkDeviceCreateInfo info = *asked;
    VkPhysicalDeviceGpaFeaturesAMD *gpa = take(&info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GPA_FEATURES_AMD);
    RULE(info.enabledExtensionCount == (gpa ? 1 : 0));
    if (gpa) enabled = *gpa;
    info.enabledExtensionCount = 0;
    VkLayerDeviceCreateInfo *link = (VkLayerDeviceCreateInfo *)info.pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO) link = (void *)link->pNext;
    next_device_address = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult outcome = NEXT(vkCreateDevice)(gpu, &info, allocator, made);
    next_dispatch = (PFN_vkCmdDispatch)next_device_address(*made, "vkCmdDispatch");
    next_wait = (PFN_vkQueueWaitIdle)next_device_address(*made, "vkQueueWaitIdle");
    return outcome;
}

static VkResult create_session(VkDevice device, const VkGpaSessionCreateInfoAMD *info, const void *allocator, VkGpaSessionAMD *made) {
    RULE(device && !allocator && stage == NONE && (uint32_t)info->sType == VK_STRUCTURE_TYPE_GPA_SESSION_CREATE_INFO_AMD && !info->secondaryCopySource);
    stage = FRESH, *made = (VkGpaSessionAMD)7;
    return VK_SUCCESS;
}

static void destroy_session(VkDevice device, VkGpaSessionAMD session, const void *allocator) {
    RULE(device && session && !allocator && stage == READY);
    stage = NONE;
}

static VkResult begin_session(VkCommandBuffer commands, VkGpaSessionAMD session) {
    RULE(session && stage == FRESH);
    stage = BEGUN, recording = commands;
    return VK_SUCCESS;
}

static VkResult begin_sample(VkCommandBuffer commands, VkGpaSessionAMD session, const VkGpaSampleBeginInfoAMD *info, uint32_t *id) {
    RULE(session && stage == BEGUN && commands == recording && (uint32_t)info->sType == VK_STRUCTURE_TYPE_GPA_SAMPLE_BEGIN_INFO_AMD);
    int is_trace = info->sampleType == VK_GPA_SAMPLE_TYPE_TRACE_AMD;
    RULE(is_trace ? enabled.streamingPerfCounters && enabled.sqThreadTracing : enabled.perfCounters);
    uint32_t used[2][4] = {{0}};
    for (uint32_t nth = 0; nth < info->perfCounterCount; nth++) {
        VkGpaPerfCounterAMD counter = info->pPerfCounters[nth];
        const VkGpaPerfBlockPropertiesAMD *block = &BLOCKS[counter.blockType != VK_GPA_PERF_BLOCK_TCC_AMD];
        RULE(counter.blockType == block->blockType && counter.blockInstance < block->instanceCount && counter.eventID <= block->maxEventID);
        RULE(++used[block - BLOCKS][counter.blockInstance] <= (is_trace ? block->maxStreamingCounters : block->maxGlobalSharedCounters));
        result.counts[nth] = 10000 * counter.blockType + 100 * counter.blockInstance + counter.eventID;
    }
    result_size = !is_trace ? 8 * info->perfCounterCount : (size_t)sprintf(
        result.text, "internal=%u flush=%u mask=%u/%u counters=%u every=%u in=%u sqtt=%u/%u in=%u",
        info->sampleInternalOperations, info->cacheFlushOnCounterCollection, info->sqShaderMaskEnable, info->sqShaderMask,
        info->perfCounterCount, info->streamingPerfTraceSampleInterval, (unsigned)info->perfCounterDeviceMemoryLimit,
        info->sqThreadTraceEnable, info->sqThreadTraceSuppressInstructionTokens, (unsigned)info->sqThreadTraceDeviceMemoryLimit);
    stage = SAMPLING, *id = 3;
    return VK_SUCCESS;
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (stage == SAMPLING && commands == recording) stage = DISPATCHED;
    next_dispatch(commands, x, y, z);
}

static void end_sample(VkCommandBuffer commands, VkGpaSessionAMD session, uint32_t id) {
    RULE(session && stage == DISPATCHED && commands == recording && id == 3);
    stage = SAMPLED;
}

static VkResult end_session(VkCommandBuffer commands, VkGpaSessionAMD session) {
    RULE(session && stage == SAMPLED && commands == recording);
    stage = ENDED;
    return VK_SUCCESS;
}

static VkResult wait_idle(VkQueue queue) {
    if (stage == ENDED) stage = FINISHED;
    return next_wait(queue);
}

// Never ready the first time.
static VkResult status(VkDevice device, VkGpaSessionAMD session) {
    RULE(device && session && stage >= FINISHED);
    VkResult outcome = stage == READY ? VK_SUCCESS : VK_NOT_READY;
    stage = READY;
    return outcome;
}

static VkResult results(VkDevice device, VkGpaSessionAMD session, uint32_t id, size_t *size, void *data) {
    RULE(device && session && stage == READY && id == 3 && (!data || *size >= result_size));
    if (data) memcpy(data, &result, result_size);
    *size = result_size;
    return VK_SUCCESS;
}

PFN_vkVoidFunction device_address(VkDevice device, const char *wanted) {
    OFFER("vkGetDeviceProcAddr", device_address);
    OFFER("vkCmdDispatch", dispatch);
    OFFER("vkQueueWaitIdle", wait_idle);
    OFFER("vkCreateGpaSessionAMD", create_session);
    OFFER("vkDestroyGpaSessionAMD", destroy_session);
    OFFER("vkCmdBeginGpaSessionAMD", begin_session);
    OFFER("vkCmdEndGpaSessionAMD", end_session);
    OFFER("vkCmdBeginGpaSampleAMD", begin_sample);
    OFFER("vkCmdEndGpaSampleAMD", end_sample);
    OFFER("vkGetGpaSessionStatusAMD", status);
    OFFER("vkGetGpaSessionResultsAMD", results);
    return next_device_address(device, wanted);
}

PFN_vkVoidFunction instance_address(VkInstance of, const char *wanted) {
    OFFER("vkGetInstanceProcAddr", instance_address);
    OFFER("vkGetDeviceProcAddr", device_address);
    OFFER("vkCreateInstance", create_instance);
    OFFER("vkCreateDevice", create_device);
    OFFER("vkEnumerateDeviceExtensionProperties", extensions);
    OFFER("vkGetPhysicalDeviceProperties2", properties);
    OFFER("vkGetPhysicalDeviceFeatures2", features);
    return next_instance_address ? next_instance_address(of, wanted) : NULL;
}
