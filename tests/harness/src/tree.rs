//! A synthetic amdgpu sysfs tree, whose readings a test can change.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

pub struct AmdTree {
    root: PathBuf,
}

/// What a test sets of an MI300's `gpu_metrics`, version 1.7.
pub struct Mi300Table<'a> {
    pub milliseconds: u32,
    pub cycles: u32,
    /// The cycles that were throttled for heat, and as many for prochot.
    pub throttled: u32,
    /// The state of each XGMI link. A port that is not connected has none.
    pub links: &'a [Option<u16>],
}

impl AmdTree {
    /// GPU `n` reads 40+n, 50+n and 45+n degrees, 200+10n of 300 watts, 50+n percent busy and n+1 of 64 GiB.
    pub fn create(root: &Path, gpus: usize) -> Self {
        let tree = Self { root: root.into() };
        fs::create_dir_all(root.join("proc")).unwrap();
        for class in ["drm", "hwmon"] {
            fs::create_dir_all(root.join("sys/class").join(class)).unwrap();
        }
        for gpu in 0..gpus {
            tree.plug(gpu);
        }
        tree
    }

    pub fn device(&self, gpu: usize) -> PathBuf {
        self.root.join("sys/devices/pci0000:00").join(address(gpu))
    }

    /// Changes a file under the device in place, as the kernel does. Hwmon's are under `hwmon/hwmon0/`.
    pub fn set(&self, gpu: usize, file: &str, value: impl ToString) {
        let path = self.device(gpu).join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Padded and not truncated, so that a reader never sees it empty.
        let mut opened = fs::File::options().create(true).truncate(false).write(true).open(path).unwrap();
        let length = opened.metadata().unwrap().len() as usize;
        opened.write_all(format!("{:\n<length$}", value.to_string() + "\n").as_bytes()).unwrap();
    }

    /// Every other member is all ones, as the kernel leaves what a card lacks.
    pub fn set_table(&self, gpu: usize, values: &Mi300Table) {
        const SIZE: u16 = 2208;
        let mut table = vec![0xff; SIZE.into()];
        let mut put = |offset: usize, bytes: &[u8]| table[offset..offset + bytes.len()].copy_from_slice(bytes);
        put(0, &SIZE.to_le_bytes());
        put(2, &[1, 7]);
        put(32, &(u64::from(values.milliseconds) * 1_000_000).to_le_bytes());
        put(40, &values.cycles.to_le_bytes());
        put(44, &values.throttled.to_le_bytes());
        put(52, &values.throttled.to_le_bytes());
        for (link, state) in values.links.iter().enumerate() {
            put(264 + 2 * link, &state.unwrap_or(u16::MAX).to_le_bytes());
        }
        let path = self.device(gpu).join("gpu_metrics");
        fs::File::options().create(true).truncate(false).write(true).open(path).unwrap().write_all(&table).unwrap();
    }

    pub fn plug(&self, gpu: usize) {
        let n = gpu as u64 % 8;
        let uevent = format!("DRIVER=amdgpu\nPCI_ID=1002:740F\nPCI_SLOT_NAME={}", address(gpu));
        let texts = [
            ("uevent", uevent.as_str()),
            ("unique_id", &format!("{:x}", 0x5eed_0000 + gpu)),
            ("product_name", "Synthetic \"Test\" GPU"),
            ("power/runtime_status", "active"),
            ("power_dpm_force_performance_level", "auto"),
            ("current_link_speed", "16.0 GT/s PCIe"),
            ("max_link_speed", "16.0 GT/s PCIe"),
            ("ras/umc_err_count", "ue: 0\nce: 2"),
            ("ras/gfx_err_count", "ue: 0\nce: 1"),
            ("hwmon/hwmon0/name", "amdgpu"),
            ("hwmon/hwmon0/freq1_label", "sclk"),
            ("hwmon/hwmon0/freq2_label", "mclk"),
        ];
        for (file, text) in texts {
            self.set(gpu, file, text);
        }
        let numbers = [
            ("gpu_busy_percent", 50 + n),
            ("mem_info_vram_total", 64 << 30),
            ("mem_info_vram_used", (n + 1) << 30),
            ("current_link_width", 16),
            ("max_link_width", 16),
            ("hwmon/hwmon0/power1_average", (200 + 10 * n) * 1_000_000),
            ("hwmon/hwmon0/power1_cap", 300_000_000),
            ("hwmon/hwmon0/freq1_input", 1_700_000_000),
            ("hwmon/hwmon0/freq2_input", 1_600_000_000),
            ("hwmon/hwmon0/fan1_input", 1500),
            ("hwmon/hwmon0/pwm1", 51),
            ("hwmon/hwmon0/pwm1_max", 255),
        ];
        for (file, number) in numbers {
            self.set(gpu, file, number);
        }
        for (sensor, label, degrees) in [(1, "edge", 40), (2, "junction", 50), (3, "mem", 45)] {
            let file = |suffix| format!("hwmon/hwmon0/temp{sensor}_{suffix}");
            self.set(gpu, &file("label"), label);
            self.set(gpu, &file("input"), (degrees + n) * 1000);
            self.set(gpu, &file("crit"), 100_000);
            self.set(gpu, &file("emergency"), 105_000);
        }
        let card = self.device(gpu).join(format!("drm/card{gpu}"));
        fs::create_dir_all(&card).unwrap();
        symlink("../..", card.join("device")).unwrap();
        symlink(format!("../../devices/pci0000:00/{}/drm/card{gpu}", address(gpu)), self.class_entry(gpu)).unwrap();
        let hwmon = self.device(gpu).join("hwmon/hwmon0");
        symlink("../..", hwmon.join("device")).unwrap();
        symlink(format!("../../devices/pci0000:00/{}/hwmon/hwmon0", address(gpu)), self.hwmon_entry(gpu)).unwrap();
    }

    /// Makes a GPU an MI300 with a partition. Of GPU `n` and partition `p`, KFD's id is 1000+n+100p, the render node
    /// 128+n+8p, and past the first the platform device `amdgpu_xcp_p`.
    pub fn add_compute_node(&self, gpu: usize, partition: usize) {
        let id = 1000 + gpu + 100 * partition;
        let render = 128 + gpu + 8 * partition;
        let node = self.root.join(format!("sys/class/kfd/kfd/topology/nodes/{id}"));
        let place = format!("domain 0\nlocation_id {}\ndrm_render_minor {render}", (0x20 + gpu) << 8 | partition);
        fs::create_dir_all(&node).unwrap();
        fs::create_dir_all(self.root.join("sys/class/kfd/kfd/proc")).unwrap();
        fs::write(node.join("properties"), format!("simd_count 1216\ngfx_target_version 90402\n{place}\n")).unwrap();
        fs::write(node.join("gpu_id"), format!("{id}\n")).unwrap();
        let platform = self.root.join(format!("sys/devices/platform/amdgpu_xcp_{partition}"));
        let owner = if partition == 0 { self.device(gpu) } else { platform };
        let name = format!("renderD{render}");
        let folder = owner.join("drm").join(&name);
        fs::create_dir_all(&folder).unwrap();
        symlink(Path::new("../../..").join(owner.file_name().unwrap()), folder.join("device")).unwrap();
        symlink(folder, self.root.join("sys/class/drm").join(name)).unwrap();
    }

    pub fn unplug(&self, gpu: usize) {
        fs::remove_file(self.hwmon_entry(gpu)).unwrap();
        fs::remove_file(self.class_entry(gpu)).unwrap();
        fs::remove_dir_all(self.device(gpu)).unwrap();
    }

    fn hwmon_entry(&self, gpu: usize) -> PathBuf {
        self.root.join(format!("sys/class/hwmon/hwmon{gpu}"))
    }

    fn class_entry(&self, gpu: usize) -> PathBuf {
        self.root.join(format!("sys/class/drm/card{gpu}"))
    }
}

fn address(gpu: usize) -> String {
    format!("{:04x}:{:02x}:00.0", gpu / 128, 0x20 + gpu % 128)
}
