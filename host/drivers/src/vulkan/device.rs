//! Finds our device among Vulkan's, opens it, and says what it can sample.

use super::failed;
use super::gpa::{self, Gpa};
use crate::matching::{self, Address, Listed};
use accelmon_core::PciAddress;
use accelmon_protocols::compute::ErrorKind::Unsupported;
use accelmon_protocols::compute::{Opening, Result};
use accelmon_protocols::counters::{Properties, Scope};
use ash::{Device, Entry, Instance, vk};
use std::ffi::CStr;

pub struct VulkanGpu {
    pub device: Device,
    pub queue: vk::Queue,
    pub queue_family: u32,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub timestamp_bits: u32,
    pub tick_seconds: f64,
    pub gpa: Option<Gpa>,
    pub properties: Properties,
}

impl VulkanGpu {
    pub fn open(opening: &Opening) -> Result<Self> {
        // SAFETY: this process has one thread, and the loader is never unloaded.
        let entry =
            unsafe { Entry::load() }.map_err(|error| Unsupported.because(format!("there is no Vulkan: {error}")));
        let entry = Box::leak(Box::new(entry?));
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
        // SAFETY: the structures outlive the call.
        let instance =
            unsafe { entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None) };
        let instance = instance.map_err(|code| Unsupported.because(format!("there is no Vulkan driver ({code:?})")))?;
        // SAFETY: the instance is live.
        let all = unsafe { instance.enumerate_physical_devices() }.map_err(failed)?;
        let listed: Vec<_> = all.iter().map(|&physical| identify(&instance, physical)).collect();
        let position = matching::choose("Vulkan", &listed, opening)?;
        let position = position.ok_or_else(|| Unsupported.because("no Vulkan driver has this device"))?;
        Self::create(&instance, all[position])
    }

    fn create(instance: &Instance, physical: vk::PhysicalDevice) -> Result<Self> {
        // SAFETY: the handle is this instance's.
        let (about, features, families, memory) = unsafe {
            (
                instance.get_physical_device_properties(physical),
                instance.get_physical_device_features(physical),
                instance.get_physical_device_queue_family_properties(physical),
                instance.get_physical_device_memory_properties(physical),
            )
        };
        let family = (0..).zip(families).find(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let (queue_family, family) = family.ok_or_else(|| Unsupported.because("Vulkan has no compute queue for it"))?;
        let lacks = |has: bool, what: &str| (!has).then(|| format!("its Vulkan driver has no {what}"));
        let no_extension = lacks(false, "VK_AMD_gpa_interface");
        let mut properties = Properties {
            provider: format!("Vulkan, on {}", about.device_name_as_c_str().unwrap_or_default().to_string_lossy()),
            scope: Scope::OwnWork,
            no_counters: no_extension.clone(),
            no_spm: no_extension.clone(),
            no_thread_trace: no_extension,
            no_timing: lacks(family.timestamp_valid_bits > 0, "timestamps"),
            no_query: lacks(features.pipeline_statistics_query != 0, "pipeline statistics"),
            max_thread_trace_bytes: 0,
            shader_engines: 0,
            blocks: Vec::new(),
        };
        let mut offered =
            has(instance, physical, gpa::NAME).then(|| gpa::describe(instance, physical, &mut properties));

        // A plugin's shader must not reach beyond its buffer.
        let enabled = vk::PhysicalDeviceFeatures::default()
            .robust_buffer_access(true)
            .pipeline_statistics_query(properties.no_query.is_none());
        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(queue_family).queue_priorities(&[1.0])];
        let extensions: Vec<_> = offered.iter().map(|_| gpa::NAME.as_ptr()).collect();
        let mut wanted = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_features(&enabled)
            .enabled_extension_names(&extensions);
        if let Some(features) = &mut offered {
            wanted.p_next = (&raw const *features).cast();
        }
        // SAFETY: the structures outlive the call, and ask only for what the device offers.
        let device = unsafe { instance.create_device(physical, &wanted, None) }.map_err(failed)?;
        Ok(Self {
            // SAFETY: one queue of that family was asked for.
            queue: unsafe { device.get_device_queue(queue_family, 0) },
            gpa: offered.map(|_| Gpa::load(instance, &device)).transpose()?,
            timestamp_bits: family.timestamp_valid_bits,
            tick_seconds: f64::from(about.limits.timestamp_period) * 1e-9,
            device,
            queue_family,
            memory,
            properties,
        })
    }
}

fn has(instance: &Instance, physical: vk::PhysicalDevice, name: &CStr) -> bool {
    // SAFETY: the handle is this instance's.
    let extensions = unsafe { instance.enumerate_device_extension_properties(physical) }.unwrap_or_default();
    extensions.iter().any(|extension| extension.extension_name_as_c_str().is_ok_and(|offered| offered == name))
}

fn identify(instance: &Instance, physical: vk::PhysicalDevice) -> Listed {
    let mut id = vk::PhysicalDeviceIDProperties::default();
    let mut bus = vk::PhysicalDevicePCIBusInfoPropertiesEXT::default();
    let has_address = has(instance, physical, ash::ext::pci_bus_info::NAME);
    let mut wanted = vk::PhysicalDeviceProperties2::default().push_next(&mut id);
    if has_address {
        wanted = wanted.push_next(&mut bus);
    }
    // SAFETY: the handle is this instance's, and the chain has only what the device knows.
    unsafe { instance.get_physical_device_properties2(physical, &mut wanted) };
    let domain = bus.pci_domain;
    let slot = bus.pci_device as u8;
    let function = bus.pci_function as u8;
    let address = has_address.then_some(Address::Full(PciAddress { domain, bus: bus.pci_bus as u8, slot, function }));
    Listed { uuid: Some(u128::from_be_bytes(id.device_uuid)), address }
}
